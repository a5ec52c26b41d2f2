package engine_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// memory is a cloud that takes one rule per write, so that there are as many states between start and end as can be.
type memory struct {
	mu      sync.Mutex
	targets []*rule.Target
	ids     int
	// hosts and balancers are what a read finds, and the errors what it fails with.
	hosts, balancers       []*cloud.Door
	errHosts, errBalancers error
	// hidden is the ID of a group that no read shows.
	hidden string
	// afterWrite runs under the lock.
	afterWrite func()
}

func (m *memory) named(name string) *rule.Target {
	return m.targets[slices.IndexFunc(m.targets, func(t *rule.Target) bool { return t.Name == name })]
}

func (m *memory) add(t *rule.Target, rules ...rule.Rule) {
	for _, r := range copies(rules...) {
		m.ids++
		r.Status, r.Origin = "", rule.Origin{}
		if r.ID = fmt.Sprint("rule-", m.ids); r.Name != "" {
			r.ID = r.Name
		}
		t.Rules = append(t.Rules, r)
	}
}

func (m *memory) Read(_ context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := cloud.NewSnapshot(cloud.Identity{ID: "memory"})
	s.Versions[octavia.Kind] = octavia.FirstWithLists + 1
	for _, t := range m.targets {
		if t.ID != m.hidden {
			s.Add(t.With(copies(t.Rules...)))
		}
	}
	for _, by := range []cloud.HostField{cloud.ByTag, cloud.ByGroup, cloud.ByGroupName, cloud.ByDescription} {
		s.SetHosts(by, q.HostValues(by), unless(m.errHosts, m.hosts), m.errHosts)
	}
	s.SetBalancers(unless(m.errBalancers, m.balancers), m.errBalancers)
	return s, nil
}

// copies returns rules that share nothing with the originals, as a cloud and its clients share nothing.
func copies(rules ...rule.Rule) []rule.Rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Sources = slices.Clone(rules[i].Sources)
	}
	return rules
}

func unless(err error, doors []*cloud.Door) []*cloud.Door {
	if err != nil {
		return nil
	}
	return slices.Clone(doors)
}

func (*memory) Quotas(context.Context, plan.Plan) []cloud.Quota { return nil }

func (*memory) Caller(context.Context) string { return "tester" }

func (*memory) Batches(step plan.Step) (batches []plan.Step) {
	if step.Op == plan.OpReplaceRules {
		return []plan.Step{step}
	}
	for changes := range slices.Chunk(step.Changes, 1) {
		batches = append(batches, step.With(changes))
	}
	return batches
}

func (m *memory) Write(_ context.Context, batch plan.Step) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	t, change := m.named(batch.Target.Name), batch.Changes[0]
	switch batch.Op {
	case plan.OpAddRules:
		if rule.ByKey(t.Rules)[change.After.Key()] != nil {
			return cloud.ErrConflict
		}
		m.add(t, *change.After)
	case plan.OpDescribeRules:
		rule.ByKey(t.Rules)[change.After.Key()].Description = change.After.Description
	case plan.OpRemoveRules:
		t.Rules = slices.DeleteFunc(t.Rules, func(r rule.Rule) bool { return r.ID == change.Before.ID })
	case plan.OpReplaceRules:
		if t.FirstMatch && t.Version != batch.Target.Version { // Of the two kinds, only Azure's has a conditional write.
			return cloud.ErrConflict
		}
		t.Version += "+"
		t.Rules = nil
		m.add(t, batch.Rules...)
		if len(t.Rules) == 0 && t.EmptyIsOpen {
			m.add(t, rule.Allow(rule.TCPPort(t.Port), rule.Source{Kind: rule.Anyone}))
		}
	default:
		return fmt.Errorf("unexpected write %q", batch.Op)
	}
	if m.afterWrite != nil {
		m.afterWrite()
	}
	return nil
}
