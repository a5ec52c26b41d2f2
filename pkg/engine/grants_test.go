package engine_test

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// A grant holds until its time under any other sync, and is gone after the first sync past it.
func TestGrantsUnderAMovingClock(t *testing.T) {
	for _, in := range installers {
		if in.name != "CAPO" { // It refuses grants.
			t.Run(in.name, func(t *testing.T) { property.Check(t, func(t *rapid.T) { checkGrants(t, in) }) })
		}
	}
}

// guests are the sources of grants. The specs may list them too.
var guests = []netip.Prefix{netip.MustParsePrefix("198.18.0.1/32"), netip.MustParsePrefix("198.18.1.0/24")}

type granted struct {
	source netip.Prefix
	list   int
}

// grantModel is a cluster, with what its firewall should admit.
type grantModel struct {
	in      installer
	cloud   *memory
	engine  *engine.Engine
	now     time.Time
	current lists
	until   map[granted]time.Time
}

func checkGrants(t *rapid.T, in installer) {
	list := rapid.SliceOfNDistinct(rapid.SampledFrom(append(guests, netip.MustParsePrefix("192.0.2.0/24"))), 0, 2, rapid.ID)
	drawLists := func() lists { return lists{list.Draw(t, "SSH"), list.Draw(t, "API")} }
	drawGuest := func() granted {
		return granted{rapid.SampledFrom(guests).Draw(t, "guest"), rapid.IntRange(sshList, apiList).Draw(t, "list")}
	}

	m := &grantModel{in: in, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), current: drawLists()}
	m.until = map[granted]time.Time{}
	m.cloud = in.start(t, m.current)
	m.engine = newEngine(m.cloud, &journal.Memory{})
	m.engine.Now = func() time.Time { return m.now }

	for range rapid.IntRange(1, 8).Draw(t, "steps") {
		m.now = m.now.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "minutes pass")) * time.Minute)
		switch rapid.IntRange(0, 5).Draw(t, "step") {
		case 0, 1:
			m.grant(t, drawGuest(), time.Duration(rapid.IntRange(1, 180).Draw(t, "for minutes"))*time.Minute)
		case 2:
			m.sync(t, drawLists())
		case 3:
			m.sync(t, m.current)
		case 4:
			g := drawGuest()
			m.write(t, engine.Grants{Revoke: []plan.Grant{{Source: g.source, List: plan.Lists[g.list]}}})
			delete(m.until, g)
		case 5:
			m.write(t, engine.Grants{})
			m.dropEnded()
		}
		m.check(t)
	}
}

func (m *grantModel) write(t *rapid.T, work engine.Grants) {
	work.Source = engine.Loaded(read(t, m.in.spec(m.current)))
	mustSync(t, m.engine, work)
}

func (m *grantModel) grant(t *rapid.T, g granted, length time.Duration) {
	until := m.now.Add(length)
	m.cloud.afterWrite = func() { m.checkNoGap(t) }
	m.write(t, engine.Grants{Give: []plan.Grant{{Source: g.source, List: plan.Lists[g.list], Until: until}}})
	m.cloud.afterWrite = nil
	if until.After(m.until[g]) {
		m.until[g] = until
	}
}

func (m *grantModel) sync(t *rapid.T, to lists) {
	work := m.in.edit(t, m.current, to)
	// With the same spec, only grants end, and no guard may stand in the way of that.
	work.Overrides.AllowLockout = flow(to[sshList])+flow(to[apiList]) != flow(m.current[sshList])+flow(m.current[apiList])
	mustSync(t, m.engine, work)
	m.current = to
	m.dropEnded()
	if again := mustSync(t, m.engine, m.in.edit(t, to, to)); again != nil {
		t.Fatalf("the second plan has %d changes", len(again))
	}
}

func (m *grantModel) dropEnded() {
	maps.DeleteFunc(m.until, func(_ granted, until time.Time) bool { return !until.After(m.now) })
}

func (m *grantModel) passes(d door, source netip.Prefix) bool {
	return property.Passes(m.cloud.named(d.target).Rules, source.Addr(), rule.TCP, d.port)
}

func (m *grantModel) checkNoGap(t *rapid.T) {
	for _, d := range m.in.doors {
		for g := range m.until {
			if g.list == d.list && !m.passes(d, g.source) {
				t.Errorf("midway, %v is shut out at %v", g, d)
			}
		}
	}
}

func (m *grantModel) check(t *rapid.T) {
	for _, d := range m.in.doors {
		for _, source := range guests {
			_, hasGrant := m.until[granted{source, d.list}]
			want := hasGrant || d.list != none && property.Contains(m.current[d.list], source.Addr())
			if got := m.passes(d, source); got != want {
				t.Fatalf("%s gets in at %v: got %t, want %t", source, d, got, want)
			}
		}
	}
}
