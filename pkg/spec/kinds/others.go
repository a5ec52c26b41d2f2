package kinds

import (
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// maxSlips is how many letters of a kind and its group may be wrong in an object that was surely meant for us.
const maxSlips = 2

// OfAClass says why neither a ClusterClass nor a Cluster that uses one can be judged.
const OfAClass = "a ClusterClass's patches and variables may change who gets in; only the objects that Cluster API makes from them are judged"

func resourceOf(o *document.Object) (spec.Resource, bool) {
	i := slices.IndexFunc(known(), func(r spec.Resource) bool { return r.Has(o) })
	if i < 0 {
		return spec.Resource{}, false
	}
	return known()[i], true
}

// IsKnown reports whether an object is of a kind that we read.
func IsKnown(o *document.Object) bool {
	_, ok := resourceOf(o)
	return ok
}

// IsPart reports whether an object is one that we read only beside its cluster.
func IsPart(o *document.Object) bool {
	r, ok := resourceOf(o)
	return ok && r.For != nil
}

// CheckOnly says why an object is judged only offline. It returns "" for any other object.
func CheckOnly(o *document.Object) string {
	r, _ := resourceOf(o)
	return r.CheckOnly
}

// Unreadable says why we cannot judge an object that is a cluster. It returns "" for any other object.
func Unreadable(o *document.Object) string {
	r, ok := resourceOf(o)
	switch {
	case ok && slices.Contains(r.Outdated, o.Version()):
		return fmt.Sprintf("secgroups reads %s, and not %s", strings.Join(r.Versions, " and "), o.Version())
	case !ok && clusterapi.IsProviderCluster(o) && Misspelt(o) == nil:
		return "secgroups does not read this kind"
	case clusterapi.FromClass(o), clusterapi.PatchesClusters(o):
		return OfAClass
	}
	return ""
}

// Misspelt reports an object that Read would skip although it was surely meant for it.
func Misspelt(o *document.Object) error {
	if _, ok := resourceOf(o); ok {
		return nil
	}
	for _, r := range known() {
		kindOff, groupOff := slips(o.Kind, r.Kind), slips(o.Group(), r.Group)
		if kindOff == 0 && o.APIVersion == "" && len(o.Spec) > 0 {
			return o.Errorf("apiVersion", "missing; did you mean %s in %s/%s?", r.Kind, r.Group, r.Versions[0])
		}
		if kindOff > 0 && clusterapi.IsProviderCluster(o) && hasShortProvider(r.Kind) {
			continue
		}
		if o.Kind == "" && groupOff == 0 || kindOff+groupOff <= maxSlips {
			return o.Errorf("kind", "unknown kind %q in %q; did you mean %s in %s/%s?", o.Kind, o.APIVersion, r.Kind, r.Group, r.Versions[0])
		}
	}
	return nil
}

// hasShortProvider reports whether a kind starts with so short an abbreviation that a few slips in it spell another
// provider's kind.
func hasShortProvider(kind string) bool {
	provider, _, _ := strings.Cut(kind, "Cluster")
	return provider != "" && len(provider) <= maxSlips+1
}

func slips(typed, right string) int {
	if max(len(typed)-len(right), len(right)-len(typed)) > 2*maxSlips { // Separators do not count.
		return maxSlips + 1
	}
	_, distance := spec.Nearest(typed, []string{right})
	return distance
}
