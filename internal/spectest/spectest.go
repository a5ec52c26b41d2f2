// Package spectest holds what the installers' table tests share. A case gives a spec and a cloud, and lists the
// changes that the planner must come to. The cloud is a snapshot made by hand, so nothing here does any I/O.
package spectest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Case is one row of a table test.
type Case struct {
	Name string
	// Spec is the YAML of one cluster and of the objects that go with it.
	Spec  string
	Cloud *cloud.Snapshot
	// Previous and Adopt stand for the flags --previous and --adopt. Previous is YAML too.
	Previous string
	Adopt    bool

	// Want holds the changes in any order, each as Line renders it.
	Want []string
	// WantErr, if set, is a part of the error with which the layout must fail.
	WantErr string
}

// Run runs each case as a subtest.
func Run(t *testing.T, reader spec.Reader, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			changes, err := c.Changes(t, reader)
			if c.WantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.WantErr) {
					t.Fatalf("got the error %v, want one with %q", err, c.WantErr)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}

			var got []string
			for _, change := range changes {
				got = append(got, Line(change))
			}
			if diff := cmp.Diff(c.Want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
				t.Errorf("changes (-want +got):\n%s", diff)
			}
		})
	}
}

// Changes returns the changes that the case's spec needs in its cloud, or the error of the layout.
func (c Case) Changes(t *testing.T, reader spec.Reader) ([]plan.Change, error) {
	t.Helper()
	options := spec.Options{Adopt: c.Adopt}
	if c.Previous != "" {
		options.Previous = Read(t, reader, c.Previous)
	}

	cluster := Read(t, reader, c.Spec)
	layout, err := cluster.Installer.Layout(c.Cloud, options)
	if err != nil {
		return nil, err
	}
	return plan.Compute(layout.Claims, plan.Exceptions{}).Changes(), nil
}

// Read returns the one cluster in a YAML text. It ends the test unless the cluster is valid.
func Read(t *testing.T, reader spec.Reader, text string) *spec.Cluster {
	t.Helper()
	cluster := readFrom(t, reader, text, document.File)
	if err := spec.Invalid(cluster.Object, cluster.Findings); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// readFrom returns the one cluster in a YAML text, which may have invalid entries.
func readFrom(t *testing.T, reader spec.Reader, text string, place document.Place) *spec.Cluster {
	t.Helper()
	objects, err := document.Parse(strings.NewReader(text), "cluster.yaml", place)
	if err != nil {
		t.Fatal(err)
	}
	readings := reader.Read(objects)
	if len(readings) != 1 {
		t.Fatalf("the spec has %d clusters, want 1", len(readings))
	}
	if err := readings[0].Err; err != nil {
		t.Fatal(err)
	}
	return readings[0].Cluster
}

// Line renders a change. It starts with + for an addition, ~ for an update or - for a removal, and goes on like one
// of these:
//
//	nodes: tcp/22 from 192.0.2.0/24
//	nodes: any to 0.0.0.0/0
//	prod-nsg: allow_ssh (2200) tcp/22 from 192.0.2.0/24
//	group nodes: the new description
//	group nodes (the ID of a group that is deleted)
func Line(change plan.Change) string {
	sign := map[plan.Action]string{plan.Add: "+", plan.Update: "~", plan.Remove: "-"}[change.Kind.Action()]
	target := change.Target.Name
	if change.Kind == plan.DeleteGroup {
		return fmt.Sprintf("%s group %s (%s)", sign, target, change.Target.ID)
	}
	if !change.Kind.OfRule() {
		return fmt.Sprintf("%s group %s: %s", sign, target, change.Description)
	}

	r := change.Rule()
	direction := "from"
	if r.Egress {
		direction = "to"
	}
	text := fmt.Sprintf("%s %s %s", r.TrafficText(), direction, r.SourceText())
	if r.Name != "" {
		text = fmt.Sprintf("%s (%d) %s", r.Name, r.Priority, text)
	}
	return fmt.Sprintf("%s %s: %s", sign, target, text)
}
