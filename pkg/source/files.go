// Package source yields objects from files and from an API server; package store does so from kOps state stores.
// A source that cannot be read whole is an error, never a shorter list.
package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// Files is files, folders and "-" for standard input. It may be read more than once.
type Files struct {
	Paths []string
	// Recursive reads folders with their subfolders.
	Recursive bool
	Stdin     io.Reader

	// streams holds what came from standard input and from pipes, which give it only once.
	streams map[string][]byte
}

func (f *Files) String() string {
	if slices.Equal(f.Paths, []string{"-"}) {
		return document.Stdin
	}
	return strings.Join(f.Paths, ", ")
}

// Read returns the clusters in the files, and reports every file that is broken.
func (f *Files) Read() ([]spec.Reading, error) {
	var objects []*document.Object
	var errs []error
	seen := map[string]bool{}
	for _, path := range f.Paths {
		files, err := expand(path, f.Recursive)
		errs = append(errs, err)
		for _, file := range files {
			if seen[filepath.Clean(file)] {
				continue
			}
			seen[filepath.Clean(file)] = true
			found, err := f.readFile(file)
			objects = append(objects, found...)
			errs = append(errs, err)
		}
	}
	if err := cmp.Or(errors.Join(errs...), kinds.Misspelt(objects)); err != nil {
		return nil, err
	}
	return kinds.Read(objects), nil
}

func (f *Files) readFile(path string) ([]*document.Object, error) {
	location := path
	if path == "-" {
		location = document.Stdin
	}
	if data, ok := f.streams[path]; ok {
		return document.Parse(bytes.NewReader(data), location, document.File)
	}
	if path == "-" {
		return f.readStream(f.Stdin, path, location)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return document.Parse(file, location, document.File)
	}
	return f.readStream(file, path, location)
}

func (f *Files) readStream(r io.Reader, path, location string) ([]*document.Object, error) {
	var data bytes.Buffer
	objects, err := document.Parse(io.TeeReader(r, &data), location, document.File)
	if f.streams == nil {
		f.streams = map[string][]byte{}
	}
	f.streams[path] = data.Bytes()
	return objects, err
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
