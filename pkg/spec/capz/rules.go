package capz

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// What Azure accepts. CAPZ passes values on unchecked.
const (
	minPriority, maxPriority = 100, 4096
	maxDescription           = 140
	maxName                  = 80
	maxSubnets               = 3000
)

var ruleName = regexp.MustCompile(`^\w([\w.-]*\w)?$`)

// readRule converts one rule, and reports whatever Azure would refuse in it.
func (c *cluster) readRule(field string, in securityRule) (rule.Rule, bool) {
	invalid := func(key, format string, args ...any) { c.Report(finding.InvalidEntry, field+"."+key, format, args...) }
	reported := len(c.Findings)
	r := rule.Rule{
		Name: string(in.Name), Description: string(in.Description), Priority: in.Priority,
		Egress: strings.EqualFold(in.Direction, "Outbound"), Deny: strings.EqualFold(in.Action, "Deny"),
		Spelling: rule.Spelling{Ports: strings.TrimSpace(string(in.DestinationPorts))},
		Origin:   rule.Origin{Field: field, Reason: "in the spec"},
	}
	if len(r.Name) > maxName || !ruleName.MatchString(r.Name) {
		invalid("name", "Azure refuses the name %.60q; use up to %d letters, digits, _ . and -", r.Name, maxName)
	}
	if utf8.RuneCountInString(r.Description) > maxDescription {
		invalid("description", "Azure takes %d characters at most; shorten it", maxDescription)
	}
	if r.Priority < minPriority || r.Priority > maxPriority {
		invalid("priority", "%d is not a priority; use %d to %d", r.Priority, minPriority, maxPriority)
	}
	if !r.Egress && !strings.EqualFold(in.Direction, "Inbound") {
		invalid("direction", "%q is not a direction; use Inbound or Outbound", in.Direction)
	}
	if !r.Deny && !strings.EqualFold(cmp.Or(in.Action, "Allow"), "Allow") {
		invalid("action", "%q is not an action; use Allow or Deny", in.Action)
	}
	var err error
	if r.Protocol, err = rule.ParseProtocol(string(in.Protocol)); !slices.Contains([]string{"tcp", "udp", "icmp", "*"}, strings.ToLower(string(in.Protocol))) || err != nil {
		invalid("protocol", `%q is not a protocol; use Tcp, Udp, Icmp or "*"`, in.Protocol)
	}
	if err := nsg.SetPorts(&r, []string{string(in.DestinationPorts)}); err != nil {
		invalid("destinationPorts", `%v, or "*"; CAPZ takes one range a rule`, err)
	}
	if r.SourcePorts, err = nsg.ParsePorts([]string{string(in.SourcePorts)}); err != nil {
		invalid("sourcePorts", `%v, or "*"`, err)
	}
	if destination, ok := c.readAddress(field+".destination", in.Destination); ok {
		nsg.SetDestinations(&r, []rule.Source{destination})
	}
	c.readSources(&r, field, in)

	families := map[rule.Family]bool{}
	for _, s := range slices.Concat(r.Sources, r.Destinations) {
		families[s.Family] = true
	}
	if families[rule.IPv4] && families[rule.IPv6] {
		invalid("sources", "Azure refuses IPv4 and IPv6 in one rule; split %s in two", r.Name)
	}
	return r, !slices.ContainsFunc(c.Findings[reported:], func(f finding.Finding) bool { return f.ID == finding.InvalidEntry })
}

func (c *cluster) readAddress(field string, text document.Text) (rule.Source, bool) {
	if text == "" {
		c.Report(finding.InvalidEntry, field, `missing, which Azure refuses; give a range, a service tag or "*"`)
		return rule.Source{}, false
	}
	if word, ok := nsg.ParseWord(strings.TrimSpace(string(text))); ok {
		return word, true
	}
	return c.Range(field, text)
}

func (c *cluster) readSources(r *rule.Rule, field string, in securityRule) {
	if len(in.Sources) == 0 {
		if source, ok := c.readAddress(field+".source", in.Source); ok {
			r.Sources, r.Spelling.Sources = []rule.Source{source}, []string{strings.TrimSpace(string(in.Source))}
		}
		return
	}
	if in.Source != "" {
		c.Report(finding.InvalidEntry, field+".source", "rule %s has both source and sources; keep one", r.Name)
	}
	var entries []nsg.Entry
	for i, text := range in.Sources {
		at := document.Index(field+".sources", i)
		source, ok := c.readAddress(at, text)
		if ok && source.Kind != rule.Range {
			c.Report(finding.InvalidEntry, at, "Azure takes only ranges in sources; put %q in source, in a rule of its own", text)
		} else if ok {
			entries = append(entries, nsg.Entry{Source: source, Field: at, Text: string(text)})
		}
	}
	c.Findings = append(c.Findings, nsg.SetSources(r, entries, c.Product)...)
}

// defaultRules returns the world-open rules that CAPZ's controller adds to the control-plane subnet. It looks only
// for the exact text of the port, in any rule.
func (c *cluster) defaultRules(field string, present []securityRule) []rule.Rule {
	var rules []rule.Rule
	for _, r := range []rule.Rule{
		{Name: "allow_ssh", Priority: 2200, Description: "Allow SSH", Traffic: rule.TCPPort(22)},
		{Name: apiRuleName, Priority: 2201, Description: "Allow K8s API Server", Traffic: rule.TCPPort(c.apiPort)},
	} {
		if r.Name == apiRuleName && c.apiPortUnsure() {
			continue
		}
		r.Spelling.Ports, r.Sources = strconv.Itoa(r.Ports.From), []rule.Source{{Kind: rule.Anyone}}
		r.Origin = rule.Origin{Field: field, Reason: "CAPZ's default", Implied: "the default rule " + r.Name + " that CAPZ adds", Predicted: true}
		if r.Name == apiRuleName && len(c.otherPorts) > 0 {
			r.Origin.Advice = otherPortAdvice
		}
		if !slices.ContainsFunc(present, func(in securityRule) bool { return string(in.DestinationPorts) == r.Spelling.Ports }) {
			rules = append(rules, r)
		}
	}
	return rules
}

// checkTogether reports what Azure would refuse in a group's rules as a whole. It returns the rules to judge
// further, which are none if there are too many.
func (c *cluster) checkTogether(field string, rules []rule.Rule) []rule.Rule {
	type rank struct {
		egress   bool
		priority int
	}
	names, ranks, sources := map[rule.Key]bool{}, map[rank]*rule.Rule{}, 0
	for i := range rules {
		r := &rules[i]
		label := cmp.Or(r.Origin.Implied, "rule "+r.Name)
		if names[r.Key()] {
			c.Report(finding.InvalidEntry, r.Origin.Field, "%s repeats a name; rename one of the two", label)
		} else if other := ranks[rank{r.Egress, r.Priority}]; other != nil {
			c.Report(finding.InvalidEntry, r.Origin.Field, "%s has priority %d, as rule %s does; give one of them another", label, r.Priority, other.Name)
		}
		names[r.Key()], ranks[rank{r.Egress, r.Priority}] = true, r
		sources += len(r.Sources)
	}
	if len(rules) > nsg.MaxRules || sources > nsg.MaxSources {
		c.Report(finding.InvalidEntry, field, "%d rules with %d sources exceed Azure's %d and %d a group; merge some", len(rules), sources, nsg.MaxRules, nsg.MaxSources)
		return nil
	}
	return rules
}
