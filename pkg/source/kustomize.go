package source

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// patch is an entry in one of a kustomization's lists of patches.
type patch struct {
	Path   string `yaml:"path"`
	Inline string `yaml:"patch"`
	Target struct {
		Kind string `yaml:"kind"`
	} `yaml:"target"`
}

// kustomization notes the files that are used as patches, and whether any patch changes a cluster. A patch looks like a
// cluster, but has only the fields that it changes, and syncing it would empty the other lists.
func (w *walk) kustomization(path string) {
	var lists struct {
		Patches        []yaml.Node `yaml:"patches"`
		StrategicMerge []yaml.Node `yaml:"patchesStrategicMerge"`
		JSON           []yaml.Node `yaml:"patchesJson6902"`
	}
	text, _ := os.ReadFile(path)     // If it cannot be read, that is reported with the other files.
	_ = yaml.Unmarshal(text, &lists) // One that kustomize would refuse patches nothing.

	changesCluster := false
	for _, node := range slices.Concat(lists.Patches, lists.StrategicMerge, lists.JSON) {
		var p patch
		_ = node.Decode(&p) // The oldest form is just the path, or the patch itself.
		w.patches = append(w.patches, filepath.Join(filepath.Dir(path), cmp.Or(p.Path, node.Value)))
		targeted := slices.ContainsFunc(kinds.Resources(), func(r spec.Resource) bool { return r.Kind == p.Target.Kind })
		changesCluster = changesCluster || targeted || kinds.GlanceAt([]byte(cmp.Or(p.Inline, node.Value))).Resources != nil
	}
	if changesCluster {
		w.notChecked = append(w.notChecked, NotChecked{Location: path, Reason: "its patches may change a cluster; pass what kustomize builds"})
	}
}
