// Package capz reads the AzureCluster of Cluster API's Azure provider. Ownership goes by rule name.
package capz

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// The objects that this package reads.
const (
	Group        = "infrastructure.cluster.x-k8s.io"
	Kind         = "AzureCluster"
	TemplateKind = "AzureClusterTemplate"
)

const (
	rulesAnnotation = "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules"
	ownedTagPrefix  = "sigs.k8s.io_cluster-api-provider-azure_cluster_"
)

type cluster struct {
	spec.Defaults
	spec.Draft
	apiPort int
	// otherPorts holds the ports of the control plane's rules, if nothing names the API's and so any of them may be it.
	otherPorts        []int
	controlPlaneGroup string
	network           network
	// roles holds the names of each role's groups.
	roles map[string][]string
	// remembered is CAPZ's annotation: the names, by group, of the rules that it would delete. It is nil without one.
	remembered map[string]map[string]string
}

// Reader reads CAPZ's clusters.
var Reader = spec.Reader{
	Resources: []spec.Resource{
		{Group: Group, Kind: Kind, Plural: "azureclusters", Versions: []string{"v1beta1"}},
		{Group: Group, Kind: TemplateKind, Plural: "azureclustertemplates", Versions: []string{"v1beta1"}, Template: true},
		clusterapi.Resource(Kind),
	},
	Read: read,
}

func read(objects []*document.Object) []spec.Reading {
	owners := clusterapi.FindOwners(objects)
	var readings []spec.Reading
	for _, o := range objects {
		if o.Group() != Group || o.Kind != Kind && o.Kind != TemplateKind {
			continue
		}
		c := &cluster{Draft: spec.NewDraft(o, "CAPZ"), roles: map[string][]string{}}
		c.Installer = c
		c.Template = o.Kind == TemplateKind
		readings = append(readings, c.Read(cloud.Azure, func() error { return c.read(owners) }))
	}
	return readings
}

func (c *cluster) read(owners clusterapi.Owners) error {
	s, path, err := decode(c.Object)
	if err != nil {
		return err
	}
	if len(s.NetworkSpec.Subnets) > maxSubnets {
		return c.Object.Errorf(path+".networkSpec.subnets", "more than the %d subnets that a vnet can have", maxSubnets)
	}
	owner, err := owners.Apply(c.Draft)
	if err != nil {
		return err
	}
	c.Account.Subscription, c.Account.Environment = string(s.SubscriptionID), s.AzureEnvironment
	if text, ok := c.Object.Annotation(rulesAnnotation); ok && json.Unmarshal([]byte(text), &c.remembered) != nil {
		c.remembered = map[string]map[string]string{} // as CAPZ reads it
	}

	c.readNetwork(s, owner.Name)
	vnet := s.NetworkSpec.Vnet
	unmanaged := vnet.ID != "" && vnet.Tags[ownedTagPrefix+owner.Name] != "owned"
	if unmanaged {
		c.Unmanaged = unmanagedVnet
	}
	addsDefaults := !unmanaged && !clusterapi.ExternallyManaged(c.Object) && (s.ControlPlaneEnabled == nil || *s.ControlPlaneEnabled)
	subnets := withDefaultSubnets(s)
	controlPlane := slices.IndexFunc(subnets, hasRole("control-plane"))
	if controlPlane < 0 {
		controlPlane = slices.IndexFunc(subnets, hasRole("cluster"))
	}

	for i, subnet := range subnets {
		field := path + ".networkSpec.subnets"
		if i < len(s.NetworkSpec.Subnets) {
			field = document.Index(field, i) + ".securityGroup.securityRules"
		}
		in := subnet.SecurityGroup.SecurityRules
		if i == controlPlane {
			c.findAPIPort(owner, s.ControlPlaneEndpoint.Port, field, in)
		}
		var rules []rule.Rule
		for j := range in {
			if r, ok := c.readRule(document.Index(field, j), in[j]); ok {
				rules = append(rules, r)
			}
		}
		if i == controlPlane && addsDefaults {
			rules = append(rules, c.defaultRules(field, in)...)
		}
		if unmanaged && len(in) > 0 {
			c.Report(finding.NotEnforced, field, "CAPZ writes no rules in a vnet that it does not manage; sync --include-unmanaged does")
		}
		rules = c.checkTogether(field, rules)
		if name := c.groupName(subnet); name != "" {
			ref := nsg.Ref(c.network.resourceGroup, name)
			c.addGroup(ref, field, rules, i == controlPlane)
			c.roles[subnet.Role] = append(c.roles[subnet.Role], name)
		} else if len(in) > 0 {
			c.Report(finding.NotEnforced, field, "CAPZ gives a subnet of role %q no group unless it is named; set securityGroup.name", subnet.Role)
		}
	}
	return nil
}

