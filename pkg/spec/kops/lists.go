package kops

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

type accessList struct {
	list  plan.List
	field string
	// entries holds each source once, in the spec's order.
	entries []entry
	repeats []entry
}

type entry struct {
	source      rule.Source
	field, text string
}

func (l *accessList) name() string { return strings.TrimPrefix(l.field, "spec.") }

// only returns the list with the entries of one family.
func (l accessList) only(family rule.Family) *accessList {
	l.entries = slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return e.source.Family != family })
	return &l
}

// ranges returns the list without its prefix lists.
func (l accessList) ranges() *accessList {
	l.entries = slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return e.source.Kind != rule.Range })
	return &l
}

// unused returns a port that is judged by the list, although the list is not there.
func (l *accessList) unused(traffic rule.Traffic) plan.Port {
	return plan.Port{Traffic: traffic, List: l.list, Field: l.field, Unused: true}
}

var (
	defaultNodePorts = rule.Ports{From: 30000, To: 32767}
	prefixListID     = regexp.MustCompile(`^pl-[0-9a-zA-Z]+$`)
)

func checkSpelling(o *document.Object) error {
	known := []string{"sshAccess", "kubernetesApiAccess", "nodePortAccess"}
	for _, key := range o.Keys("spec") {
		if slices.Contains(known, key) || key == "kubernetesAPIAccess" {
			continue
		}
		// kOps has no other field with "access" in its name.
		if nearest, distance := spec.Nearest(key, known); distance <= 2 || strings.Contains(strings.ToLower(key), "acces") {
			if strings.Contains(strings.ToLower(key), "api") {
				nearest = strings.TrimPrefix(apiField(o), "spec.")
			}
			return o.Errorf(document.Field("spec", key), "unknown field; did you mean %s?", nearest)
		}
	}
	return cmp.Or(spec.CheckTop(o), spec.CheckSpelling(o, "spec.api", "access", "loadBalancer"))
}

// apiField is where kOps reads the API list in the object's version.
func apiField(o *document.Object) string {
	if o.Version() == v1alpha3 {
		return "spec.api.access"
	}
	return "spec.kubernetesApiAccess"
}

func (c *cluster) readLists() error {
	c.ssh = c.readList(plan.SSH, "spec.sshAccess", c.SSHAccess)
	if err := c.readAPIList(); err != nil {
		return err
	}
	c.nodePorts = c.readList(plan.NodePorts, "spec.nodePortAccess", c.NodePortAccess)

	c.nodePortRange = defaultNodePorts
	text := string(c.KubeAPIServer.ServiceNodePortRange)
	if text == "" {
		return nil
	}
	if c.Account.Cloud == cloud.Azure {
		if len(c.nodePorts.entries) > 0 && text != "30000-32767" {
			c.Report(finding.NotEnforced, c.nodePorts.field, "on Azure, kOps opens 30000-32767 to this list, whatever serviceNodePortRange says")
		}
		return nil
	}
	if base, offset, found := strings.Cut(text, "+"); found {
		from, errFrom := strconv.Atoi(base)
		if size, err := strconv.Atoi(offset); err == nil && errFrom == nil {
			text = base + "-" + strconv.Itoa(from+size)
		}
	}
	var err error
	if c.nodePortRange, err = rule.ParsePorts(text); err != nil {
		return c.Object.Errorf("spec.kubeAPIServer.serviceNodePortRange", "%v", err)
	}
	return nil
}

// readAPIList reads all three spellings, of which kOps reads one.
func (c *cluster) readAPIList() error {
	right := apiField(c.Object)
	c.api = accessList{list: plan.API, field: right}
	spellings := map[string][]document.Text{
		"spec.kubernetesApiAccess": c.APIAccessV2, "spec.api.access": c.API.Access, "spec.kubernetesAPIAccess": c.APIAccessTypo,
	}
	read := false
	for _, field := range []string{"spec.kubernetesApiAccess", "spec.api.access", "spec.kubernetesAPIAccess"} {
		if spellings[field] == nil {
			continue
		}
		l := c.readList(plan.API, field, spellings[field])
		if read && !maps.Equal(l.sources(), c.api.sources()) {
			return c.Object.Errorf(field, "disagrees with %s; keep only %s", c.api.field, right)
		}
		if !read || field == right {
			c.api, read = l, true
		}
		if field != right && spellings[right] != nil {
			c.Report(finding.IgnoredField, field, "kOps ignores this field; remove it and keep %s", right)
		} else if field != right {
			c.Report(finding.IgnoredField, field, "kOps ignores this field, so its next update will close the API; rename it to %s", right)
		}
	}
	return nil
}

func (l *accessList) sources() map[rule.Source]bool {
	sources := make(map[rule.Source]bool, len(l.entries))
	for _, e := range l.entries {
		sources[e.source] = true
	}
	return sources
}

func (c *cluster) readList(list plan.List, field string, texts []document.Text) accessList {
	l := accessList{list: list, field: field, entries: make([]entry, 0, len(texts))}
	seen := make(map[rule.Source]bool, len(texts))
	for i, text := range texts {
		e := entry{field: document.Index(field, i), text: string(text)}
		var ok bool
		if e.source, ok = c.readEntry(e.field, e.text); !ok {
			continue
		}
		if seen[e.source] {
			l.repeats = append(l.repeats, e)
		} else {
			l.entries = append(l.entries, e)
		}
		seen[e.source] = true
	}
	return l
}

func (c *cluster) readEntry(field, text string) (source rule.Source, ok bool) {
	trimmed := strings.TrimSpace(text)
	switch {
	case !strings.HasPrefix(trimmed, "pl-") || !prefixListID.MatchString(trimmed):
		source, ok = c.Range(field, document.Text(text))
	case c.Account.Cloud == cloud.AWS:
		source, ok = rule.Source{Kind: rule.PrefixList, ID: trimmed}, true
	default:
		c.Report(finding.InvalidEntry, field, "%q is a prefix list, which only AWS has; list its ranges instead", text)
	}
	switch {
	case !ok:
	case text != trimmed || source.Kind == rule.Range && !strings.Contains(text, "/"):
		c.Report(finding.IgnoredField, field, "kOps refuses %q; write %s", text, source)
	case source.Family == rule.IPv6 && text != source.String() && c.Account.Cloud != cloud.Azure:
		c.Report(finding.IgnoredField, field, "kOps compares text, and the cloud stores %q as %s; write it that way", text, source)
	}
	return source, ok
}
