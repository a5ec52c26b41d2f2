package kops

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// aws follows kOps's pkg/model/awsmodel.
type aws struct{ *cluster }

var (
	// pathMTU is what kOps opens beside each load balancer entry. For IPv6 it really is every type.
	pathMTU = []rule.Traffic{{Protocol: rule.ICMP, Ports: rule.Ports{From: 3, To: 4}}, {Protocol: rule.ICMPv6, Ports: rule.AllPorts}}
	// secondaryAPI is the port that passes TLS through when the load balancer has a certificate of its own.
	secondaryAPI = rule.TCPPort(8443)
)

const clusterTag = "KubernetesCluster"

func newAWS(c *cluster) *aws {
	c.StaleNote = "kops update leaves it"
	for _, s := range c.network.Subnets {
		if s.Zone != "" {
			c.Account.Region = string(s.Zone[:len(s.Zone)-1])
			break
		}
	}
	for _, l := range c.lists() {
		for _, e := range l.repeats {
			c.Report(finding.IgnoredField, e.field, "kOps aborts on a repeated entry; remove this %s", e.source)
		}
	}
	for _, l := range []*accessList{&c.ssh, &c.api} {
		clashing := slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return tagSource(e.source) != "0.0.0.0/0" })
		if len(clashing) > 1 {
			c.Report(finding.IgnoredField, clashing[1].field, "kOps gives %s and %s the same rule name and aborts; keep one",
				clashing[0].source, clashing[1].source)
		}
	}
	return &aws{c}
}

func (c *aws) Query() cloud.Query {
	var q cloud.Query
	for _, prefix := range []string{"masters.", "nodes.", "bastion.", "api-elb.", "bastion-elb."} {
		q.Targets = append(q.Targets, rule.GroupRef(prefix+c.Name))
	}
	overrides := []string{c.balancer().SecurityGroupOverride}
	for _, ig := range c.instanceGroups {
		overrides = append(overrides, ig.SecurityGroupOverride)
	}
	for _, id := range overrides {
		if id != "" {
			q.Targets = append(q.Targets, rule.Ref{Kind: rule.SecurityGroup, ID: id})
		}
	}
	return q
}

func (c *aws) balancer() *apiLoadBalancer { return cmp.Or(c.API.LoadBalancer, &apiLoadBalancer{}) }

// awsGroup is a group with the name by which kOps tags its rules.
type awsGroup struct {
	*rule.Target
	tagName string
	// override marks a group that kOps does not own. Its rules get the cluster's tags only if it is the load balancer's.
	override, clusterTags bool
}

// find returns kOps's own group with that prefix. Its Target is nil if there is none.
func (c *aws) find(s *cloud.Snapshot, prefix string) (awsGroup, error) {
	name := prefix + c.Name
	t, err := cloud.Only(slices.DeleteFunc(s.Named(rule.GroupRef(name)), func(t *rule.Target) bool {
		return t.Tags[clusterTag] != c.Name || t.Tags["Name"] != name || c.network.ID != "" && t.Network != string(c.network.ID)
	}))
	return awsGroup{Target: t, tagName: name, clusterTags: true}, err
}

// groupsOf returns the groups of a role. kOps's own counts only if some InstanceGroup of the role has no override.
func (c *aws) groupsOf(s *cloud.Snapshot, r role, prefix string) ([]awsGroup, error) {
	var groups []awsGroup
	instanceGroups := c.withRole(r)
	needsOwn := len(instanceGroups) == 0
	for _, ig := range instanceGroups {
		id := ig.SecurityGroupOverride
		switch {
		case id == "":
			needsOwn = true
		case s.ByID(id) == nil:
			return nil, c.Missing(s, rule.GroupRef(id))
		case !slices.ContainsFunc(groups, func(g awsGroup) bool { return g.ID == id }):
			groups = append(groups, awsGroup{Target: s.ByID(id), tagName: id + "-" + string(r), override: true})
		}
	}
	own, err := c.find(s, prefix)
	switch {
	case err != nil || !needsOwn:
		return groups, err
	case own.Target != nil:
		return append(groups, own), nil
	case len(instanceGroups) == 0 && (r == bastion || r == node && len(c.instanceGroups) > 0):
		return groups, nil
	}
	return nil, c.Missing(s, rule.GroupRef(own.tagName))
}

func targetsOf(groups []awsGroup) []*rule.Target {
	targets := make([]*rule.Target, len(groups))
	for i, g := range groups {
		targets[i] = g.Target
	}
	return targets
}

