// Package groupset reads the SecurityGroupSet, for OpenStack clusters that have no installer to own their groups.
package groupset

import (
	"cmp"
	"encoding/json/v2"
	"maps"
	"regexp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset/v1alpha1"
)

// The object that this package reads.
const (
	Group   = "secgroups.dev"
	Version = "v1alpha1"
	Kind    = "SecurityGroupSet"
)

const (
	// Names must fit, with our mark, in Neutron's 255 characters.
	maxName   = 120
	maxGroups = 1000
	// maxRules bounds the rules of all sets in one input, which a profile or a list multiplies.
	maxRules = 1_000_000
)

var (
	groupName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
	// Placeholders such as ${NAMESPACE} pass, as they do in names.
	namespaceName = regexp.MustCompile(`^[\w${}-]{0,63}$`)
)

type set struct {
	spec.Defaults
	spec.Draft
	lists map[string]*accessList
	// groups holds the groups by the name that the spec uses; order is that of Intent.
	groups map[string]*group
	order  []*group
	// roles holds the groups of each role whose features are on.
	roles map[string][]*group
	rules int
	// apiSuspects holds the names of the groups whose TCP 443 a policy takes for the API.
	apiSuspects map[string]bool
	// peers holds the input's sets for this cloud, this one included.
	peers *peers
}

type group struct {
	name, field string
	shared      bool
	claim       plan.Claim
	// watched holds the ports of the claim.
	watched map[plan.Port]bool
}

type accessList struct {
	list  plan.List
	field string
	// entries holds the list's entries by family, since a Neutron rule has one.
	entries map[rule.Family]rule.List
	used    bool
}

// part is the profile or the set's own spec, with the place to report for a path in it.
type part struct {
	v1alpha1.Spec
	field func(path string) string
}

var resource = spec.Resource{Group: Group, Kind: Kind, Plural: "securitygroupsets", Versions: []string{Version}}

// Reader reads sets.
var Reader = spec.Reader{Resources: []spec.Resource{resource}, Read: read}

func read(objects []*document.Object) []spec.Reading {
	var readings []spec.Reading
	byCloud := map[string]*peers{}
	rules := 0
	for _, o := range objects {
		if !resource.Has(o) {
			continue
		}
		s := &set{Draft: spec.NewDraft(o, Kind), groups: map[string]*group{}, roles: map[string][]*group{}}
		s.Installer = s
		reading := s.Read(cloud.OpenStack, func() error {
			if rules > maxRules {
				return o.Errorf("spec", "the sets before this one ask for more than %d rules between them; take fewer in one run", maxRules)
			}
			return s.read()
		})
		rules += s.rules
		if reading.Err == nil {
			byCloud[s.Account.Profile] = cmp.Or(byCloud[s.Account.Profile], newPeers())
			byCloud[s.Account.Profile].add(s)
		}
		readings = append(readings, reading)
	}
	return readings
}

func (s *set) read() error {
	o := s.Object
	if o.Version() != Version {
		return o.Errorf("apiVersion", "%q is not supported; use %s/%s", o.APIVersion, Group, Version)
	}
	// With an underscore, set a_b's group c would be set a's group b_c.
	if len(s.Name) > maxName || strings.Contains(s.Name, "_") {
		return o.Errorf("metadata.name", "a set's name has at most %d characters and no underscore", maxName)
	}
	if !namespaceName.MatchString(o.Namespace()) {
		return o.Errorf("metadata.namespace", "a namespace has at most 63 letters, digits and dashes")
	}
	own := part{field: func(path string) string { return "spec." + path }}
	if err := cmp.Or(spec.CheckTop(o), o.DecodeSpec(&own.Spec, json.RejectUnknownMembers(true))); err != nil {
		return err
	}
	if len(own.Groups) > maxGroups {
		return o.OverLimit("spec.groups", "more than %d groups; split the set", maxGroups)
	}
	parts := []part{own}
	if own.Profile != "" {
		if _, err := Profile(own.Profile); err != nil {
			return o.Errorf("spec.profile", "%v", err)
		}
		profile, err := tectonic()
		if err != nil {
			return err
		}
		parts = []part{{profile, func(string) string { return "spec.profile" }}, own}
	} else if len(own.Groups) == 0 {
		return o.Errorf("spec.groups", "the set has no groups and no profile; is the file complete?")
	}

	s.lists = map[string]*accessList{
		"sshAccess":           s.readList(plan.SSH, "sshAccess", own.SSHAccess),
		"kubernetesAPIAccess": s.readList(plan.API, "kubernetesAPIAccess", own.KubernetesAPIAccess),
		"nodePortAccess":      s.readList(plan.NodePorts, "nodePortAccess", own.NodePortAccess),
	}
	for _, p := range parts {
		s.declareGroups(p)
	}
	for _, p := range parts {
		if err := s.readRules(p); err != nil {
			return err
		}
	}
	s.readRoles(parts)
	s.finish()
	s.apiSuspects = s.findAPISuspects()
	return nil
}

