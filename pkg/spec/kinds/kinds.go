// Package kinds is the one list of the objects that we read. The plugin and the webhook both go through it.
package kinds

import (
	"cmp"
	"errors"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capo"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capz"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

// Resource is a kind as an API server serves it.
type Resource struct {
	Group, Kind, Plural string
	// Versions are those that we read.
	Versions []string
	// For names the kinds that need this one beside them. It is empty for a kind that is a cluster itself.
	For []string
}

// Resources lists what to read from an API server.
var Resources = []Resource{
	{Group: kops.Group, Kind: "Cluster", Plural: "clusters", Versions: []string{"v1alpha2", "v1alpha3"}},
	{Group: kops.Group, Kind: "InstanceGroup", Plural: "instancegroups", Versions: []string{"v1alpha2", "v1alpha3"}, For: []string{"Cluster"}},
	{Group: capz.Group, Kind: capz.Kind, Plural: "azureclusters", Versions: []string{"v1beta1"}},
	{Group: capo.Group, Kind: capo.Kind, Plural: "openstackclusters", Versions: []string{"v1beta1", "v1beta2"}},
	{Group: spec.ClusterAPIGroup, Kind: "Cluster", Plural: "clusters", Versions: []string{"v1beta1", "v1beta2"}, For: []string{capz.Kind, capo.Kind}},
	{Group: groupset.Group, Kind: groupset.Kind, Plural: "securitygroupsets", Versions: []string{groupset.Version}},
}

// Read returns the clusters among the objects, in order of name. One that cannot be used has its Err set.
func Read(objects []*document.Object) []*spec.Cluster {
	owners := spec.FindOwners(objects)
	clusters := slices.Concat(kops.Read(objects), capz.Read(objects, owners), capo.Read(objects, owners), groupset.Read(objects))
	for _, c := range clusters {
		if c.Err == nil {
			c.Err = c.CheckSize()
		}
	}
	slices.SortStableFunc(clusters, func(a, b *spec.Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Object.Namespace(), b.Object.Namespace()))
	})
	return clusters
}

// Misspelt reports the objects that Read would skip although they were surely meant for it.
func Misspelt(objects []*document.Object) error {
	var errs []error
	for _, o := range objects {
		known := slices.ContainsFunc(Resources, func(r Resource) bool { return r.Group == o.Group() && r.Kind == o.Kind })
		if known || kops.Is(o, "Cluster") || kops.Is(o, "InstanceGroup") {
			continue
		}
		for _, r := range Resources {
			_, kindOff := spec.Nearest(o.Kind, []string{r.Kind})
			_, groupOff := spec.Nearest(o.Group(), []string{r.Group})
			if o.Kind == "" && groupOff == 0 || kindOff == 0 && o.APIVersion == "" || kindOff+groupOff <= 2 {
				errs = append(errs, o.Errorf("kind", "unknown kind %q in %q; did you mean %s in %s/%s?", o.Kind, o.APIVersion, r.Kind, r.Group, r.Versions[0]))
				break
			}
		}
	}
	return errors.Join(errs...)
}