// impliesBalancer tells whether kOps adds a load balancer to a spec whose api block says nothing.
func (c *aws) impliesBalancer() bool {
	serving := c.withRole(apiServer)
	if len(serving) == 0 {
		serving = c.withRole(controlPlane)
	}
	return slices.ContainsFunc(serving, func(ig instanceGroup) bool {
		return slices.ContainsFunc(c.network.Subnets, func(s subnet) bool {
			return s.Type == "Private" && slices.Contains(ig.Subnets, s.Name)
		})
	})
}

// apiGroup returns the load balancer's group, and whether the API is behind it.
func (c *aws) apiGroup(s *cloud.Snapshot, masters []*rule.Target) (awsGroup, bool, error) {
	group, err := c.find(s, "api-elb.")
	if err != nil {
		return group, false, err
	}
	if id := c.balancer().SecurityGroupOverride; id != "" {
		if group.Target, group.override = s.ByID(id), true; group.Target == nil {
			return group, false, c.Missing(s, rule.GroupRef(id))
		}
	}
	balanced := c.API.LoadBalancer != nil
	if !balanced && c.API.DNS == nil {
		if len(c.withRole(controlPlane)) == 0 { // the input cannot tell, so the cloud does
			return group, linkOf(group.Target, https, masters...) != absent || apiBehind(group.Target, masters...), nil
		}
		balanced = c.impliesBalancer()
	}
	switch {
	case balanced && group.Target == nil:
		err = c.Missing(s, rule.GroupRef(group.tagName))
	case balanced && linkOf(group.Target, https, masters...) == absent && !apiBehind(group.Target, masters...) && holdsList(masters[0], https):
		err = c.RunFirst("the spec has a load balancer, and %s does not admit it", masters[0].Name)
	case !balanced && apiBehind(group.Target, masters...):
		err = c.RunFirst("the API is behind %s, and the spec has no load balancer (kops update needs --prune to unhook it)", group.Name)
	}
	return group, balanced, err
}

func (c *aws) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	var l spec.Layout
	masters, err := c.groupsOf(s, controlPlane, "masters.")
	if err != nil {
		return l, err
	}
	nodes, errNodes := c.groupsOf(s, node, "nodes.")
	bastions, errBastions := c.groupsOf(s, bastion, "bastion.")
	bastionELB, errELB := c.find(s, "bastion-elb.")
	apiELB, balanced, errAPI := c.apiGroup(s, targetsOf(masters))
	if err := errors.Join(errNodes, errBastions, errELB, errAPI); err != nil {
		return l, err
	}
	front := bastionELB.Target
	if len(bastions) > 0 {
		front = bastions[0].Target
	}
	viaBastion, err := c.usesBastion(front, targetsOf(masters)...)
	if err != nil {
		return l, err
	}

	b := awsClaims{aws: c}
	for _, g := range masters {
		b.place(g, &c.ssh, !viaBastion, ssh)
		b.place(g, &c.api, !balanced, https)
	}
	for _, g := range nodes {
		b.place(g, &c.ssh, !viaBastion, ssh)
		b.place(g, &c.nodePorts, true, c.traffic(&c.nodePorts)...)
	}
	l.AddRole("master", targetsOf(masters)...)
	l.AddRole("node", targetsOf(nodes)...)

	if balanced {
		b.place(apiELB, &c.api, true, append([]rule.Traffic{https}, pathMTU...)...)
		b.place(apiELB, &c.api, c.balancer().SSLCertificate != "", secondaryAPI)
		l.AddRole("api", apiELB.Target)
	} else {
		l.LeftBehind = append(l.LeftBehind, apiELB.Target)
	}
	if viaBastion {
		if err := b.placeBastion(s, bastionELB, bastions); err != nil {
			return l, err
		}
		l.AddRole("bastion", targetsOf(bastions)...)
		l.AddRole("bastion-elb", bastionELB.Target)
	} else {
		l.LeftBehind = append(append(l.LeftBehind, targetsOf(bastions)...), bastionELB.Target)
	}
	l.LeftBehind = slices.DeleteFunc(l.LeftBehind, func(t *rule.Target) bool { return t == nil })
	if len(c.instanceGroups) == 0 {
		l.Notes = append(l.Notes, "the input has no InstanceGroups, so a group named in their securityGroupOverride is not covered")
	}
	l.Claims, l.Findings = b.claims, b.findings
	return l, nil
}

// awsClaims collects one claim per group, although one override may serve several roles.
type awsClaims struct {
	*aws
	claims   []plan.Claim
	findings []finding.Finding
}

