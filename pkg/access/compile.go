package access

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access/v1alpha1"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

var (
	rangeName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,62}$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	accountID     = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	// A pattern with any other character, such as a comma or a slash, would silently match no cluster.
	globLetters = regexp.MustCompile(`^[A-Za-z0-9_.*?\[\]^-]+$`)
)

// compiler turns the text of a spec into real types, and collects every fault on the way.
type compiler struct {
	object *document.Object
	ranges map[string]rule.Set
	// unions holds the addresses of each "within" so far, since many rules repeat one.
	unions map[string]rule.Set
	errs   []error
}

func compile(o *document.Object, spec *v1alpha1.Spec) (*Policy, error) {
	c := compiler{object: o, ranges: map[string]rule.Set{}, unions: map[string]rule.Set{}}
	if len(spec.Ranges)+len(spec.Banned)+len(spec.Rules) == 0 {
		c.fail("spec", "is empty; give it ranges, banned or rules")
	}

	p := &Policy{index: newIndex()}
	p.ranges = c.namedRanges(spec.Ranges)
	p.banned = c.addresses("spec.banned", spec.Banned)
	for i, r := range spec.Rules {
		field := document.Index("spec.rules", i)
		c.checkGlobs(field+".clusters", r.Clusters)
		p.index.add(i, r.Clusters)
		p.rules = append(p.rules, c.clause(field, r))
	}

	if len(c.errs) > 0 {
		return nil, errors.Join(c.errs...)
	}
	return p, nil
}

func (c *compiler) fail(field, format string, args ...any) {
	c.errs = append(c.errs, c.object.Errorf(field, format, args...))
}

func (c *compiler) namedRanges(ranges map[string][]string) []namedRange {
	var named []namedRange
	size := map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		field := document.Field("spec.ranges", name)
		if !rangeName.MatchString(name) {
			c.fail(field, "a name starts with a letter, and has up to 63 letters, digits, dots, hyphens or underscores")
		}
		addresses := c.addresses(field, ranges[name])
		c.ranges[name] = addresses
		size[name] = addresses.Share(rule.IPv4) + addresses.Share(rule.IPv6)
		named = append(named, namedRange{name, addresses})
	}
	slices.SortStableFunc(named, func(a, b namedRange) int { return cmp.Compare(size[a.name], size[b.name]) })
	return named
}

func (c *compiler) addresses(field string, texts []string) rule.Set {
	sets := make([]rule.Set, len(texts))
	for i, text := range texts {
		sets[i] = c.oneRange(document.Index(field, i), text)
	}
	return rule.Union(sets...)
}

func (c *compiler) oneRange(field, text string) rule.Set {
	prefix, err := rule.ParseRange(text)
	if err != nil {
		c.fail(field, "%v", err)
		return rule.Set{}
	}
	return rule.SetOf(prefix)
}

func (c *compiler) checkGlobs(field string, globs []string) {
	if globs != nil && len(globs) == 0 {
		c.fail(field, "is empty; name some clusters, or remove the key to match them all")
	}
	for i, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil || !globLetters.MatchString(glob) {
			c.fail(document.Index(field, i), "%.60q is not a pattern; write one cluster's name, with *, ? or [a-z] "+
				"as wildcards", glob)
		}
	}
}

func (c *compiler) clause(field string, r v1alpha1.Rule) clause {
	made := clause{
		place:      fmt.Sprintf("%s:%d", c.object.Location, c.object.Line(field)),
		namespaces: r.Namespaces,
	}
	c.checkNamespaces(field+".namespaces", r.Namespaces)

	if r.Account != nil {
		made.account = *r.Account
		if !accountID.MatchString(made.account) {
			c.fail(field+".account", "%.60q is not the ID of an account, a project or a subscription", made.account)
		}
	}

	given := map[Service]*v1alpha1.Bound{SSH: r.SSHAccess, API: r.KubernetesAPIAccess, NodePorts: r.NodePortAccess}
	for _, service := range Services {
		if bound := given[service]; bound != nil {
			addresses := c.within(field+"."+string(service), bound.Within)
			made.bounds = append(made.bounds, Bound{service: service, Addresses: addresses, Names: bound.Within, Place: made.place})
		}
	}

	if r.Grants != nil {
		made.maxGrant = c.duration(field+".grants.max", r.Grants.Max)
		made.grantBits = map[rule.Family]int{
			rule.IPv4: c.bits(field+".grants.widestIPv4", r.Grants.WidestIPv4, 32),
			rule.IPv6: c.bits(field+".grants.widestIPv6", r.Grants.WidestIPv6, 128),
		}
	}
	return made
}

func (c *compiler) checkNamespaces(field string, namespaces []string) {
	if namespaces != nil && len(namespaces) == 0 {
		c.fail(field, "is empty; name some namespaces, or remove the key")
	}
	for i, namespace := range namespaces {
		if !namespaceName.MatchString(namespace) {
			c.fail(document.Index(field, i), "%.60q is not a namespace; write each name in full", namespace)
		}
	}
}

func (c *compiler) within(field string, entries []string) rule.Set {
	if entries == nil {
		c.fail(field, "has no \"within\"; list the ranges that are allowed, or write \"within: []\" for none")
	}

	key := fmt.Sprintf("%q", entries)
	if addresses, known := c.unions[key]; known {
		return addresses
	}

	sets := make([]rule.Set, len(entries))
	for i, entry := range entries {
		named, defined := c.ranges[entry]
		switch {
		case defined:
			sets[i] = named
		case rangeName.MatchString(entry):
			c.fail(document.Index(field+".within", i), "%q is not defined; add it to spec.ranges, which has: %.200s",
				entry, cmp.Or(strings.Join(slices.Sorted(maps.Keys(c.ranges)), ", "), "nothing"))
		default:
			sets[i] = c.oneRange(document.Index(field+".within", i), entry)
		}
	}
	c.unions[key] = rule.Union(sets...)
	return c.unions[key]
}

func (c *compiler) duration(field string, text *document.Text) time.Duration {
	if text == nil {
		return 0
	}
	d, err := time.ParseDuration(string(*text))
	if err != nil || d <= 0 {
		c.fail(field, "%.60q is not a time above zero; write it like 4h or 90m", *text)
	}
	return d
}

func (c *compiler) bits(field string, bits *int, most int) int {
	if bits == nil {
		return 0
	}
	if *bits < 1 || *bits > most {
		c.fail(field, "%d is not a prefix length; use a number from 1 to %d", *bits, most)
	}
	return *bits
}
