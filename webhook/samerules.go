package webhook

import (
	"bytes"
	"encoding/json/jsontext"
	"maps"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// harmlessFields are the top-level fields of a spec that bear on no rule, in any kind. All others are taken to, so that
// a field which a reader learns later is no way past deny mode.
var harmlessFields = []string{
	"sshKeyName", "additionalTags", "tags", "kubernetesVersion", "version",
	"imageLookupFormat", "imageLookupOrg", "imageLookupBaseOS",
}

// sameRules reports whether an edit of an object that is over a limit is known to leave the rules as they were.
func sameRules(c, old *spec.Cluster) bool {
	if old == nil {
		return false
	}
	same := func(a, b plan.Claim) bool {
		return a.Target.Name == b.Target.Name && rule.SameRules(a.Desired, b.Desired)
	}
	return len(c.Intent) > 0 && slices.EqualFunc(c.Intent, old.Intent, same) || sameSpec(c, old)
}

// sameSpec is sameRules for an object that could not be read, whose intent may lack rules.
func sameSpec(c, old *spec.Cluster) bool {
	return old != nil && (bytes.Equal(c.Object.Spec, old.Object.Spec) || differHarmlessly(c.Object, old.Object))
}

// differHarmlessly reports whether two specs differ in harmless fields only. It decodes none of their lists.
func differHarmlessly(a, b *document.Object) bool {
	first, errFirst := clusterapi.DecodeSpec[map[string]jsontext.Value](a)
	second, errSecond := clusterapi.DecodeSpec[map[string]jsontext.Value](b)
	if errFirst != nil || errSecond != nil {
		return false
	}
	for _, field := range harmlessFields {
		delete(first, field)
		delete(second, field)
	}
	return maps.EqualFunc(first, second, func(x, y jsontext.Value) bool { return bytes.Equal(x, y) })
}
