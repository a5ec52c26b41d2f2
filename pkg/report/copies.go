package report

import (
	"fmt"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
)

// CopyWarnings names each cluster that a run has several specs for, as when a folder holds a copy of a file.
func CopyWarnings(proposals []engine.Proposal) []string {
	// Clusters of one name may be in different accounts, or in different resource groups of one.
	key := func(p engine.Proposal) string { return fmt.Sprint(p.FullName(), p.Account, p.Targets) }
	var texts []string
	for _, copies := range groupInOrder(proposals, key) {
		var places []string
		for _, p := range copies {
			if p.Failure == nil && len(p.Targets) > 0 {
				places = append(places, p.Location)
			}
		}
		if len(places) > 1 {
			texts = append(texts, fmt.Sprintf("%s is one cluster with %d specs (%s), and is counted once for each; pass only one",
				copies[0].FullName(), len(places), strings.Join(places, ", ")))
		}
	}
	return texts
}
