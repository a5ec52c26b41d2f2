package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/secret"
	"secgroups.dev/kubectl-secgroups/pkg/source/store"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// ErrNoSpecs means that nothing says where the specs are.
var ErrNoSpecs = errors.New("no specs")

// noSpecs is the error for a selection that leads to an API server, when there is no kubeconfig.
func (s *Selection) noSpecs() error {
	if s.Store != "" {
		return fmt.Errorf("%w: the state store is an API server, so set up a kubeconfig, or pass -f FILE", ErrNoSpecs)
	}
	if url, err := store.Configured(); url != "" && err == nil {
		return fmt.Errorf("%w: flags such as -A and -n read an API server, and there is no kubeconfig; "+
			"to read your kOps state store, leave them out and pass --all or a cluster's name", ErrNoSpecs)
	}
	return fmt.Errorf("%w: pass -f FILE, set KOPS_STATE_STORE or --state, or set up a kubeconfig", ErrNoSpecs)
}

// suggestFile adds advice to an error if a file seems to have been given as a cluster's name.
func suggestFile(err error, names ...string) error {
	noSpecs := errors.Is(err, ErrNoSpecs)
	at := slices.IndexFunc(names, func(name string) bool {
		// A folder is often named after its cluster, so it counts only if there is nowhere else to look.
		if info, err := os.Stat(name); err == nil {
			return noSpecs || !info.IsDir()
		}
		return slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) && !secret.InURL(name)
	})
	if at < 0 {
		return err
	}
	if noSpecs {
		err = ErrNoSpecs
	}
	return fmt.Errorf("%w; an argument is a cluster's name, so to read a file, pass -f %s", err, spec.ShellWord(names[at]))
}
