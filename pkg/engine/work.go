package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Work is what a pass works on: Specs, Grants, or an Undo.
type Work interface {
	// tasks is called again whenever the specs have to be read anew.
	tasks(ctx context.Context, e *Engine) ([]*task, error)
	overrides() policy.Overrides
	command() journal.Command
	// synced is told of each task whose firewall now matches.
	synced(ctx context.Context, t *task) error
}

// task is one cluster's part of the work.
type task struct {
	ref     spec.Ref
	account cloud.Account
	digest  string
	// failure says why the task cannot be planned, before any call is spent on it. invalid then holds the entries at fault.
	failure *Failure
	invalid []finding.Finding

	placer     spec.Placer
	options    spec.Options
	exceptions plan.Exceptions
	judge      judge
	reportOnly bool
	findOpen   bool
	notes      []string
	// onlyGrants means that the task writes no other rule, and so puts none back.
	onlyGrants bool

	// alias is the cluster's other name, which a policy's rules match too.
	alias string

	// cluster is set for a spec, and undoes for the reversal of runs.
	cluster *spec.Cluster
	undoes  []string
}

// judge holds the guards and findings of a task.
type judge interface {
	// needs returns the listed sources whose addresses the other methods need.
	needs(policy.View) []rule.Source
	// withhold returns the plan without the changes that cannot be judged, and says why if there are any.
	withhold(policy.View) (plan.Plan, []finding.Finding)
	// guards returns what must stop a plan, quotas aside. With an error, the plan is one that the cloud would refuse.
	guards(policy.View) ([]policy.Refusal, error)
	findings(policy.View) []finding.Finding
}

// Source is where specs are kept.
type Source interface {
	// Load reads the specs as they are now. A cluster that cannot be read has its own error.
	Load(context.Context) ([]spec.Reading, error)
	// MarkApplied notes beside a spec that it is now live, if the source is one that keeps such a note.
	MarkApplied(context.Context, *spec.Cluster) error
}

// Loaded is a Source for specs that are in memory.
type Loaded []spec.Reading

// Load implements Source.
func (l Loaded) Load(context.Context) ([]spec.Reading, error) { return l, nil }

// MarkApplied implements Source.
func (Loaded) MarkApplied(context.Context, *spec.Cluster) error { return nil }

// Specs is the work of making firewalls match their specs.
type Specs struct {
	Source    Source
	Overrides policy.Overrides
	// Adopt lets a spec take over groups that it did not create.
	Adopt bool
	// Earlier holds the specs as they were, whose rules are ours to remove.
	Earlier spec.Earlier
	// Remove names foreign rules to remove.
	Remove []string
	// CloseWorld also removes the foreign rules in the installer's groups that open a sensitive port to everyone.
	CloseWorld bool
	// FindOpen fills in each proposal's OpenPorts and Exposures, which takes as long as its findings do.
	FindOpen bool
	// Veto, if set, is one more guard on the changes that are about to be made. It must be safe for concurrent use.
	Veto func(*spec.Cluster, []plan.Change) []policy.Refusal
}

func (s Specs) overrides() policy.Overrides { return s.Overrides }
func (Specs) command() journal.Command      { return journal.Sync }

func (s Specs) synced(ctx context.Context, t *task) error {
	if err := s.Source.MarkApplied(ctx, t.cluster); err != nil {
		return fmt.Errorf("%s is synced, but %s could not be set, so the webhook may misjudge what is stale: %w",
			t.ref.Name, spec.LastApplied, err)
	}
	return nil
}

func (s Specs) tasks(ctx context.Context, e *Engine) ([]*task, error) {
	tasks, err := s.load(ctx, e)
	for _, t := range tasks {
		if t.failure == nil {
			t.failure = failure(InvalidSpec, invalid(t.cluster, t.cluster.Findings))
		}
	}
	return tasks, err
}

func (s Specs) load(ctx context.Context, e *Engine) ([]*task, error) {
	readings, err := s.Source.Load(ctx)
	if err != nil {
		return nil, err
	}
	tasks := make([]*task, len(readings))
	for i, reading := range readings {
		tasks[i] = s.taskOf(reading)
		tasks[i].exceptions.Grants.Bounds = e.grantBounds(reading.Cluster.Name, reading.Cluster.Alias)
	}
	return tasks, nil
}

