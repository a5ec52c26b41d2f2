package policy

import (
	"cmp"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// breach is a source that gets in although an AccessPolicy forbids it, or that may.
type breach struct {
	rule.Permit
	target *rule.Target
	// port is where the source gets in. It has no list if the source is banned.
	port plan.Port
	// why completes a sentence about the source.
	why string
	// unread means that the source is a list whose addresses are not known.
	unread bool
}

func (b breach) finding() finding.Finding {
	id := finding.Policy
	if b.unread {
		id = finding.Unverified
	}
	subject := exposure{target: b.target, widest: b.Permit, alone: true}.subject()
	return finding.New(id, b.Field(), "%s %s", subject, b.why)
}

// isGrant reports whether a rule is temporary access, which "within" does not bind. A rule that a spec asks to add is
// never one, whatever its author wrote in its description, and nor is one that an annotation keeps for ever.
func isGrant(r *rule.Rule) bool {
	return plan.IsGrantMark(r.Description) && r.Status != rule.Accepted && (r.Origin.Field == "" || r.ID != "")
}

// eachBreach visits the breaches of a target, port by port. Given other targets, it cuts each port into pieces that
// they all treat alike. The risk is a source that the organisation has ruled out, however its rule is spelt.
func eachBreach(terms access.Terms, claim *plan.Claim, t *rule.Target, visit func([]breach), others ...*rule.Target) {
	for _, port := range slices.Concat(servicePorts(claim), bannedPorts(terms, t)) {
		found := breachesAt(terms, claim, t, port, port.Traffic)
		switch {
		case len(found) == 0:
		case len(others) == 0 || port.Traffic.Protocol != rule.AnyProtocol && !port.Traffic.Protocol.HasPorts():
			visit(found)
		default:
			for _, piece := range rule.Split(port.Traffic, append(others, t)...) {
				if found := breachesAt(terms, claim, t, port, piece); len(found) > 0 {
					visit(found)
				}
			}
		}
	}
}

// servicePorts returns the ports of SSH, the API and the node ports. The usual ones count on every target.
func servicePorts(claim *plan.Claim) []plan.Port {
	type key struct {
		traffic rule.Traffic
		host    string
		list    plan.List
	}
	usual := []plan.Port{{Traffic: rule.TCPPort(22)}, {Traffic: rule.UsualAPI}}
	if !slices.ContainsFunc(claim.Watched, func(p plan.Port) bool { return p.List == plan.NodePorts }) {
		usual = append(usual, usualNodePorts)
	}

	var ports []plan.Port
	seen := map[key]bool{}
	for _, port := range slices.Concat(claim.Watched, claim.Inherited, usual) {
		if isOnlyUsualAPI(port) {
			port.Name = port.Service() // The API's bounds hold for it, and it keeps its own name.
		}
		port.List = port.Guards()
		if k := (key{port.Traffic, port.Host, port.List}); port.List != "" && !seen[k] {
			seen[k] = true
			ports = append(ports, port)
		}
	}
	return ports
}

// bannedPorts returns the traffic of each rule that may admit a banned address. A ban holds on every port.
func bannedPorts(terms access.Terms, t *rule.Target) []plan.Port {
	if terms.Banned.Empty() {
		return nil
	}
	suspect := func(s rule.Source) bool { return s.Listed() || s.Addresses().Overlaps(terms.Banned) }

	var ports []plan.Port
	seen := map[rule.Traffic]bool{}
	for i := range t.Rules {
		r := &t.Rules[i]
		if r.Deny || r.Egress || !slices.ContainsFunc(r.Sources, suspect) {
			continue
		}
		for _, traffic := range r.AllTraffic() {
			if !seen[traffic] {
				seen[traffic] = true
				ports = append(ports, plan.Port{Traffic: traffic})
			}
		}
	}
	return ports
}

// breachesAt judges a piece of a port: by the bounds on its list, or by the ban if it has no list.
func breachesAt(terms access.Terms, claim *plan.Claim, t *rule.Target, port plan.Port, piece rule.Traffic) []breach {
	bounds := terms.Bounds(access.Service(port.List))
	if port.List != "" && len(bounds) == 0 {
		return nil
	}

	var found []breach
	for _, g := range t.Admit(piece, port.Host) {
		b := breach{Permit: g, target: claim.Target, port: port}
		b.port.Traffic = piece
		_, read := t.Lists[g.Source.ID]
		switch {
		case g.Source.Internal():
		case port.List == "" && !bindsBan(g):
		case port.List != "" && (isGrant(g.Rule) || isClusterItself(g) || forOneService(g, port)):
		case g.Source.Listed() && !read:
			b.unread = true
			b.why = "has not been compared with the policy, since its addresses were not read"
		case port.List == "":
			b.why = whyBanned(g, terms.Banned)
		default:
			b.why = whyOutside(g, port, bounds)
		}
		if b.why != "" {
			found = append(found, b)
		}
	}
	return found
}

func isInstallers(r *rule.Rule) bool { return r.Status == rule.Reserved || r.Origin.BuiltIn }

// isClusterItself reports whether the installer admits its own network, or one address such as its own gateway's.
func isClusterItself(g rule.Permit) bool {
	if !isInstallers(g.Rule) || g.Rule.Origin.ByDescription || g.Source.Kind != rule.Range {
		return false
	}
	return g.Source.Prefix.IsSingleIP() || !g.Addresses.Overlaps(rule.Public(g.Source.Family))
}

// bindsBan leaves out the installer's own rules, which are no one's entries. It also leaves out a rule that admits
// everyone and opens no port, such as the ICMP that path discovery needs.
func bindsBan(g rule.Permit) bool {
	forEveryone := !g.Source.Listed() && g.Source.Prefix.Bits() <= 0
	return !isInstallers(g.Rule) && (g.Rule.Protocol.HasPorts() || !forEveryone)
}

func whyBanned(g rule.Permit, banned rule.Set) string {
	if !g.Addresses.Overlaps(banned) {
		return ""
	}
	return fmt.Sprintf("admits %s, which the policy bans", g.Addresses.Intersect(banned))
}

// whyOutside names the first bound that a permit is not within. A service tag whose addresses only the cloud knows is
// within none.
func whyOutside(g rule.Permit, port plan.Port, bounds []access.Bound) string {
	unknown := g.Addresses.Empty() && !g.Source.Listed()
	for _, bound := range bounds {
		if unknown || !bound.Addresses.Covers(g.Addresses) {
			return fmt.Sprintf("opens %s beyond the policy, which allows %s (%s)",
				cmp.Or(port.Name, port.Service()), cmp.Or(joinFirstFew(bound.Names), "no one"), bound.Place)
		}
	}
	return ""
}
