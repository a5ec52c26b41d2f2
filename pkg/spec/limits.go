package spec

import (
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// MaxPortRanges bounds the different ranges of ports in one group, and the ports that its access lists guard. Ranges
// may nest, and each stretch of ports between their ends is judged by itself. It is Azure's limit on a group's rules.
const MaxPortRanges = 1000

// MaxRules bounds the rules that a set asks for, in which a list counts once for each port that it guards.
const MaxRules = 50_000

// checkSize refuses a cluster that is over MaxPortRanges.
func checkSize(c *Cluster) error {
	for i := range c.Intent {
		claim := &c.Intent[i]
		err := checkPortRanges(claim.Target.Name, claim.Desired)
		if portsInUse(claim) > MaxPortRanges {
			err = fmt.Errorf("group %s opens more than %d different ports to access lists", claim.Target.Name, MaxPortRanges)
		}
		if err != nil {
			return c.Object.OverLimit("spec", "%v; merge some, or split the group", err)
		}
	}
	return nil
}

func portsInUse(claim *plan.Claim) int {
	n := 0
	for _, port := range claim.Watched {
		if !port.Unused {
			n++
		}
	}
	return n
}

func checkPortRanges(group string, rules []rule.Rule) error {
	if len(rules) <= MaxPortRanges {
		return nil
	}
	ranges := map[rule.Traffic]bool{}
	for i := range rules {
		if t := rules[i].Traffic; t.Ports.From < t.Ports.To {
			ranges[t] = true
		}
	}
	if len(ranges) > MaxPortRanges {
		return fmt.Errorf("group %s has more than %d different ranges of ports", group, MaxPortRanges)
	}
	return nil
}
