package spec

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Our annotations.
const (
	annotationPrefix = "secgroups.dev/"

	AllowLockout  = annotationPrefix + "allow-lockout"
	AllowWorld    = annotationPrefix + "allow-world"
	Cloud         = annotationPrefix + "cloud"
	IgnoreRules   = annotationPrefix + "ignore-rules"
	LastApplied   = annotationPrefix + "last-applied"
	ReportOnly    = annotationPrefix + "report-only"
	RequireAccess = annotationPrefix + "require-access"
)

var annotations = []string{AllowLockout, AllowWorld, Cloud, IgnoreRules, LastApplied, ReportOnly, RequireAccess}

// Settings is what a cluster's annotations say.
type Settings struct {
	AllowLockout, AllowWorld Allowance
	Cloud                    string
	IgnoreRules              []string
	ReportOnly               bool
	RequireAccess            []netip.Prefix
	LastApplied              Applied
}

// Allowance holds the lists and ports that an annotation names.
type Allowance struct {
	Lists []plan.List
	Ports []rule.Traffic
	// BuiltIn stands for the installer's own rules, which no field narrows. Their port would also cover a list on it.
	BuiltIn bool
}

// BuiltIn is the word for Allowance.BuiltIn.
const BuiltIn = "built-in"

// Covers reports whether the allowance names the list, or all of the traffic.
func (a Allowance) Covers(list plan.List, traffic rule.Traffic) bool {
	return slices.Contains(a.Lists, list) || slices.ContainsFunc(a.Ports, func(t rule.Traffic) bool { return t.Covers(traffic) })
}

// listNames holds every spelling of a list, in lower case.
var listNames = map[string]plan.List{
	"sshaccess": plan.SSH, "ssh": plan.SSH,
	"kubernetesapiaccess": plan.API, "api.access": plan.API, "allowedcidrs": plan.API, "api": plan.API,
	"nodeportaccess": plan.NodePorts,
}

// ListNamed returns the list that a word names in any of its spellings, or "".
func ListNamed(word string) plan.List {
	return listNames[strings.TrimPrefix(strings.ToLower(word), "spec.")]
}

// AnnotationField returns the path of an annotation.
func AnnotationField(key string) string { return document.Field("metadata.annotations", key) }

func readSettings(c Draft) Settings {
	var s Settings
	for _, key := range slices.Sorted(maps.Keys(c.Object.Metadata.Annotations)) {
		value, _ := c.Object.Annotation(key)
		switch key {
		case AllowLockout:
			s.AllowLockout = readAllowance(c, key, value)
		case AllowWorld:
			s.AllowWorld = readAllowance(c, key, value)
		case Cloud:
			s.Cloud = strings.TrimSpace(value)
		case IgnoreRules:
			s.IgnoreRules = words(value)
		case ReportOnly:
			s.ReportOnly = !strings.EqualFold(strings.TrimSpace(value), "false")
		case RequireAccess:
			for _, word := range words(value) {
				if source, ok := c.Range(AnnotationField(key), document.Text(word)); ok {
					s.RequireAccess = append(s.RequireAccess, source.Prefix)
				}
			}
		case LastApplied:
			var err error
			if s.LastApplied, err = DecodeApplied(value); err != nil {
				c.Report(finding.IgnoredField, AnnotationField(key), "%v; the next sync rewrites it", err)
			}
		default:
			// A misspelt report-only or require-access would silently turn a guard off.
			if strings.HasPrefix(strings.ToLower(key), "secgroups") {
				nearest, _ := Nearest(key, annotations)
				c.Report(finding.InvalidEntry, AnnotationField(key), "unknown annotation; did you mean %s?", nearest)
			}
		}
	}
	return s
}

func words(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func readAllowance(c Draft, key, value string) Allowance {
	var a Allowance
	for _, word := range words(value) {
		if word == BuiltIn {
			a.BuiltIn = true
			continue
		}
		if list := ListNamed(word); list != "" {
			a.Lists = append(a.Lists, list)
			continue
		}
		protocolText, portText, found := strings.Cut(word, "/")
		if !found {
			protocolText, portText = "any", word
		}
		protocol, errProtocol := rule.ParseProtocol(protocolText)
		ports, errPorts := rule.ParsePorts(portText)
		if errProtocol != nil || errPorts != nil {
			c.Report(finding.InvalidEntry, AnnotationField(key),
				"%s names no list or port; write sshAccess, kubernetesApiAccess, nodePortAccess or a port like 6443", strconv.Quote(word))
			continue
		}
		a.Ports = append(a.Ports, rule.Traffic{Protocol: protocol, Ports: ports})
	}
	return a
}
