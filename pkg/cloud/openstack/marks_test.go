package openstack

import (
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Users' clouds store this tag, so it must stay as it is, and stay readable.
func TestMarkTagVersion1(t *testing.T) {
	const frozen = "secgroups-mark-1:203.0.113.9/32:bWFuYWdlZCBieSBzZWNncm91cHM"
	listener := &rule.Target{Rules: []rule.Rule{{ID: "203.0.113.9/32"}, {ID: "192.0.2.0/24"}}}
	setTags(listener, []string{"theirs", frozen})
	if listener.Rules[0].Description != rule.Mark || listener.Rules[1].Description != "" || tagFor("203.0.113.9/32", rule.Mark) != frozen {
		t.Errorf("%+v", listener.Rules)
	}
	if tags := listenerTags(listener, nil); len(tags) != 1 || tags[0] != "theirs" {
		t.Errorf("without its entries, the listener's tags are %q", tags)
	}
}
