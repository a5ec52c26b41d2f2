package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// flow is the one path that diff, sync, undo and demo take: it runs the engine, and shows and asks what it must.
type flow struct {
	streams
	format formatFlag
	engine *engine.Engine
	work   engine.Work
	// beforeAsking, if set, may add warnings just above the first question.
	beforeAsking func()
	// reviewed means that the run is held to a saved plan.
	reviewed bool

	// specsFromStdin means that standard input cannot also give the answers. answers is the terminal that does, if any.
	specsFromStdin bool
	answers        io.Reader
	// planCopy holds what standard output is still owed of a plan that was shown on standard error.
	planCopy bytes.Buffer

	progress progress
	// held keeps the warnings about the whole run until the plan has been shown.
	held heldWarnings
	// planned holds the first plans, and result the clusters as they are in the end.
	planned []engine.Proposal
	result  report.Result
}

// plan shows what would change, held to an approval if there is one, and writes nothing.
func (f *flow) plan(ctx context.Context, approval *engine.Approval, view planView) error {
	f.progress.start(f.ErrOut, "Reading the cloud", 0)
	proposals, err := f.engine.Check(ctx, f.work, approval)
	f.progress.stop()
	if err != nil {
		return err
	}
	f.notePlans(proposals)
	f.show(view, f.textOut())
	return nil
}

// show writes the first plans to out, and then the warnings that were held back for them.
func (f *flow) show(view planView, out io.Writer) {
	view.streams = f.streams
	view.out = out
	view.wide = f.format.Format == report.Wide
	proposals := f.planned
	if f.reviewed {
		proposals = withoutTypoWarnings(proposals)
	}
	view.show(report.NewPlans(proposals), &f.result)
	f.held.release(f.ErrOut)
}

// withoutTypoWarnings drops the question that the reviewer of a saved plan has answered already. A cluster that is
// refused keeps it, since its changes may not be the ones that were reviewed.
func withoutTypoWarnings(proposals []engine.Proposal) []engine.Proposal {
	proposals = slices.Clone(proposals)
	for i, p := range proposals {
		if len(p.Refusals) == 0 {
			proposals[i].Replaced = nil
		}
	}
	return proposals
}

func (f *flow) notePlans(proposals []engine.Proposal) {
	f.planned = proposals
	warnOfCopies(f.held.streams(), proposals)
	for _, p := range proposals {
		f.result.Clusters = append(f.result.Clusters, report.ClusterWithPlan(engine.Result{Proposal: p}))
	}
}

func warnOfCopies(s streams, proposals []engine.Proposal) {
	for _, text := range report.CopyWarnings(proposals) {
		warn(s, "%s", text)
	}
}

// textOut keeps standard output for the document, if there is one.
func (f *flow) textOut() io.Writer {
	if f.format.IsText() {
		return f.Out
	}
	return io.Discard
}

// sync writes without asking: whatever no guard stops, or with an approval only what is in it.
func (f *flow) sync(ctx context.Context, approval *engine.Approval, author journal.Author) (*engine.Run, error) {
	return f.write(author, func(options engine.WriteOptions) (*engine.Run, error) {
		show := options.Planned
		options.Planned = func(proposals []engine.Proposal) {
			show(proposals)
			f.progress.start(f.ErrOut, "Applying", runnableChanges(proposals))
		}
		return f.engine.Apply(ctx, f.work, approval, options)
	})
}

// ask writes what the person at the terminal confirms. If standard output has a document, or leads elsewhere, they see
// the plan on standard error.
func (f *flow) ask(ctx context.Context, author journal.Author) (*engine.Run, error) {
	var release func()
	f.answers, release = openTerminal(f.streams, f.specsFromStdin)
	defer release()
	run, err := f.write(author, func(options engine.WriteOptions) (*engine.Run, error) {
		defer f.writePlanCopy()
		confirm := func(surprises []engine.Surprise) bool { return f.confirm(ctx, surprises) }
		return f.engine.Ask(ctx, f.work, confirm, options)
	})
	if errors.Is(err, engine.ErrDeclined) && f.answers == nil {
		err = fmt.Errorf("%w: there is no terminal to ask on; pass --yes to apply this plan", err)
	}
	return run, err
}

// planOut returns where the first plans go, so that whoever is asked to confirm them sees them.
func (f *flow) planOut() io.Writer {
	switch {
	case f.answers == nil:
		return f.textOut()
	case !f.format.IsText():
		return f.ErrOut
	case !isTerminal(f.Out) && isTerminal(f.ErrOut) && runnableChanges(f.planned) > 0:
		return io.MultiWriter(f.ErrOut, &f.planCopy)
	}
	return f.Out
}

