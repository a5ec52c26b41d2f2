package plan_test

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

var noon = time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)

func marked(port int, source, description string) rule.Rule {
	r := rule.Allow(rule.TCPPort(port), rule.From(netip.MustParsePrefix(source)))
	r.ID, r.Description = "id", description
	return r
}

// Users' clouds store this text, so it must stay as it is, and stay readable.
const frozenMark = "managed by secgroups; grant=1 to=ssh until=2027-01-31T12:00:00Z by=oncall@laptop for=INC-42 (disk full)"

func TestGrantMarkVersion1(t *testing.T) {
	want := plan.Grant{Source: netip.MustParsePrefix("203.0.113.9/32"), List: plan.SSH, Until: noon, By: "oncall@laptop", Reason: "INC-42 (disk full)"}
	if got, ok := plan.GrantOf(new(marked(22, "203.0.113.9/32", frozenMark))); !ok || got != want || want.Mark() != frozenMark {
		t.Errorf("read %+v, and would write %q", got, want.Mark())
	}
}

func TestGrantMarkFitsEveryCloud(t *testing.T) {
	takenByEC2 := regexp.MustCompile(`^[a-zA-Z0-9. _\-:/()#,@\[\]+=&;{}!$*]{0,140}$`)
	for _, text := range []string{"", "é\n'\"<>", " for=x until=2099-01-01T00:00:00Z", rule.IgnoreMark, strings.Repeat("long ", 100)} {
		mark := plan.Grant{List: plan.NodePorts, Until: noon, By: text, Reason: text}.Mark()
		back, ok := plan.GrantOf(new(marked(22, "203.0.113.9/32", mark)))
		if !ok || !back.Until.Equal(noon) || !takenByEC2.MatchString(mark) || strings.Contains(mark, rule.IgnoreMark) {
			t.Errorf("%q became %q, and then %+v", text, mark, back)
		}
	}
}

func TestWhichGrantsHold(t *testing.T) {
	bounds := plan.DefaultGrantBounds()
	bounds.Banned = rule.LiveSet("198.51.100.7")
	for _, c := range []struct {
		name string
		rule rule.Rule
		left time.Duration
		want rule.Status
	}{
		{"within its time", marked(22, "203.0.113.0/24", frozenMark), time.Second, rule.Granted},
		{"at its time", marked(22, "203.0.113.0/24", frozenMark), 0, rule.Stale},
		{"made by a clock that is a little ahead", marked(22, "203.0.113.0/24", frozenMark), 24*time.Hour + time.Minute, rule.Granted},
		{"too long", marked(22, "203.0.113.0/24", frozenMark), 25 * time.Hour, rule.Stale},
		{"too wide", marked(22, "203.0.112.0/23", frozenMark), time.Hour, rule.Stale},
		{"too wide in IPv6", marked(22, "2001:db8::/55", frozenMark), time.Hour, rule.Stale},
		{"banned", marked(22, "198.51.100.0/24", frozenMark), time.Hour, rule.Stale},
		{"on another port", marked(10250, "203.0.113.0/24", frozenMark), time.Hour, rule.Stale},
		{"of a later version", marked(22, "203.0.113.0/24", strings.Replace(frozenMark, "=1", "=2", 1)), time.Hour, rule.Stale},
		{"ended, and asking to be ignored", marked(22, "203.0.113.0/24", frozenMark+" "+rule.IgnoreMark), 0, rule.Stale},
	} {
		claim := plan.Claim{
			Target:  &rule.Target{ID: "group", Rules: []rule.Rule{c.rule}},
			Watched: []plan.Port{{Traffic: rule.TCPPort(22), List: plan.SSH}},
		}
		p := plan.Compute([]plan.Claim{claim}, plan.Exceptions{Grants: plan.Grants{Now: noon.Add(-c.left), Bounds: bounds}})
		if got := p[0].Before.Rules[0].Status; got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}
