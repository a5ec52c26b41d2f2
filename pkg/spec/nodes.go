package spec

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// MayCutNodesOff reports an API that does not admit everyone, if it is new or admits less than before. It is for
// clusters whose nodes reach the API from public addresses, which only the cloud knows.
func MayCutNodesOff(intent []plan.Claim, before Baseline, message string) []finding.Finding {
	for i := range intent {
		claim := &intent[i]
		at := slices.IndexFunc(claim.Watched, func(p plan.Port) bool { return p.List == plan.API })
		if at < 0 {
			continue
		}
		port := claim.Watched[at]
		was := rule.Public(rule.IPv4)
		for _, old := range before.Targets {
			if strings.EqualFold(old.Name, claim.Target.Name) {
				was = old.Admit(port.Traffic, "").Addresses()
			}
		}
		if was.Minus(claim.Wanted().Admit(port.Traffic, "").Addresses()).Overlaps(rule.Public(rule.IPv4)) {
			return []finding.Finding{{ID: finding.NodesCutOff, Field: port.Field, Message: message}}
		}
	}
	return nil
}