func hasRole(role string) func(subnet) bool { return func(s subnet) bool { return s.Role == role } }

// withDefaultSubnets adds what CAPZ's webhook does, since a manifest in git has not been through it.
func withDefaultSubnets(s clusterSpec) []subnet {
	subnets := slices.Clone(s.NetworkSpec.Subnets)
	for _, role := range []string{"control-plane", "node"} {
		disabled := role == "control-plane" && s.ControlPlaneEnabled != nil && !*s.ControlPlaneEnabled
		if !disabled && !slices.ContainsFunc(subnets, hasRole(role)) && !slices.ContainsFunc(subnets, hasRole("cluster")) {
			subnets = append(subnets, subnet{Role: role})
		}
	}
	return subnets
}

func (c *cluster) groupName(s subnet) string {
	suffix := map[string]string{"control-plane": "-controlplane-nsg", "node": "-node-nsg", "cluster": "-nsg"}[s.Role]
	if s.SecurityGroup.Name != "" || suffix == "" {
		return string(s.SecurityGroup.Name)
	}
	return c.Name + suffix
}

func (c *cluster) addGroup(ref rule.Ref, field string, rules []rule.Rule, controlPlane bool) {
	i := slices.IndexFunc(c.Intent, func(claim plan.Claim) bool { return strings.EqualFold(claim.Target.Name, ref.Name) })
	if i < 0 {
		i = len(c.Intent)
		target := nsg.New(ref)
		target.Hosts = c.network.addresses
		c.Intent = append(c.Intent, plan.Claim{Target: target, Desired: rules, Watched: c.ports(field, false)})
	} else if !maps.EqualFunc(rule.ByKey(c.Intent[i].Desired), rule.ByKey(rules), (*rule.Rule).Same) {
		c.Report(finding.InvalidEntry, field, "subnets share group %s but list different rules, so CAPZ deletes for one "+
			"what it adds for the other; give them the same rules, or a group each", ref.Name)
	}
	if controlPlane {
		c.Intent[i].Watched = c.ports(field, true)
		c.controlPlaneGroup = c.Intent[i].Target.Name
	}
}

// ports makes every sensitive port a port: with no access lists, the spec's rules for a port are its list.
func (c *cluster) ports(field string, controlPlane bool) []plan.Port {
	var ports []plan.Port
	if controlPlane {
		ports = []plan.Port{{Traffic: rule.TCPPort(22), List: plan.SSH, Field: field},
			{Traffic: rule.TCPPort(c.apiPort), List: plan.API, Field: field}}
	}
	for _, service := range rule.Sensitive {
		if !slices.ContainsFunc(ports, func(d plan.Port) bool { return d.Traffic == service.Traffic }) {
			ports = append(ports, plan.Port{Traffic: service.Traffic, Field: field})
		}
	}
	return ports
}

func (c *cluster) Query() cloud.Query {
	var q cloud.Query
	for _, claim := range c.Intent {
		q.Targets = append(q.Targets, claim.Target.Ref)
	}
	if !c.network.known {
		q.Networks = []string{c.network.vnet}
	}
	return q
}

