package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

var (
	specExtensions = []string{".yaml", ".yml", ".json"}
	// templateExtensions are those of files that a folder's specs may be made from.
	templateExtensions = []string{".tmpl", ".tpl", ".gotmpl", ".template", ".j2", ".jinja", ".jinja2", ".tftpl", ".erb"}
)

// list returns each file once, and the places that it does not look into.
func (f *Files) list() (files []*file, notChecked []NotChecked, err error) {
	w := walk{recursive: f.Recursive, byPath: map[string]*file{}}
	var errs []error
	for _, path := range f.Paths {
		info, err := os.Stat(path)
		switch {
		case path == "-" || err == nil && !info.IsDir():
			w.add(path).named = true
		case err != nil && strings.Contains(path, "://"): // It is not shown, since it may hold a secret.
			errs = append(errs, errors.New("specs are not read from URLs; download the file, or pipe it to -f -"))
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", path, errors.Unwrap(err)))
		default:
			errs = append(errs, w.folder(path))
		}
	}
	for _, path := range w.patches {
		if file := w.byPath[path]; file != nil {
			file.unread = "it is a kustomize patch; pass what kustomize builds"
		}
	}
	for _, file := range w.files {
		if file.named {
			file.unread = ""
		}
	}
	return w.files, w.notChecked, errors.Join(errs...)
}

type walk struct {
	recursive  bool
	files      []*file
	byPath     map[string]*file
	patches    []string
	notChecked []NotChecked
}

func (w *walk) add(path string) *file {
	key := filepath.Clean(path)
	if w.byPath[key] == nil {
		w.byPath[key] = &file{path: path}
		w.files = append(w.files, w.byPath[key])
	}
	return w.byPath[key]
}

// folder adds a folder's files. Hidden entries are skipped: among them are .git, editors' lock files, and the second
// copy of everything in a mounted ConfigMap.
func (w *walk) folder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("reading folder %s: %w", dir, err)
	}
	hasFolders := false
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		mode := entry.Type()
		isLink := mode&fs.ModeSymlink != 0
		if isLink {
			info, err := os.Stat(path)
			if err != nil {
				w.notChecked = append(w.notChecked, NotChecked{Location: path, Reason: "the link leads nowhere"})
				continue
			}
			mode = info.Mode()
		}
		switch {
		case mode.IsRegular():
			w.file(path)
		case !mode.IsDir():
		case !w.recursive:
			hasFolders = true
		case isLink:
			w.notChecked = append(w.notChecked, NotChecked{Location: path, Reason: "links to folders are not followed; pass it with -f"})
		default:
			if err := w.folder(path); err != nil { // It may hold a cluster, and must stop no other.
				w.add(path).err = err
			}
		}
	}
	if hasFolders {
		w.notChecked = append(w.notChecked, NotChecked{Location: dir, Reason: "its subfolders are read only with -R"})
	}
	return nil
}

func (w *walk) file(path string) {
	extension := strings.ToLower(filepath.Ext(path))
	switch {
	case slices.Contains(templateExtensions, extension):
		w.add(path).unread = document.TemplateAdvice
	case slices.Contains(specExtensions, extension):
		w.add(path)
		if strings.HasPrefix(filepath.Base(path), "kustomization.") {
			w.kustomization(path)
		}
	}
}
