package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// flow is the one path that diff, sync, undo and demo take: plan, show, confirm, apply, and tell what happened.
type flow struct {
	streams
	format formatFlag
	runner *apply.Runner
	jobs   []*apply.Job
	// yes answers the prompts. comparing is diff, for which a guard is only a warning.
	yes, comparing bool

	result   report.Result
	progress progress
}

// run plans the jobs and, if the runner is writing, carries the plans out. It returns an error only if it wrote nothing.
func (f *flow) run(ctx context.Context) error {
	f.progress.w = f.ErrOut
	f.progress.during("Reading the cloud", 0, func() { f.runner.Survey(ctx, f.jobs) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	f.result.Clusters = f.results()
	total := 0
	for _, j := range f.jobs {
		if j.Runnable() {
			total += len(j.Changes)
		}
	}
	asking := f.runner.Writing && total > 0 && !f.yes
	f.showPlan(f.planWriter(asking))
	if !f.runner.Writing || total == 0 {
		return nil
	}

	if asking && !isTerminal(f.In) {
		return errors.New("nothing was written: there is no terminal to ask on; pass --yes to apply this plan")
	}
	if asking && !ask(ctx, f.streams, f.question(total)) {
		return errors.New("nothing was written")
	}
	if asking {
		f.runner.Confirm = func(j *apply.Job, grown []plan.Change) bool { return f.askAgain(ctx, j, grown) }
	}
	f.runner.Progress = func(n int) { f.progress.done.Add(int64(n)) }
	f.progress.during("Applying", total, func() { f.runner.Apply(ctx) })

	planned := f.result.Clusters
	f.result.Clusters = f.results()
	f.showOutcome(planned)
	return nil
}

// planWriter keeps stdout for the document if there is one. The plan is then shown only to someone who must confirm it.
func (f *flow) planWriter(asking bool) io.Writer {
	switch {
	case f.format.Format == report.Text:
		return f.Out
	case asking:
		return f.ErrOut
	}
	return io.Discard
}

func (f *flow) question(total int) string {
	for _, j := range f.jobs {
		if !j.Runnable() && !j.Plan.Empty() {
			return fmt.Sprintf("Apply the %s that nothing stands in the way of?", report.Plural(total, "change"))
		}
	}
	return fmt.Sprintf("Apply %s?", report.Plural(total, "change"))
}

func (f *flow) askAgain(ctx context.Context, j *apply.Job, grown []plan.Change) (yes bool) {
	f.progress.paused(func() {
		report.Line(f.ErrOut, "The firewall of %s has changed since you confirmed, and now also needs:", j.Cluster.Name)
		changes := make([]report.Change, len(grown))
		for i, c := range grown {
			changes[i] = report.NewChange(c)
		}
		report.Changes(f.ErrOut, changes, nil)
		yes = ask(ctx, f.streams, "Apply these too?")
	})
	return yes
}

// newResult returns what every command reports about a job.
func newResult(j *apply.Job) *report.Cluster {
	c := report.NewCluster(j.Cluster)
	c.Account, c.Notes = j.Identity, j.Layout.Notes
	if j.Err != nil {
		c.Error = j.Err.Error()
	}
	return c
}

func (f *flow) results() []*report.Cluster {
	results := make([]*report.Cluster, len(f.jobs))
	for i, j := range f.jobs {
		c := newResult(j)
		results[i], c.Refusals = c, j.Refusals
		if j.Err != nil && j.Outcomes == nil {
			c.Findings = slices.DeleteFunc(slices.Clone(j.Cluster.Findings), func(f finding.Finding) bool { return f.ID != finding.InvalidEntry })
			continue
		}
		for _, change := range j.Changes {
			shown := report.NewChange(change)
			shown.Outcome = string(j.Outcomes[change.Signature()])
			c.Changes = append(c.Changes, shown)
		}
		if !f.runner.Unguarded {
			c.Findings, c.Kept = policy.Warnings(j.Cluster, &j.Layout, j.Plan), report.KeptRules(j.Plan)
		}
		if j.Cluster.Unmanaged != "" {
			c.Notes = append(slices.Clip(c.Notes), "the cluster is "+j.Cluster.Unmanaged)
		}
	}
	return results
}

func (f *flow) showPlan(w io.Writer) {
	for _, c := range f.result.Clusters {
		if c.Error != "" {
			showError(f.streams, c)
			continue
		}
		c.Header(w)
		report.Changes(w, c.Changes, c.Kept)
		f.showWarnings(c, c.Findings)
		for _, note := range c.Notes {
			report.Line(f.ErrOut, "Note: %s", f.about(c)+note)
		}
		f.showRefusals(c)
	}
	if summary := f.summary(); summary != "" {
		report.Line(w, "%s", summary)
	}
	for i, j := range f.jobs {
		if j.Err != nil || f.runner.Unguarded {
			continue
		}
		for _, list := range policy.Replaced(j.Plan) {
			warn(f.streams, "%sno one who reaches %s now would afterwards; check the list for a typo", f.about(f.result.Clusters[i]), list.Service())
		}
	}
}

// about names the cluster, in a run that has several.
func (f *flow) about(c *report.Cluster) string {
	if len(f.jobs) == 1 {
		return ""
	}
	return c.FullName() + ": "
}

func showError(s streams, c *report.Cluster) {
	prefix := "error: "
	if !strings.HasPrefix(c.Error, c.Source) {
		prefix += c.FullName() + ": "
	}
	report.Error(s.ErrOut, prefix, c.Error)
}

func (f *flow) showWarnings(c *report.Cluster, findings []finding.Finding) {
	for _, found := range findings {
		if !found.Accepted {
			warn(f.streams, "%s%s [%s]", f.about(c), found.Text(), found.ID)
		}
	}
}

func (f *flow) showRefusals(c *report.Cluster) {
	for _, r := range c.Refusals {
		if f.comparing {
			warn(f.streams, "%ssync would refuse: %s", f.about(c), r.Message)
		} else {
			report.Line(f.ErrOut, "error: %s: refused: %s", c.FullName(), r.Message)
		}
	}
}

func (f *flow) failed(c *report.Cluster) bool {
	return c.Error != "" || len(c.Refusals) > 0 && !f.comparing
}

func changed(c *report.Cluster) bool   { return len(c.Changes) > 0 }
func stillOpen(c *report.Cluster) bool { return policy.StillOpen(c.Findings) }

func (f *flow) summary() string {
	summary := f.result.Counts("", "to add", "to update", "to remove")
	switch {
	case len(f.result.Where(changed)) > 0 && len(f.jobs) > 1:
		summary += fmt.Sprintf(" in %d of %d clusters", len(f.result.Where(changed)), len(f.jobs))
	case len(f.result.Where(changed)) > 0:
	case len(f.result.Where(f.failed)) == len(f.jobs):
		return ""
	case len(f.jobs) > 1:
		summary = "No changes in " + report.Plural(len(f.jobs)-len(f.result.Where(f.failed)), "cluster")
	default:
		summary = "No changes"
	}
	return summary + f.troubles()
}

func (f *flow) troubles() (text string) {
	if n := len(f.result.Where(f.failed)); n > 0 && len(f.jobs) > 1 {
		text = fmt.Sprintf("; %d failed or refused", n)
	}
	if n := len(f.result.Where(stillOpen)); n > 0 && len(f.jobs) > 1 {
		text += fmt.Sprintf("; %d still open", n)
	} else if n > 0 {
		text += "; a port stays open to more than the spec lists"
	}
	return text
}

// showOutcome tells what happened, and for a cluster that stopped midway what was and was not done.
func (f *flow) showOutcome(planned []*report.Cluster) {
	w := f.planWriter(false)
	for i, c := range f.result.Clusters {
		if f.jobs[i].Outcomes == nil {
			continue
		}
		if !f.failed(c) {
			if extra := c.Changes[len(planned[i].Changes):]; len(extra) > 0 {
				report.Line(w, "%sthe firewall changed meanwhile, and also needed:", f.about(c))
				report.Changes(w, extra, nil)
			}
			f.showWarnings(c, newFindings(c.Findings, planned[i].Findings))
			continue
		}
		if f.showRefusals(c); c.Error != "" {
			showError(f.streams, c)
		}
		for _, part := range []struct {
			outcome apply.Outcome
			title   string
		}{{apply.Done, "Done"}, {apply.Unknown, "Sent, with no clear answer"}, {apply.NotDone, "Not done"}} {
			if changes := slices.DeleteFunc(slices.Clone(c.Changes), func(c report.Change) bool { return c.Outcome != string(part.outcome) }); len(changes) > 0 {
				report.Line(f.ErrOut, "%s in %s:", part.title, c.FullName())
				report.Changes(f.ErrOut, changes, nil)
			}
		}
	}
	report.Line(w, "%s%s", f.result.Counts(string(apply.Done), "added", "updated", "removed"), f.troubles())
}

func newFindings(now, before []finding.Finding) []finding.Finding {
	known := make(map[finding.Finding]bool, len(before))
	for _, f := range before {
		known[f] = true
	}
	return slices.DeleteFunc(slices.Clone(now), func(f finding.Finding) bool { return known[f] })
}

// finish prints the document, if one is wanted, and returns the run's error or exit code.
func (f *flow) finish(runErr error) error {
	if f.result.Clusters != nil {
		runErr = errors.Join(runErr, f.format.document(f.streams, &f.result))
	}
	switch {
	case runErr != nil:
		return runErr
	case len(f.result.Where(f.failed)) > 0:
		return exitError
	case f.comparing && len(f.result.Where(changed)) > 0:
		return exitFound
	case len(f.result.Where(stillOpen)) > 0:
		return exitStillOpen
	}
	return nil
}
