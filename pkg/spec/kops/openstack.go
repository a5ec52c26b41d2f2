package kops

import (
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// openStack follows kOps's pkg/model/openstackmodel. Two switches act apart: api.loadBalancer selects the rules, and
// the OpenStack loadbalancer block builds the load balancer.
type openStack struct {
	*cluster
	balancedRules, hasBalancer, octavia, ovn bool
}

func newOpenStack(c *cluster) *openStack {
	o := &openStack{cluster: c, balancedRules: c.API.LoadBalancer != nil}
	if lb := c.settings.OpenStack.LoadBalancer; lb != nil {
		o.hasBalancer, o.octavia, o.ovn = true, lb.UseOctavia, lb.UseOctavia && lb.Provider == octavia.OVN
	}
	c.Account.Insecure = c.settings.OpenStack.InsecureSkipVerify

	// Without the cloud, assume an Octavia from 2019 or later.
	if o.octavia && !o.ovn {
		c.Findings = append(c.Findings, o.droppedEntries()...)
	}
	if o.listenerOnly() {
		i := slices.IndexFunc(c.Intent, func(claim plan.Claim) bool { return claim.Target.Name == string(plan.API) })
		c.intend(&c.Intent[i], c.api.only(rule.IPv4))
	}
	return o
}

func (c *openStack) listenerOnly() bool { return c.balancedRules && c.octavia && !c.ovn }

func (c *openStack) droppedEntries() []finding.Finding {
	var findings []finding.Finding
	for _, e := range c.api.only(rule.IPv6).entries {
		findings = append(findings, finding.Finding{ID: finding.NotEnforced, Field: e.field,
			Message: fmt.Sprintf("%s has no effect on the API's listener, which takes only IPv4", e.source)})
	}
	return findings
}

func (c *openStack) createsOpenListener() bool {
	return c.octavia && !c.ovn && len(c.api.only(rule.IPv4).entries) == 0
}

// CreatesOpen returns the listener that kOps would create for a list with no IPv4 entry, or nil if the list has one.
func (c *openStack) CreatesOpen() *plan.Claim {
	if !c.createsOpenListener() {
		return nil
	}
	open := rule.Allow(https, rule.Source{Kind: rule.Anyone})
	open.Origin = rule.Origin{Field: c.api.field, Implied: "with no IPv4 range, not even 127.0.0.1/32, a new listener"}
	return &plan.Claim{
		Target:  octavia.New(c.listenerRef(), https.Ports.From),
		Desired: []rule.Rule{open},
		Watched: []plan.Port{{Traffic: https, List: plan.API, Field: c.api.field}},
	}
}

// Predict reports that kOps gives a new cluster with no IPv4 entry a listener that is open to everyone.
func (c *openStack) Predict(before spec.Baseline) ([]*rule.Target, []finding.Finding) {
	if before.Targets != nil || !c.createsOpenListener() {
		return before.Targets, nil
	}
	return nil, []finding.Finding{{ID: finding.WorldOpen, Field: c.api.field,
		Message:  "with no IPv4 range, kOps creates a listener that opens the API to everyone; list a range, or 127.0.0.1/32",
		Accepted: c.Settings.AllowWorld.Covers(plan.API, https)}}
}

func (c *openStack) groupRefs() []rule.Ref {
	return []rule.Ref{rule.GroupRef("masters." + c.Name), rule.GroupRef("nodes." + c.Name), rule.GroupRef("bastion." + c.Name),
		rule.GroupRef(c.publicName)}
}

func (c *openStack) listenerRef() rule.Ref {
	return octavia.Ref(c.publicName, c.publicName)
}

func (c *openStack) Query() cloud.Query {
	q := cloud.Query{Targets: append(c.groupRefs(), rule.GroupRef("api."+c.Name))}
	if c.octavia {
		q.Targets = append(q.Targets, c.listenerRef())
	}
	for _, ig := range c.instanceGroups {
		for _, name := range ig.AdditionalGroups {
			q.Targets = append(q.Targets, rule.GroupRef(name))
		}
	}
	q.Hosts = []cloud.HostFilter{c.tagged()}
	return q
}

// FollowUp asks for the cluster's ports and their other groups, and looks for a load balancer that the spec does not
// have. kOps deletes the API group behind a new Octavia and fills it behind an old one, so an empty API group rules one
// out and saves the calls.
func (c *openStack) FollowUp(s *cloud.Snapshot) cloud.Query {
	q := spec.HostsQuery(s, c.hostFilters(s)...)
	q.Add(spec.OverridingGroups(s, s.Named(c.listenerRef())...))
	if api, _ := s.Find(rule.GroupRef(c.publicName)); !c.octavia && (api == nil || holdsList(api, https)) {
		q.Targets = append(q.Targets, c.listenerRef())
	}
	return q
}

type openStackTargets struct{ masters, nodes, bastion, api, listener *rule.Target }

func (c *openStack) find(s *cloud.Snapshot) (t openStackTargets, err error) {
	refs := c.groupRefs()
	var errs [4]error
	if t.masters, err = c.Require(s, refs[0]); err != nil {
		return t, err
	}
	t.nodes, errs[0] = c.Require(s, refs[1])
	t.bastion, errs[1] = s.Find(refs[2])
	t.api, errs[2] = s.Find(refs[3])
	// Users whose API group holds the list need no right to read load balancers.
	if t.listener, err = s.Find(c.listenerRef()); c.octavia || t.api == nil {
		errs[3] = err
	}
	return t, errors.Join(errs[:]...)
}

// apiPlaces tells where the API list goes.
type apiPlaces struct{ masters, group, listener bool }

func (c *openStack) placeAPI(s *cloud.Snapshot, t openStackTargets) (apiPlaces, error) {
	newOctavia := c.octavia && octavia.Version(s) > octavia.FirstWithLists // kOps wants more than the first.
	// Group rules follow the spec's provider, and the listener follows the live one.
	liveOVN := t.listener != nil && t.listener.Provider == octavia.OVN
	p := apiPlaces{
		masters:  !c.balancedRules || c.ovn,
		group:    c.balancedRules && !newOctavia,
		listener: newOctavia && t.listener != nil && !liveOVN,
	}
	switch {
	case c.octavia && !c.ovn && t.listener == nil:
		return p, c.Missing(s, c.listenerRef())
	case !c.hasBalancer && t.listener != nil:
		return p, c.RunFirst("the cloud has a load balancer (%s) and the spec has no OpenStack loadbalancer block", t.listener.Name)
	case liveOVN && c.listenerOnly():
		return p, fmt.Errorf("load balancer %q uses OVN, which ignores allowed_cidrs; set loadbalancer.provider to ovn, and kOps has to run first", t.listener.Parent)
	case c.ovn && t.listener != nil && t.listener.Provider != "" && !liveOVN:
		return p, c.RunFirst("the spec's load balancer uses OVN, and %q uses %s", t.listener.Parent, t.listener.Provider)
	case p.group && t.api == nil && c.ovn:
		p.group = false
	case p.group && t.api == nil:
		return p, c.Missing(s, rule.GroupRef(c.publicName))
	case !c.balancedRules && apiBehind(t.api, t.masters):
		return p, c.RunFirst("the API is behind group %s, and the spec has no api.loadBalancer", t.api.Name)
	case p.group && !c.hasBalancer && holdsList(t.masters, https) && !holdsList(t.api, https) && linkOf(t.api, https, t.masters) != linked:
		return p, c.RunFirst("the spec has api.loadBalancer, and the cloud still has the API list on %s", t.masters.Name)
	}
	return p, nil
}

// balancerRule returns the rule that lets an amphora reach the API.
func (c *openStack) balancerRule(masters *rule.Target) (rule.Rule, error) {
	field := c.networkPath + ".networkCIDR"
	network, err := rule.ParseRange(string(c.network.CIDR))
	if c.network.CIDR == "" {
		return rule.Rule{}, c.Object.Errorf(field, "needed to tell the load balancer's own rule from stale ones; add it")
	} else if err != nil {
		return rule.Rule{}, c.Object.Errorf(field, "%v", err)
	}
	reserved := rule.Allow(https, rule.From(network))
	if !hasRule(masters, https, reserved.Source()) && holdsList(masters, https) {
		return reserved, c.RunFirst("%s does not admit the load balancer from %s yet, so removing its other rules could cut off the API", masters.Name, network)
	}
	return reserved, nil
}

func (c *openStack) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	var l spec.Layout
	t, err := c.find(s)
	if err != nil {
		return l, err
	}
	viaBastion, err := c.usesBastion(t.bastion, t.masters)
	if err != nil {
		return l, err
	}
	api, err := c.placeAPI(s, t)
	if err != nil {
		return l, err
	}

	masters, nodes := newClaim(t.masters), newClaim(t.nodes)
	c.place(&masters, &c.ssh, !viaBastion, ssh)
	c.place(&masters, &c.api, api.masters, https)
	masters.Watched = append(masters.Watched, etcd)
	c.place(&nodes, &c.ssh, !viaBastion, ssh)
	c.place(&nodes, &c.nodePorts, true, c.traffic(&c.nodePorts)...)
	if c.listenerOnly() {
		reserved, err := c.balancerRule(t.masters)
		if err != nil {
			return l, err
		}
		masters.Reserved = []rule.Rule{reserved}
	}
	l.Claims = []plan.Claim{masters, nodes}
	l.AddRole("master", t.masters)
	l.AddRole("node", t.nodes)

	if viaBastion {
		claim := newClaim(t.bastion)
		c.place(&claim, &c.ssh, true, ssh)
		l.Claims = append(l.Claims, claim)
		l.AddRole("bastion", t.bastion)
	} else if t.bastion != nil {
		l.LeftBehind = append(l.LeftBehind, t.bastion)
	}
	if t.api != nil {
		// Behind a new Octavia kOps deletes this group. While it exists it may still be on the load balancer's port,
		// so if it holds the list it must go on doing so.
		claim := newClaim(t.api)
		c.place(&claim, &c.api, api.group || c.balancedRules && holdsList(t.api, https), https)
		l.Claims = append(l.Claims, claim)
		l.AddRole("api", t.api)
	}
	if c.publicName != "api."+c.Name {
		l.LeftBehind = append(l.LeftBehind, s.Named(rule.GroupRef("api."+c.Name))...)
	}
	switch {
	case t.listener != nil && len(t.listener.OverriddenBy) > 0:
		l.AddOverridden(s, t.listener, plan.Port{Traffic: rule.TCPPort(t.listener.Port), List: plan.API, Field: c.api.field})
	case api.listener:
		l.Claims = append(l.Claims, c.listenerClaim(t.listener))
		l.Findings = c.droppedEntries()
	}
	if api.listener || t.listener != nil && len(t.listener.OverriddenBy) > 0 {
		l.AddBeside(s, t.listener, plan.Port{List: plan.API, Field: c.api.field})
	}
	c.addDoors(s, &l, t)
	return l, nil
}

func (c *openStack) listenerClaim(listener *rule.Target) plan.Claim {
	claim := plan.Claim{Target: listener, Scope: plan.Scope{Ingress: true}}
	c.place(&claim, c.api.only(rule.IPv4), true, rule.TCPPort(listener.Port))
	for i := range claim.Desired {
		claim.Desired[i].Description = "" // a listener's entries have none
	}
	return claim
}

func newClaim(group *rule.Target) plan.Claim {
	return plan.Claim{Target: group, Scope: plan.Scope{Marked: true}}
}