// writePlanCopy gives standard output its plan. That waits for the answer, since tee would print it over the question.
func (f *flow) writePlanCopy() {
	_, _ = f.planCopy.WriteTo(f.Out) // Standard output remembers a failed write.
}

// write runs one of the engine's methods that write, and shows the plan before and the outcome after.
func (f *flow) write(author journal.Author, method func(engine.WriteOptions) (*engine.Run, error)) (*engine.Run, error) {
	f.progress.start(f.ErrOut, "Reading the cloud", 0)
	run, err := method(engine.WriteOptions{
		Author:   author,
		Progress: f.progress.add,
		Planned: func(proposals []engine.Proposal) {
			f.progress.stop()
			f.notePlans(proposals)
			f.show(planView{}, f.planOut())
		},
	})
	f.progress.stop()
	if err != nil {
		return nil, err
	}

	planned := f.result
	f.result.Clusters = nil
	f.result.Journal = run.Location
	if run.Record != nil {
		f.result.Run = run.Record.ID
	}
	for _, r := range run.Results {
		f.result.Clusters = append(f.result.Clusters, report.ClusterWithPlan(r))
	}
	if runnableChanges(f.planned) > 0 {
		planView{streams: f.streams, out: f.textOut()}.showOutcome(&planned, &f.result)
	}
	for _, warning := range run.Warnings {
		warn(f.streams, "%v", warning)
	}
	return run, nil
}

func runnableChanges(proposals []engine.Proposal) int {
	total := 0
	for _, p := range proposals {
		if p.Runnable() {
			total += len(p.Changes)
		}
	}
	return total
}

// confirm implements engine.Confirm.
func (f *flow) confirm(ctx context.Context, surprises []engine.Surprise) bool {
	if f.answers == nil {
		return false
	}
	f.progress.stop()
	question := "Apply these too?"
	if surprises == nil {
		if f.beforeAsking != nil {
			f.beforeAsking()
		}
		question = f.question()
	}
	total := runnableChanges(f.planned)
	for _, s := range surprises {
		if s.SpecChanged {
			report.Line(f.ErrOut, "The spec of %s has changed since you confirmed, and its plan is now:", s.FullName())
			question = "Apply the new plan?"
		} else {
			report.Line(f.ErrOut, "The firewall of %s has changed since you confirmed, and now also needs:", s.FullName())
		}
		report.Changes(colored(f.ErrOut), report.NamedChanges(s.New, s.Policy), nil)
		for _, list := range s.Replaced {
			warn(f.streams, "%s", report.TypoWarning(list))
		}
		total += len(s.New)
	}
	yes := ask(ctx, f.answers, f.ErrOut, question)
	f.writePlanCopy()
	f.progress.start(f.ErrOut, "Applying", total)
	return yes
}

func (f *flow) question() string {
	changes := report.Plural(runnableChanges(f.planned), "change")
	if slices.ContainsFunc(f.planned, func(p engine.Proposal) bool { return len(p.Changes) > 0 && !p.Runnable() }) {
		return fmt.Sprintf("Apply the %s that nothing stands in the way of?", changes)
	}
	return fmt.Sprintf("Apply %s?", changes)
}

// exitCodes maps the states of clusters to a command's exit code. The first entry that some cluster has wins.
type exitCodes []struct {
	state engine.State
	code  exit
}

var (
	syncExits = exitCodes{
		{engine.Failed, exitError},
		{engine.Refused, exitError},
		{engine.Drifted, exitStillOpen},
		{engine.StillOpen, exitStillOpen},
		{engine.Unverified, exitStillOpen},
	}
	diffExits = exitCodes{
		{engine.Failed, exitError},
		{engine.Refused, exitFound},
		{engine.Drifted, exitFound},
		{engine.StillOpen, exitStillOpen},
		{engine.Unverified, exitStillOpen},
	}
)

func (codes exitCodes) of(states []engine.State) error {
	for _, entry := range codes {
		if slices.Contains(states, entry.state) {
			return entry.code
		}
	}
	return nil
}

// states returns the state of each cluster.
func (f *flow) states() []engine.State {
	states := make([]engine.State, len(f.result.Clusters))
	for i, c := range f.result.Clusters {
		states[i] = c.State
	}
	return states
}

// expectedStates returns the states in which a sync of the plans would leave the clusters.
func (f *flow) expectedStates() []engine.State {
	states := make([]engine.State, len(f.planned))
	for i, p := range f.planned {
		states[i] = p.Expected()
	}
	return states
}

// finish prints the document, if one is wanted, and returns the run's error, or else its exit code.
func (f *flow) finish(runErr, code error) error {
	f.held.release(f.ErrOut)
	if f.result.Clusters != nil {
		runErr = errors.Join(runErr, f.format.document(f.streams, &f.result))
	}
	return cmp.Or(runErr, code)
}