func (s Specs) taskOf(reading spec.Reading) *task {
	c := reading.Cluster
	t := &task{ref: c.Ref(), cluster: c, failure: failure(InvalidSpec, reading.Err)}
	t.invalid = slices.DeleteFunc(slices.Clone(c.Findings), func(f finding.Finding) bool { return f.ID != finding.InvalidEntry })
	if t.failure != nil {
		return t
	}
	t.failure = failure(Unsupported, c.Installer.Unsupported())
	t.alias = c.Alias
	t.account = c.Account
	t.digest = c.Digest()
	t.placer = c.Installer
	t.options = spec.Options{Adopt: s.Adopt, Previous: s.Earlier.Of(c)}
	t.exceptions = plan.Exceptions{Keep: c.Settings.IgnoreRules, Remove: s.Remove}
	if s.CloseWorld {
		t.exceptions.CloseWorld = func(port plan.Port) bool { return !c.Settings.AllowWorld.Covers(port.Guards(), port.Traffic) }
	}
	t.judge = specJudge{c, s.Overrides, s.Veto}
	t.reportOnly = c.Settings.ReportOnly
	t.findOpen = s.FindOpen
	if c.Unmanaged != "" {
		t.notes = append(t.notes, "the cluster is "+c.Unmanaged)
	}
	if t.reportOnly {
		t.notes = append(t.notes, "the cluster has the annotation "+spec.ReportOnly+", so it is shown and left alone")
	}
	return t
}

func invalid(c *spec.Cluster, findings []finding.Finding) error {
	if err := spec.Invalid(c.Object, findings); err != nil {
		return errors.Join(err, errors.New("the old rules are still live, any that are open to the world included"))
	}
	return nil
}

type specJudge struct {
	cluster   *spec.Cluster
	overrides policy.Overrides
	veto      func(*spec.Cluster, []plan.Change) []policy.Refusal
}

func (j specJudge) needs(v policy.View) []rule.Source {
	return policy.Needs(v, len(j.overrides.RequireAccess)+len(j.cluster.Settings.RequireAccess) > 0)
}

func (j specJudge) withhold(v policy.View) (plan.Plan, []finding.Finding) {
	if j.cluster.Settings.ReportOnly {
		return v.Plan, nil
	}
	return policy.Withhold(j.cluster, v, j.overrides)
}

func (j specJudge) guards(v policy.View) ([]policy.Refusal, error) {
	if err := invalid(j.cluster, policy.Clashes(j.cluster, v.Plan)); err != nil {
		return nil, err
	}
	refusals := policy.Guards(j.cluster, v, j.overrides)
	if j.veto != nil && !v.Plan.Empty() {
		refusals = append(refusals, j.veto(j.cluster, v.Plan.Changes())...)
	}
	return refusals, nil
}

func (j specJudge) findings(v policy.View) []finding.Finding { return policy.Warnings(j.cluster, v) }

// inspecting takes specs with invalid entries too: the rest of them still say where to look.
type inspecting struct{ Specs }

func (i inspecting) tasks(ctx context.Context, e *Engine) ([]*task, error) { return i.load(ctx, e) }

// Undo is the work of reversing runs. It needs no spec.
type Undo struct {
	Reversals []*journal.Reversal
	Overrides policy.Overrides
}

func (u Undo) overrides() policy.Overrides       { return u.Overrides }
func (Undo) command() journal.Command            { return journal.Undo }
func (Undo) synced(context.Context, *task) error { return nil }

func (u Undo) tasks(_ context.Context, e *Engine) ([]*task, error) {
	tasks := make([]*task, len(u.Reversals))
	for i, r := range u.Reversals {
		r = r.At(e.Now(), e.grantBounds(r.Name, r.Alias))
		tasks[i] = &task{ref: r.Ref(), account: r.Account, placer: r, judge: undoJudge{r, u.Overrides}, undoes: r.Undoes}
		tasks[i].ref.Location = r.Location
		tasks[i].alias = r.Alias
	}
	return tasks, nil
}

type undoJudge struct {
	reversal  *journal.Reversal
	overrides policy.Overrides
}

func (undoJudge) needs(v policy.View) []rule.Source {
	if v.Plan.Empty() {
		return nil
	}
	return policy.Needs(v, true)
}

func (undoJudge) withhold(v policy.View) (plan.Plan, []finding.Finding) { return v.Plan, nil }

func (j undoJudge) guards(v policy.View) ([]policy.Refusal, error) {
	return policy.UndoGuards(v, j.reversal.NewStates(v.Plan), j.overrides), nil
}

func (undoJudge) findings(v policy.View) []finding.Finding { return policy.UndoWarnings(v.Plan) }
