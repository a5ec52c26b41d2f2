package plan

import (
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func TestRuleThatKeepsComingBack(t *testing.T) {
	removing := func(id string) Plan {
		stale := rule.Allow(rule.TCPPort(22), rule.From(rule.IPv4.Everywhere()))
		stale.ID = id
		target := &rule.Target{Kind: rule.SecurityGroup, Name: "nodes", ID: "sg-1", Rules: []rule.Rule{stale}}
		return Compute([]Claim{{Target: target, Scope: Scope{Ingress: true}}}, Exceptions{})
	}
	for name, c := range map[string]struct {
		removed []string
		next    string
		want    bool
	}{
		"reads lag":           {[]string{"a", "a", "a"}, "a", false},
		"it was added once":   {[]string{"a"}, "b", false},
		"it was added twice":  {[]string{"a", "b"}, "c", true},
		"the second one lags": {[]string{"a", "b"}, "b", false},
	} {
		progress := NewProgress()
		for _, id := range c.removed {
			progress.Start(removing(id))
			progress.Sent(removing(id).Changes())
		}
		if got := progress.Contested(removing(c.next)); got != c.want {
			t.Errorf("%s: contested is %t, want %t", name, got, c.want)
		}
	}
}
