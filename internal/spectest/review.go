package spectest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// maxWarning is the length at which an API server may cut an admission warning.
const maxWarning = 256

// ReviewCase is one row of a table test of the offline findings.
type ReviewCase struct {
	Name string
	// Spec is the YAML of one cluster, and Previous that of the cluster before an edit, if there was one.
	Spec, Previous string
	// Place is where the objects come from.
	Place document.Place
	// Want holds the findings in any order, each as its ID, a space and its field.
	Want []string
}

// Findings returns what check finds in a cluster when there is no policy. The old cluster may be nil.
func Findings(c, old *spec.Cluster) []finding.Finding {
	findings, _ := policy.Reviewer{Steps: policy.MaxSteps}.Review(c, old) // A finding says if it was cut short.
	return findings
}

// Review runs each case as a subtest. Every finding must also fit in an admission warning.
func Review(t *testing.T, reader spec.Reader, cases []ReviewCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			var old *spec.Cluster
			if c.Previous != "" {
				old = readFrom(t, reader, c.Previous, c.Place)
			}
			cluster := readFrom(t, reader, c.Spec, c.Place)

			var got []string
			for _, f := range Findings(cluster, old) {
				got = append(got, string(f.ID)+" "+f.Field)
				if warning := f.Warning(cluster.Name); len(warning) > maxWarning {
					t.Errorf("this warning would be cut: %s", warning)
				}
			}
			if diff := cmp.Diff(c.Want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
				t.Errorf("findings (-want +got):\n%s", diff)
			}
		})
	}
}
