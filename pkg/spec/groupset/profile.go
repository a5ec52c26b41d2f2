package groupset

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset/v1alpha1"
)

// Tectonic is the name of the one profile.
const Tectonic = "tectonic"

//go:embed tectonic.yaml
var tectonicText string

// Profile returns a profile as the text of an ordinary set.
func Profile(name string) (string, error) {
	if name != Tectonic {
		return "", fmt.Errorf("%q is not a profile; there is %s", name, Tectonic)
	}
	return tectonicText, nil
}

var tectonic = sync.OnceValues(func() (s v1alpha1.Spec, err error) {
	objects, err := document.Parse(strings.NewReader(tectonicText), "profile "+Tectonic, document.File)
	if err == nil {
		err = objects[0].DecodeSpec(&s)
	}
	return s, err
})
