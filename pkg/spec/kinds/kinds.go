// Package kinds is the one list of the installers that we read. The plugin and the webhook both go through it.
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

var readers = []spec.Reader{kops.Reader, capz.Reader, capo.Reader, groupset.Reader}

// Resources lists what to read from an API server, each kind once.
func Resources() []spec.Resource {
	var all []spec.Resource
	for _, reader := range readers {
		for _, r := range reader.Resources {
			i := slices.IndexFunc(all, func(o spec.Resource) bool { return o.Group == r.Group && o.Kind == r.Kind })
			if i < 0 {
				all = append(all, r)
			} else {
				all[i].For = slices.Concat(all[i].For, r.For)
			}
		}
	}
	return all
}

// Read returns the clusters among the objects, in order of name.
func Read(objects []*document.Object) []spec.Reading {
	var readings []spec.Reading
	for _, reader := range readers {
		readings = append(readings, reader.Read(objects)...)
	}
	slices.SortStableFunc(readings, func(a, b spec.Reading) int {
		x, y := a.Cluster, b.Cluster
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Object.Namespace(), y.Object.Namespace()))
	})
	return readings
}

// Misspelt reports the objects that Read would skip although they were surely meant for it.
func Misspelt(objects []*document.Object) error {
	resources := Resources()
	var errs []error
	for _, o := range objects {
		if slices.ContainsFunc(resources, func(r spec.Resource) bool { return r.Has(o) }) {
			continue
		}
		for _, r := range resources {
			_, kindOff := spec.Nearest(o.Kind, []string{r.Kind})
			_, groupOff := spec.Nearest(o.Group(), []string{r.Group})
			if o.Kind == "" && groupOff == 0 || kindOff == 0 && o.APIVersion == "" || kindOff+groupOff <= 2 {
				errs = append(errs, o.Errorf("kind", "unknown kind %q in %q; did you mean %s in %s/%s?",
					o.Kind, o.APIVersion, r.Kind, r.Group, r.Versions[0]))
				break
			}
		}
	}
	return errors.Join(errs...)
}
