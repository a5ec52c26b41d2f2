package kops

import (
	"fmt"
	"maps"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/ec2group"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// networkClass is the class of load balancer that had no group before kOps 1.29.
const networkClass = "Network"

// front is what stands in front of the API or the bastion. Where its list goes depends on the kOps that built it:
//
//   - A classic load balancer, and an NLB from 1.29 on, has a group, and the list is on that.
//   - An older NLB has none and passes the client's address on, so the list is on the hosts behind it.
//   - An upgrade keeps the old NLB beside the new one until kOps prunes it, and the list must then hold on both.
type front struct {
	// group is kOps's group for the load balancer. It may exist and be attached to nothing.
	group     awsGroup
	balancers []*cloud.Door
	unread    bool

	onGroup, onHosts bool
}

// locate decides where the list goes. The load balancers decide if any were found. Otherwise the rules of the hosts
// behind them do: an NLB with no group needs rules for its own addresses there, and one with a group needs that admitted.
func (f *front) locate(port rule.Traffic, hosts []*rule.Target, ownAddresses []rule.Source, mayLackGroup bool) {
	if len(f.balancers) > 0 {
		f.onHosts = slices.ContainsFunc(f.balancers, func(b *cloud.Door) bool { return len(b.Groups) == 0 })
		f.onGroup = slices.ContainsFunc(f.balancers, func(b *cloud.Door) bool { return b.Carries(f.group.Target) })
		return
	}
	admitsGroup := linkOf(f.group.Target, port, hosts...) == linked
	f.onHosts = mayLackGroup && slices.ContainsFunc(hosts, func(t *rule.Target) bool {
		return slices.ContainsFunc(ownAddresses, func(source rule.Source) bool { return hasRule(t, port, source) })
	})
	f.onGroup = f.group.Target != nil && (admitsGroup || !f.onHosts)
}

func hasRule(t *rule.Target, traffic rule.Traffic, source rule.Source) bool {
	wanted := rule.Allow(traffic, source)
	return slices.ContainsFunc(t.Rules, func(r rule.Rule) bool { return r.Key() == wanted.Key() })
}

// onlyClassic reports whether the only load balancers are classic ones.
func (f *front) onlyClassic() bool {
	return len(f.balancers) > 0 && !slices.ContainsFunc(f.balancers, func(b *cloud.Door) bool { return b.Kind != ec2group.ClassicBalancer })
}

// placeBehind puts a list on the hosts behind an NLB with no group, or else gives it slots there that must be empty. If
// the load balancers could not be read, such an NLB may exist, so what it would need is kept.
func (l *awsLayout) placeBehind(f front, g awsGroup, list *accessList, mayLackGroup bool, traffic ...rule.Traffic) {
	if f.onHosts {
		l.place(g, list, true, traffic...)
		l.place(g, list.ranges(), true, pathMTU...) // The releases that built these give a prefix list no ICMP rule.
		return
	}
	l.place(g, list, false, traffic[0])
	if f.unread && mayLackGroup {
		l.reserve(g, slices.Collect(maps.Keys(list.sources())), slices.Concat(traffic, pathMTU)...)
	}
}

// apiTraffic returns the ports on which the load balancer serves the API.
func (c *aws) apiTraffic() []rule.Traffic {
	if c.balancer().SSLCertificate != "" {
		return []rule.Traffic{https, secondaryAPI}
	}
	return []rule.Traffic{https}
}

// networkRanges returns the VPC's ranges, from which an NLB with no group and the nodes reach the API.
func (c *aws) networkRanges() []rule.Source {
	var sources []rule.Source
	for _, text := range append([]string{string(c.network.CIDR)}, c.network.MoreCIDRs...) {
		if p, err := rule.ParseRange(text); err == nil {
			sources = append(sources, rule.From(p))
		}
	}
	return sources
}

// usesBalancer decides whether the API is behind a load balancer, and fails if the spec and the cloud disagree.
func (l *awsLayout) usesBalancer() (bool, error) {
	f, masters := &l.apiFront, targetsOf(l.masters)
	f.locate(https, masters, l.networkRanges(), l.balancer().Class == networkClass)
	found := len(f.balancers) > 0
	behind := found || f.onHosts || apiBehind(f.group.Target, masters...)
	link := linkOf(f.group.Target, https, masters...)

	balanced := l.API.LoadBalancer != nil
	if !balanced && l.API.DNS == nil {
		if len(l.withRole(controlPlane)) == 0 { // The input cannot tell, so the cloud does.
			return behind || link != absent, nil
		}
		balanced = l.impliesBalancer()
	}
	switch {
	case !balanced && behind:
		return false, l.RunFirst("the API is behind a load balancer, and the spec has no load balancer (kops update needs --prune to unhook it)")
	case !balanced || found || f.onHosts:
	case f.group.Target == nil:
		return false, l.Missing(l.snapshot, rule.GroupRef(f.group.tagName))
	case link == absent && !behind && holdsList(masters[0], https):
		return false, l.RunFirst("the spec has a load balancer, and %s does not admit it", masters[0].Name)
	}
	return balanced, nil
}

func (l *awsLayout) placeAPI(balanced bool) error {
	f, list := l.apiFront, &l.api
	if !balanced {
		for _, g := range l.masters {
			l.place(g, list, true, https)
		}
		l.LeftBehind = append(l.LeftBehind, f.group.Target)
		return nil
	}

	mayLackGroup := l.balancer().Class == networkClass
	for _, g := range l.masters {
		l.placeBehind(f, g, list, mayLackGroup, l.apiTraffic()...)
		if mayBeOnHosts := f.onHosts || f.unread && mayLackGroup; !mayBeOnHosts {
			continue
		}
		if l.network.CIDR == "" && holdsList(g.Target, https) {
			return l.Object.Errorf(l.networkPath+".networkCIDR",
				"needed to tell the load balancer's own rule from stale ones; add it, or read the cluster with --state")
		}
		admitsNetwork := slices.ContainsFunc(l.networkRanges(), func(source rule.Source) bool { return hasRule(g.Target, https, source) })
		if f.onHosts && !admitsNetwork && holdsList(g.Target, https) {
			return l.RunFirst("%s does not admit the load balancer from %s yet, so removing its other rules could cut off the API", g.Name, l.network.CIDR)
		}
		l.reserve(g, l.networkRanges(), https)
	}
	hasCertificate := l.balancer().SSLCertificate != ""
	switch {
	case f.onGroup:
		l.place(f.group, list, true, append([]rule.Traffic{https}, pathMTU...)...)
		l.place(f.group, list, hasCertificate, secondaryAPI)
		l.AddRole("api", f.group.Target)
	case f.group.Target != nil && hasCertificate:
		// kOps 1.28 keeps these rules in the group although nothing carries it, and the upgrade puts them in force.
		l.place(f.group, list, true, secondaryAPI)
		claim := l.claim(f.group)
		claim.Watched[len(claim.Watched)-1].Unused = true
	}
	return nil
}

// usesBastion decides whether SSH goes through a bastion. With no InstanceGroups, a bastion whose group is not kOps's
// own cannot be placed, and must not be taken for none.
func (l *awsLayout) usesBastion() (bool, error) {
	masters := targetsOf(l.masters)
	group := l.bastionFront.group.Target
	if len(l.bastions) > 0 {
		group = l.bastions[0].Target
	}
	uses, err := l.cluster.usesBastion(group, masters...)
	if uses || err != nil || len(l.instanceGroups) > 0 {
		return uses, err
	}
	hasHost := slices.ContainsFunc(l.hosts, func(host *cloud.Door) bool { return roleOfInstance(host) == bastion })
	admitsStranger := l.bastionFront.group.Target != nil && slices.ContainsFunc(masters[0].Rules, func(r rule.Rule) bool {
		return !r.Egress && r.Traffic == ssh && r.Source().Kind == rule.Group
	})
	if hasHost || admitsStranger || len(l.bastionFront.balancers) > 0 {
		return false, fmt.Errorf("the cloud has a bastion, and the control plane does not admit group bastion.%s, so only the "+
			"InstanceGroups can tell where SSH goes; add them to the input, or read the cluster with --state", l.Name)
	}
	return false, nil
}

// bastionSubnets returns the ranges of the subnets that the bastion's NLB is in. Their rules look exactly like SSH entries.
func (l *awsLayout) bastionSubnets() ([]rule.Source, error) {
	types := []string{"Public", "Utility"}
	if l.network.Topology.Bastion.LoadBalancer.Type == "Internal" {
		types = []string{"Private", "DualStack"}
	}
	var sources []rule.Source
	for i, s := range l.network.Subnets {
		if !slices.Contains(types, s.Type) {
			continue
		}
		p, err := rule.ParseRange(string(s.CIDR))
		if err != nil {
			return nil, l.Object.Errorf(document.Index(l.networkPath+".subnets", i)+".cidr",
				"needed to tell the bastion's own rules from stale ones; add it, or read the cluster with --state")
		}
		sources = append(sources, rule.From(p))
	}
	return sources, nil
}

func (l *awsLayout) placeBastion(viaBastion bool) error {
	f, hosts := &l.bastionFront, targetsOf(l.bastions)
	if !viaBastion {
		l.LeftBehind = append(append(l.LeftBehind, hosts...), f.group.Target)
		return nil
	}
	subnets, err := l.bastionSubnets()
	if err != nil {
		return err
	}
	f.locate(ssh, hosts, subnets, true)
	holds := slices.ContainsFunc(hosts, func(t *rule.Target) bool { return holdsList(t, ssh) })
	if len(f.balancers) == 0 && holds && linkOf(f.group.Target, ssh, hosts...) != linked && !holdsList(f.group.Target, ssh) {
		f.onHosts, f.onGroup = true, false // The list is on the hosts, and nowhere else.
	}
	if len(f.balancers) == 0 && !f.onHosts && !f.onGroup || f.onHosts && len(hosts) == 0 {
		return l.Missing(l.snapshot, rule.GroupRef(f.group.tagName))
	}

	for _, g := range l.bastions {
		l.placeBehind(*f, g, &l.ssh, true, ssh)
		if f.onHosts || f.unread {
			l.reserve(g, subnets, ssh, pathMTU[0])
		}
	}
	l.AddRole("bastion", hosts...)
	switch {
	case !f.onGroup:
		l.LeftBehind = append(l.LeftBehind, f.group.Target)
	case f.onlyClassic(): // kOps 1.25 writes no other rule there.
		l.place(f.group, &l.ssh, true, ssh)
		l.AddRole("bastion-elb", f.group.Target)
		return nil
	default:
		l.place(f.group, &l.ssh, true, append([]rule.Traffic{ssh}, pathMTU...)...)
		l.reserve(f.group, subnets, ssh, pathMTU[0])
		l.AddRole("bastion-elb", f.group.Target)
	}
	for _, e := range l.ssh.entries {
		if slices.Contains(subnets, e.source) {
			l.Layout.Findings = append(l.Layout.Findings, finding.New(finding.IgnoredField, e.field,
				"kOps admits the bastion's subnet %s by itself, and aborts on a second rule of that name; remove this entry", e.source))
		}
	}
	return nil
}
