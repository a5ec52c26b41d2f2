package kinds

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// Glance is what the text of a file shows without being parsed. It spares us parsing the thousands of other files in a
// repository, and tells whether one that cannot be parsed matters.
type Glance struct {
	// Related means that some object in the file may be in one of the installers' API groups.
	Related bool
	// Resources holds the kinds that we read, of which the file may have one.
	Resources []spec.Resource
	// Topology means that the file may have a Cluster that uses a ClusterClass.
	Topology bool
}

// CheckOnly says why the file's clusters are judged only offline, if that goes for all that it may hold.
func (g Glance) CheckOnly() string {
	reason := ""
	for _, r := range g.Resources {
		switch {
		case r.CheckOnly != "":
			reason = r.CheckOnly
		case r.For == nil:
			return ""
		}
	}
	return reason
}

// GlanceAt looks at the values of apiVersion and kind in each document of a text.
func GlanceAt(text []byte) Glance {
	var g Glance
	text = append([]byte("\n"), text...) // Now every key at the top of a document follows a line break.
	for document := range bytes.SplitSeq(text, []byte("\n---")) {
		versions, kinds := typesIn(document)
		g.Related = g.Related || slices.ContainsFunc(versions, func(version string) bool {
			return strings.Contains(version, clusterapi.Group+"/")
		})
		for _, r := range known() {
			inGroup := slices.ContainsFunc(versions, func(version string) bool { return mayBeIn(version, r) })
			anyGroup := versions == nil || slices.Contains(versions, "")
			if !inGroup && !anyGroup {
				continue
			}
			g.Related = g.Related || inGroup
			named := slices.ContainsFunc(kinds, func(kind string) bool {
				return kind == r.Kind || inGroup && (kind == "" || slips(strings.TrimSuffix(kind, "List"), r.Kind) <= maxSlips)
			})
			if named || inGroup && kinds == nil {
				g.Related = true
				g.Topology = g.Topology || r.Group == clusterapi.Group && inGroup && valuesOf(document, "topology") != nil
				if mayBeNeeded(r, document) {
					g.Resources = append(g.Resources, r)
				}
			}
		}
	}
	return g
}

// typesIn returns the API versions and kinds in a document. If its own start a line, and it is no list, the others are
// only references, and are left out.
func typesIn(document []byte) (versions, kinds []string) {
	kinds = valuesOf(document, "\nkind")
	mayBeList := func(kind string) bool { return kind == "" || strings.HasSuffix(kind, "List") }
	if kinds == nil || slices.ContainsFunc(kinds, mayBeList) {
		return valuesOf(document, "apiVersion"), valuesOf(document, "kind")
	}
	return valuesOf(document, "\napiVersion"), kinds
}

// mayBeNeeded rules out Cluster API's own Cluster if it refers to no kind that we read.
func mayBeNeeded(r spec.Resource, document []byte) bool {
	return r.Group != clusterapi.Group || slices.ContainsFunc(valuesOf(document, "kind"), func(kind string) bool {
		return kind == "" || slices.Contains(r.For, kind)
	})
}

func mayBeIn(apiVersion string, r spec.Resource) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return group != "" && group == r.FormerGroup || slips(group, r.Group) <= maxSlips
}

// valuesOf returns the words that follow a key in YAML or JSON. A value that is no plain word, such as an alias or a
// placeholder, is "".
func valuesOf(text []byte, key string) []string {
	var values []string
	for {
		_, rest, found := bytes.Cut(text, []byte(key))
		if !found {
			return values
		}
		text = rest
		rest, isKey := bytes.CutPrefix(bytes.TrimLeft(rest, `"' `), []byte(":"))
		if !isKey {
			continue
		}
		rest = bytes.TrimLeft(rest, "\"' \t\r\n\u00a0")
		end := bytes.IndexFunc(rest, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("./-_", r)
		})
		if end < 0 {
			end = len(rest)
		}
		values = append(values, string(rest[:end]))
	}
}