func (b *awsClaims) claim(g awsGroup) *plan.Claim {
	if i := slices.IndexFunc(b.claims, func(c plan.Claim) bool { return c.Target == g.Target }); i >= 0 {
		return &b.claims[i]
	}
	claim := newClaim(g.Target)
	if g.override {
		claim.Scope.Shared = &plan.Shared{Description: b.description(), Installers: map[string]bool{}, Others: b.otherClusters(g.Target)}
	}
	for _, r := range g.Rules {
		if strings.HasPrefix(r.Description, "kubernetes.io/rule/") { // the cloud controller's, for a Service
			claim.Reserved = append(claim.Reserved, r)
		}
	}
	b.claims = append(b.claims, claim)
	return &b.claims[len(b.claims)-1]
}

func (b *awsClaims) place(g awsGroup, l *accessList, there bool, traffic ...rule.Traffic) {
	claim := b.claim(g)
	first := len(claim.Desired)
	b.cluster.place(claim, l, there, traffic...)
	if l.list == plan.NodePorts { // kOps tags neither these nor ICMP rules
		return
	}
	for i := first; i < len(claim.Desired); i++ {
		if r := &claim.Desired[i]; r.Protocol == rule.TCP {
			r.Tags = b.tags(g, r)
		}
	}
	for i := range g.Rules {
		r := &g.Rules[i]
		if g.override && r.Tags["Name"] == ruleName(g, r) && !strings.HasPrefix(r.Description, rule.Mark) {
			claim.Scope.Shared.Installers[r.ID] = true
		}
	}
}

func (b *awsClaims) placeBastion(s *cloud.Snapshot, elb awsGroup, bastions []awsGroup) error {
	if elb.Target == nil {
		return b.Missing(s, rule.GroupRef(elb.tagName))
	}
	for _, g := range bastions {
		b.place(g, &b.ssh, false, ssh)
	}
	b.place(elb, &b.ssh, true, append([]rule.Traffic{ssh}, pathMTU...)...)

	// The load balancer's subnets get rules that look exactly like SSH entries.
	types := []string{"Public", "Utility"}
	if b.network.Topology.Bastion.LoadBalancer.Type == "Internal" {
		types = []string{"Private", "DualStack"}
	}
	claim := b.claim(elb)
	for i, s := range b.network.Subnets {
		if !slices.Contains(types, s.Type) {
			continue
		}
		p, err := rule.ParseRange(string(s.CIDR))
		if err != nil {
			return b.Object.Errorf(document.Index(b.networkPath+".subnets", i)+".cidr",
				"needed to tell the bastion's own rules from stale ones; add it, or read the cluster with --state")
		}
		claim.Reserved = append(claim.Reserved, rule.Allow(ssh, rule.From(p)), rule.Allow(pathMTU[0], rule.From(p)))
		if at := slices.IndexFunc(b.ssh.entries, func(e entry) bool { return e.source == rule.From(p) }); at >= 0 {
			b.findings = append(b.findings, finding.Finding{ID: finding.IgnoredField, Field: b.ssh.entries[at].field,
				Message: fmt.Sprintf("kOps admits the bastion's subnet %s by itself, and aborts on a second rule of that name; remove this entry", p)})
		}
	}
	return nil
}

// kopsRuleName matches the name of another cluster's group in the Name tag of a rule that kOps wrote.
var kopsRuleName = regexp.MustCompile(`^from-(?:masters|nodes|bastion|api-elb|bastion-elb)\.(.+)-(?:ingress|egress)-|` +
	`-(?:masters|nodes|bastion|api-elb|bastion-elb)\.(.+)$`)

// otherClusters returns the clusters other than this one whose marks a group's rules have.
func (c *aws) otherClusters(t *rule.Target) []string {
	var names []string
	for i := range t.Rules {
		r := &t.Rules[i]
		names = append(names, r.Tags[clusterTag])
		if name, ok := strings.CutPrefix(r.Description, descriptionPrefix); ok && r.Description != c.description() {
			names = append(names, strings.TrimSuffix(name, ")"))
		}
		if match := kopsRuleName.FindStringSubmatch(r.Tags["Name"]); match != nil {
			names = append(names, match[1], match[2])
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == c.Name })
}

// tags returns the tags without which kOps would see drift.
func (c *aws) tags(g awsGroup, r *rule.Rule) map[string]string {
	tags := map[string]string{}
	if g.clusterTags {
		tags = document.Strings(c.CloudLabels)
		tags[clusterTag], tags["kubernetes.io/cluster/"+c.Name] = c.Name, "owned"
	}
	tags["Name"] = ruleName(g, r)
	return tags
}

func ruleName(g awsGroup, r *rule.Rule) string {
	return fmt.Sprintf("from-%s-ingress-%s-%dto%d-%s", tagSource(r.Source()), r.Protocol, r.Ports.From, r.Ports.To, g.tagName)
}

func tagSource(s rule.Source) string {
	if s.Kind == rule.PrefixList {
		return "0.0.0.0/0" // kOps writes this in the tag of every prefix list's rule.
	}
	return s.String()
}
