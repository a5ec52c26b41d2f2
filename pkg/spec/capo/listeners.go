package capo

import (
	"cmp"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func (c *cluster) allowedField() string { return c.paths.balancer + ".allowedCIDRs" }

func (c *cluster) listenerRef(port int) rule.Ref {
	balancer := cmp.Or(c.status.BalancerV1.Name, c.status.BalancerV2.Name, "k8s-clusterapi-cluster-"+c.id+"-kubeapi")
	return octavia.Ref(balancer, fmt.Sprintf("%s-%d", balancer, port))
}

func (c *cluster) readAllowed() {
	for i, text := range c.balancer.AllowedCIDRs {
		field := document.Index(c.allowedField(), i)
		source, ok := c.Range(field, text)
		switch {
		case !ok:
		case source.Family == rule.IPv6:
			c.Report(finding.NotEnforced, field, "%s has no effect: CAPO drops IPv6 entries", source)
		default:
			c.allowed = append(c.allowed, rule.Rule{Sources: []rule.Source{source}, Origin: rule.Origin{Field: field, Reason: "allowedCIDRs"}})
			if source.String() != string(text) && source.Prefix.Addr().String() != string(text) {
				c.Report(finding.IgnoredField, field, "CAPO drops %q; write %s", text, source)
			}
		}
	}
	ignored := ""
	if c.balancer.Provider == octavia.OVN {
		ignored = "OVN"
		c.Findings = append(c.Findings, c.ignoredBy(ignored)...)
	}
	listener := octavia.New(octavia.Ref("", "the API listener"), c.ports[0])
	c.Intent = append(c.Intent, c.listenerClaim(listener, ignored))
}

func (c *cluster) ignoredBy(what string) []finding.Finding {
	if len(c.balancer.AllowedCIDRs) == 0 {
		return nil
	}
	return []finding.Finding{notEnforced(c.allowedField(), what+" ignores this list, so the API is open to everyone")}
}

// notEnforced is the finding for a list that lets in more than it says.
func notEnforced(field, message string) finding.Finding {
	return finding.Finding{ID: finding.NotEnforced, Field: field, Message: message, Open: true}
}

// listenerClaim returns what CAPO puts on a listener, except the addresses from status. If something ignores the
// list, the listener is open whatever it holds, and is not written.
func (c *cluster) listenerClaim(t *rule.Target, ignoredBy string) plan.Claim {
	traffic := rule.TCPPort(t.Port)
	claim := plan.Claim{Target: t, Scope: plan.Scope{Ingress: true, Reason: "not in allowedCIDRs"},
		Watched: []plan.Port{{Traffic: traffic, List: plan.API, Field: c.allowedField()}}}
	open := rule.Allow(traffic, rule.Source{Kind: rule.Anyone})
	open.Origin = rule.Origin{Field: c.allowedField(), Reason: "allowedCIDRs is empty", Implied: "an empty list"}
	switch {
	case ignoredBy != "":
		open.Origin.Implied = "a listener on " + ignoredBy
		claim.Target, claim.Desired = t.With([]rule.Rule{open}), []rule.Rule{open}
	case len(c.balancer.AllowedCIDRs) == 0:
		claim.Desired = []rule.Rule{open}
	default:
		claim.Desired = slices.Clone(c.allowed)
		for i := range claim.Desired {
			claim.Desired[i].Traffic = traffic
		}
	}
	return claim
}

// ownAddresses returns what CAPO adds to a list that is not empty.
func (c *cluster) ownAddresses() ([]rule.Source, error) {
	texts := slices.Concat([]string{c.status.Bastion.FloatingIP, c.status.Bastion.IP}, c.status.Router.IPs)
	if len(c.status.Network.Subnets) == 0 {
		return nil, c.Object.Errorf("status.network.subnets", "missing, and CAPO adds these addresses to allowedCIDRs; "+
			"read the object from the API server, or save it with kubectl get -o yaml")
	}
	for _, subnet := range c.status.Network.Subnets {
		texts = append(texts, subnet.CIDR)
	}
	var sources []rule.Source
	for _, text := range texts {
		if p, err := rule.ParseLiveRange(text); err == nil && p.Addr().Is4() {
			sources = append(sources, rule.From(p))
		}
	}
	return sources, nil
}

// addOtherListeners adds the listeners that the spec does not have. CAPO leaves one behind when its port leaves the spec.
func (c *cluster) addOtherListeners(s *cloud.Snapshot, l *spec.Layout) {
	port := plan.Port{List: plan.API, Field: c.allowedField()}
	if len(c.balancer.AllowedCIDRs) == 0 {
		port = plan.Port{Watch: plan.Unlisted}
	}
	for _, t := range s.Named(c.listenerRef(c.ports[0])) {
		l.AddBeside(s, t, port)
	}
}

func (c *cluster) layOutListeners(s *cloud.Snapshot, l *spec.Layout) error {
	for _, port := range c.ports {
		t, err := c.Require(s, c.listenerRef(port))
		if err != nil {
			return err
		}
		if len(t.OverriddenBy) > 0 {
			l.AddOverridden(s, t, plan.Port{Traffic: rule.TCPPort(t.Port), List: plan.API, Field: c.allowedField()})
			continue
		}
		ignored := ""
		if t.Provider == octavia.OVN || c.balancer.Provider == octavia.OVN {
			ignored = "OVN"
		} else if octavia.Version(s) < octavia.FirstWithLists {
			ignored = "an Octavia older than 2.12"
		}
		claim := c.listenerClaim(t, ignored)
		if ignored != "" {
			l.Findings = append(l.Findings, c.ignoredBy(ignored)...)
		} else if len(c.balancer.AllowedCIDRs) > 0 {
			sources, err := c.ownAddresses()
			if err != nil {
				return err
			}
			// The list is written whole, so we have to write CAPO's part too. It does not count as access.
			for _, source := range sources {
				r := rule.Allow(rule.TCPPort(t.Port), source)
				r.Status, r.Origin.Reason = rule.Reserved, "CAPO adds it from status"
				claim.Desired, claim.Reserved = append(claim.Desired, r), append(claim.Reserved, r)
			}
		}
		l.Claims = append(l.Claims, claim)
	}
	c.addOtherListeners(s, l)
	return nil
}