func (s *set) readList(list plan.List, name string, texts []string) *accessList {
	l := &accessList{list: list, field: "spec." + name, entries: map[rule.Family]rule.List{}}
	for i, text := range texts {
		field := document.Index(l.field, i)
		if source, ok := s.Range(field, document.Text(text)); ok {
			entries := l.entries[source.Family]
			entries.Add(source, field)
			l.entries[source.Family] = entries
		}
	}
	return l
}

func (s *set) declareGroups(p part) {
	seen := map[string]bool{}
	for i, in := range p.Groups {
		field := p.field(document.Index("groups", i))
		switch g := s.groups[in.Name]; {
		case len(in.Name) > maxName || !groupName.MatchString(in.Name):
			s.Report(finding.InvalidEntry, field+".name", "%.60q is not a group name; use up to %d letters, digits, _ . and -", in.Name, maxName)
		case in.Shared && strings.EqualFold(in.Name, "default"):
			s.Report(finding.InvalidEntry, field+".name", "Neutron keeps the name default for itself; choose another for a shared group")
		case seen[in.Name] || g != nil && in.Shared:
			s.Report(finding.InvalidEntry, field+".name", "group %q is declared twice; merge the two", in.Name)
		case g == nil:
			g = &group{name: s.Name + "_" + in.Name, field: field, shared: in.Shared, watched: map[plan.Port]bool{}}
			if in.Shared {
				g.name = in.Name
			}
			g.claim = plan.Claim{Target: &rule.Target{Ref: rule.GroupRef(g.name)}, Scope: plan.Scope{Ingress: true, Reason: "not in the set"}}
			s.groups[in.Name], s.order = g, append(s.order, g)
		}
		seen[in.Name] = true
	}
}

// group returns the group that a field names.
func (s *set) group(field, name string) *group {
	if s.groups[name] == nil {
		const guesses = 20 // each compares the name with every group's
		advice := "declare it"
		if len(s.Findings) < guesses && len(s.groups) > 0 {
			nearest, _ := spec.Nearest(name, slices.Sorted(maps.Keys(s.groups)))
			advice += ", or did you mean " + nearest + "?"
		}
		s.Report(finding.InvalidEntry, field, "the set has no group %.60q; %s", name, advice)
	}
	return s.groups[name]
}

func (s *set) readRoles(parts []part) {
	features, used := map[string]bool{}, map[string]bool{}
	for _, p := range parts {
		maps.Copy(features, p.Features)
	}
	for _, p := range parts {
		for _, role := range slices.Sorted(maps.Keys(p.Roles)) {
			s.roles[role] = slices.Clip(s.roles[role]) // a role whose groups are all off still exists
			for i, member := range p.Roles[role] {
				field := p.field(document.Index(document.Field("roles", role), i))
				on, known := features[member.When]
				if used[member.When] = true; member.When != "" && !known {
					s.Report(finding.InvalidEntry, field+".when", "the set has no feature %.60q; add it to spec.features", member.When)
				}
				if g := s.group(field+".group", member.Group); g != nil && (on || member.When == "") && !slices.Contains(s.roles[role], g) {
					s.roles[role] = append(s.roles[role], g)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(features)) {
		if !used[name] {
			s.Report(finding.InvalidEntry, document.Field("spec.features", name), "unknown feature: no role's when names it; check its spelling, or remove it")
		}
	}
}

// finish builds the intent. A list that no rule uses is reported, and SSH and the API get a port on every group, so
// that a file that has lost the rule for one meets the lockout guard.
func (s *set) finish() {
	for _, g := range s.order {
		for _, port := range []plan.Port{{Traffic: rule.TCPPort(22), List: plan.SSH}, {Traffic: rule.TCPPort(6443), List: plan.API},
			{Traffic: rule.TCPPort(443), List: plan.API}} {
			// A rule that opens 443 to ranges of its own is a web server's.
			web := port.Traffic == rule.TCPPort(443) && slices.ContainsFunc(g.claim.Desired, func(r rule.Rule) bool {
				return !r.Egress && r.Matches(port.Traffic) && r.Source().Kind == rule.Range
			})
			if !web && !slices.ContainsFunc(g.claim.Watched, func(d plan.Port) bool { return d.Traffic == port.Traffic }) {
				port.Field, port.Unused = "spec.groups", true
				g.claim.Watched = append(g.claim.Watched, port)
			}
		}
		s.Intent = append(s.Intent, g.claim)
	}
	for _, name := range slices.Sorted(maps.Keys(s.lists)) {
		if l := s.lists[name]; len(l.entries) > 0 && !l.used {
			s.Report(finding.NotEnforced, l.field, "no rule has %s in from, so the list has no effect", name)
		}
	}
}
