// Package source yields objects from files and from an API server; package store does so from kOps state stores.
// A source that cannot be read whole is an error, never a shorter list.
package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// Files reads files, folders and "-", and reports every one that is broken.
func Files(paths []string, recursive bool, stdin io.Reader) ([]*document.Object, error) {
	var objects []*document.Object
	var errs []error
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := expand(path, recursive)
		errs = append(errs, err)
		for _, file := range files {
			if !seen[filepath.Clean(file)] {
				seen[filepath.Clean(file)] = true
				found, err := readFile(file, stdin)
				objects, errs = append(objects, found...), append(errs, err)
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return objects, nil
}

func readFile(path string, stdin io.Reader) ([]*document.Object, error) {
	if path == "-" {
		return document.Parse(stdin, document.Stdin, document.File)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return document.Parse(f, path, document.File)
}

// expand lists a folder's YAML and JSON files. Hidden entries are skipped: among them are .git, editors' lock files,
// and the second copy of everything in a mounted ConfigMap.
func expand(path string, recursive bool) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // opening it reports the error
	}
	var files []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (hidden || !recursive):
			return fs.SkipDir
		case !entry.IsDir() && !hidden && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading folder %s: %w", path, err)
	}
	return files, nil
}
