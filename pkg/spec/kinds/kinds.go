// Package kinds is the one list of the installers that we read. The plugin and the webhook both go through it.
package kinds

import (
	"cmp"
	"slices"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capa"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capo"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capz"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

var readers = []spec.Reader{kops.Reader, capz.Reader, capo.Reader, capa.Reader, groupset.Reader}

// Resources lists what to read from an API server.
func Resources() []spec.Resource {
	return slices.DeleteFunc(slices.Clone(known()), func(r spec.Resource) bool { return r.Template })
}

// known lists every kind that we read, once.
var known = sync.OnceValue(func() []spec.Resource {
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
})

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
