// Package source yields specs from files and from an API server; package store does so from kOps state stores.
// What cannot be read is an error, never a shorter list, and no cluster is skipped in silence.
package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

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

	// forCloud means that the clusters which are only checked offline will be left out, so their files may be broken.
	forCloud bool
	// streams holds what came from standard input and from pipes, which give it only once.
	streams map[string][]byte
	mu      sync.Mutex
}

// Found is what some files hold.
type Found struct {
	// Readings holds the clusters, and then an error with no name for each broken file that may hold one.
	Readings []spec.Reading
	Skipped  Skipped
	// Parts counts the objects that belong to some cluster, whether or not that is among the files.
	Parts int
}

// Skipped is what was left out.
type Skipped struct {
	// Files counts those that hold no cluster.
	Files      int
	NotChecked []NotChecked
}

// NotChecked is a cluster, or a place that may hold one, that we do not read.
type NotChecked struct {
	Kind     string
	Name     string
	Location string
	Reason   string
}

func (n NotChecked) String() string {
	if n.Kind == "" {
		return n.Location + ": " + n.Reason
	}
	return fmt.Sprintf("%s: %s: %s", n.Location, strings.TrimSpace(n.Kind+" "+n.Name), n.Reason)
}

func (f *Files) String() string {
	if slices.Equal(f.Paths, []string{"-"}) {
		return document.Stdin
	}
	return strings.Join(f.Paths, ", ")
}

// file is one file of the input.
type file struct {
	path string
	// named means that the user gave its path, and so takes it for YAML or JSON.
	named bool
	// unread says why a file is only glanced at, if it is.
	unread string

	glance  kinds.Glance
	objects []*document.Object
	// text is kept with an error, to tell whose file it may be.
	text []byte
	err  error
}

func (f *file) location() string {
	if f.path == "-" {
		return document.Stdin
	}
	return f.path
}

// Read reads the files. With names, it leaves out the broken files that cannot be those clusters'. Its own error is for
// a path that does not exist.
func (f *Files) Read(names []string) (Found, error) {
	files, notChecked, err := f.list()
	if err != nil {
		return Found{}, err
	}
	var g errgroup.Group
	for some := range slices.Chunk(files, len(files)/runtime.GOMAXPROCS(0)+1) {
		g.Go(func() error {
			for _, file := range some {
				f.read(file)
			}
			return nil
		})
	}
	_ = g.Wait() // Errors are kept by file.

	found := Found{Skipped: Skipped{NotChecked: notChecked}}
	var objects []*document.Object
	var broken []*file
	for _, file := range files {
		if file.err == nil {
			objects = append(objects, found.sort(file)...)
		} else if reason := file.glance.CheckOnly(); f.forCloud && !file.named && reason != "" {
			left := NotChecked{Location: file.location(), Reason: reason}
			found.Skipped.NotChecked = append(found.Skipped.NotChecked, left)
		} else {
			broken = append(broken, file)
		}
	}
	found.Readings = kinds.Read(objects)
	f.noteFlags(found.Readings)
	found.addBroken(broken, names)
	return found, nil
}

// read parses a file unless a glance shows that it cannot be a spec. Failing to parse it matters only if it may be one.
func (f *Files) read(file *file) {
	if file.err != nil {
		return
	}
	text, err := f.text(file.path)
	if err != nil {
		file.err = err
		return
	}
	file.glance = kinds.GlanceAt(text)
	if file.unread != "" || !file.named && !file.glance.Related {
		return
	}
	file.objects, err = document.ParseText(text, file.location(), document.File)
	for _, o := range file.objects {
		err = errors.Join(err, kinds.Misspelt(o))
		if o.Err != nil && (o.APIVersion == "" || o.Kind == "") && file.glance.Resources != nil { // Its type may be a placeholder.
			err = o.Err
		}
	}
	if err != nil && (file.named || file.objects != nil || file.glance.Resources != nil) {
		file.text, file.err = text, err
	}
}