func (c *cluster) Layout(s *cloud.Snapshot, options spec.Options) (spec.Layout, error) {
	var l spec.Layout
	earlier := c.Settings.LastApplied.Targets
	if options.Previous != nil {
		earlier = slices.Concat(earlier, options.Previous.Firewall())
	}
	for _, claim := range c.Intent {
		t, err := s.Find(claim.Target.Ref)
		defaults := slices.DeleteFunc(slices.Clone(claim.Desired), func(r rule.Rule) bool { return !r.Origin.Predicted })
		claim.Desired = slices.DeleteFunc(slices.Clone(claim.Desired), func(r rule.Rule) bool { return r.Origin.Predicted })
		switch {
		case err != nil:
			return l, err
		case t == nil && len(claim.Desired) > 0:
			return l, c.Missing(s, claim.Target.Ref)
		case t == nil:
			continue
		}
		name := claim.Target.Name
		claim.Target = t.With(t.Rules)
		claim.Target.Hosts = c.network.hosts(s)
		spareDefaults(&l, &claim, defaults)
		claim.Scope = plan.Scope{IDs: c.ownedNames(name, earlier), Descriptions: true, Reason: "left the spec"}
		l.Claims = append(l.Claims, claim)
		for _, role := range slices.Sorted(maps.Keys(c.roles)) {
			if slices.Contains(c.roles[role], name) {
				l.AddRole(role, t)
			}
		}

		desired := rule.ByKey(slices.Concat(claim.Desired, claim.Reserved))
		unnamed := slices.ContainsFunc(t.Rules, func(r rule.Rule) bool {
			return !r.Fixed && desired[r.Key()] == nil && !plan.IsGrantMark(r.Description)
		})
		if unnamed && earlier == nil && c.remembered == nil {
			l.Notes = append(l.Notes, fmt.Sprintf("ownership is unknown for the rules in %s that the spec does not name, so none is removed; "+
				"read the cluster from the API server, or pass --previous or --remove-rule", t.Name))
		}
	}
	c.judgeNetwork(s, &l)
	return l, nil
}

// spareDefaults keeps CAPZ's world-open defaults where they are live. We never create them: before 1.20 CAPZ adds none
// once any rule is listed, and a later one adds them itself.
func spareDefaults(l *spec.Layout, claim *plan.Claim, defaults []rule.Rule) {
	live := rule.ByKey(claim.Target.Rules)
	for _, r := range defaults {
		if found := live[r.Key()]; found != nil && found.Same(&r) {
			r.Origin.Advice = "list a narrower rule of that name"
			claim.Reserved = append(claim.Reserved, r)
			continue
		}
		l.Notes = append(l.Notes, fmt.Sprintf("the spec has no rule for port %s; CAPZ 1.20 and later then adds %s, which admits everyone",
			r.Spelling.Ports, r.Name))
	}
}

// ownedNames returns the names of the rules that an earlier spec put in a group.
func (c *cluster) ownedNames(group string, earlier []*rule.Target) []string {
	names := slices.Collect(maps.Keys(c.remembered[group]))
	for _, t := range earlier {
		if strings.EqualFold(t.Name, group) {
			for i := range t.Rules {
				names = append(names, t.Rules[i].Name)
			}
		}
	}
	return names
}

// Predict follows CAPZ's ruleExists. It adds a rule with a new name and deletes one that its annotation remembers, but
// it takes a live rule with the right name for the spec's, whatever else differs.
func (c *cluster) Predict(before spec.Baseline) ([]*rule.Target, []finding.Finding) {
	if c.Template {
		return nil, nil
	}
	findings := c.mayCutNodesOff(before)
	if c.Unmanaged != "" {
		return before.Targets, findings
	}
	var settled []*rule.Target
	for _, old := range before.Targets {
		i := slices.IndexFunc(c.Intent, func(claim plan.Claim) bool { return strings.EqualFold(claim.Target.Name, old.Name) })
		if i < 0 {
			continue // CAPZ leaves the old group as it is, on no subnet
		}
		live := c.Intent[i].Wanted()
		wanted := rule.ByKey(c.Intent[i].Desired)
		index := make(map[rule.Key]int, len(live.Rules))
		for j := range live.Rules {
			index[live.Rules[j].Key()] = j
		}
		for _, r := range old.Rules {
			want := wanted[r.Key()]
			switch {
			case want == nil && before.Synced: // The rule left in an earlier edit, and CAPZ strikes off what it deletes.
			case want == nil && c.forgot(old, r.Name):
				live.Rules = append(live.Rules, r)
			case want != nil && !want.Same(&r):
				live.Rules[index[r.Key()]] = r
				findings = append(findings, finding.Finding{ID: finding.NotEnforced, Field: want.Origin.Field,
					Message: fmt.Sprintf("CAPZ never applies this edit of rule %s; run %s", want.Name, spec.SyncCommand(c.Cluster))})
			}
		}
		settled = append(settled, live)
	}
	return settled, findings
}

// forgot reports whether CAPZ will fail to delete a rule that has left the spec, because its annotation lacks the name.
func (c *cluster) forgot(old *rule.Target, name string) bool {
	if c.remembered == nil {
		return c.Object.Place == document.APIServer // a manifest in git never has the annotation
	}
	_, remembered := c.remembered[old.Name][name]
	return !remembered
}