func (f *Files) text(path string) ([]byte, error) {
	f.mu.Lock()
	text, kept := f.streams[path]
	f.mu.Unlock()
	if kept {
		return text, nil
	}
	if path == "-" {
		return f.keep(path, f.Stdin)
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
		return document.ReadText(opened)
	}
	return f.keep(path, opened)
}

func (f *Files) keep(path string, stream io.Reader) ([]byte, error) {
	text, err := document.ReadText(stream)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streams == nil {
		f.streams = map[string][]byte{}
	}
	f.streams[path] = text
	return text, err
}

// sort returns the objects of a file that are to be read, and counts or names the rest.
func (found *Found) sort(file *file) []*document.Object {
	skipped := &found.Skipped
	named := len(skipped.NotChecked)
	if file.unread != "" && slices.ContainsFunc(file.glance.Resources, func(r spec.Resource) bool { return r.For == nil }) {
		skipped.NotChecked = append(skipped.NotChecked, NotChecked{Location: file.location(), Reason: file.unread})
	} else if file.glance.Topology && file.objects == nil {
		skipped.NotChecked = append(skipped.NotChecked, NotChecked{Location: file.location(), Reason: kinds.OfAClass})
	}
	var objects []*document.Object
	for _, o := range file.objects {
		if reason := kinds.Unreadable(o); reason != "" {
			skipped.NotChecked = append(skipped.NotChecked, NotChecked{o.Kind, o.Name(), file.location(), reason})
			if reason != kinds.OfAClass { // A Cluster still tells the objects that it owns their name and the API's port.
				continue
			}
		}
		if kinds.IsPart(o) {
			found.Parts++
		}
		if kinds.IsKnown(o) {
			objects = append(objects, o)
		}
	}
	if objects == nil && len(skipped.NotChecked) == named {
		skipped.Files++
	}
	return objects
}

// noteFlags notes how to read each cluster again. All the paths are needed, since its parts may be in any of them.
func (f *Files) noteFlags(readings []spec.Reading) {
	if slices.Contains(f.Paths, "-") {
		return
	}
	var flags []string
	for _, path := range f.Paths {
		flags = append(flags, "-f", path)
	}
	if f.Recursive {
		flags = append(flags, "-R")
	}
	for _, r := range readings {
		r.Cluster.Object.Flags = flags
		r.Cluster.Object.Alone = len(readings) == 1
	}
}

// addBroken adds the errors of files. A cluster that may have a part in one is not whole, and fails too.
func (found *Found) addBroken(broken []*file, names []string) {
	clusters := found.Readings
	missing := slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(clusters, func(r spec.Reading) bool { return r.Cluster.Named(name) })
	})
	var errs []spec.Reading
	for _, file := range broken {
		for _, i := range file.owners(clusters) {
			clusters[i].Err = cmp.Or(clusters[i].Err, fmt.Errorf("a file that may be part of it is broken: %w", file.err))
		}
		if names == nil || missing || file.named || slices.ContainsFunc(names, file.mentions) {
			o := &document.Object{Location: file.location(), Err: file.err}
			errs = append(errs, spec.Reading{Cluster: &spec.Cluster{Object: o}, Err: file.err})
		}
	}
	found.Readings = append(clusters, errs...)
}

func (f *file) mentions(name string) bool { return name != "" && bytes.Contains(f.text, []byte(name)) }

// owners returns the places of the clusters that a broken file may hold a part of: those that it names, or else those
// in its folder. A file that holds a cluster itself is taken to hold that cluster's parts.
func (f *file) owners(clusters []spec.Reading) []int {
	if slices.ContainsFunc(f.glance.Resources, func(r spec.Resource) bool { return r.For == nil }) {
		return nil
	}
	var named, beside []int
	for i, r := range clusters {
		o := r.Cluster.Object
		switch {
		case !slices.ContainsFunc(f.glance.Resources, func(part spec.Resource) bool { return slices.Contains(part.For, o.Kind) }):
		case f.mentions(o.Name()):
			named = append(named, i)
		case filepath.Dir(o.Location) == filepath.Dir(f.path) || f.named:
			beside = append(beside, i)
		}
	}
	if named != nil {
		return named
	}
	return beside
}
