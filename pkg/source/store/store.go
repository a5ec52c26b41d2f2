// Package store reads kOps state stores. It never writes to one: an unknown file makes kops delete cluster refuse.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

// maxReads bounds the clusters that are read at once.
const maxReads = 32

// bucket is what we need of a place that holds files.
type bucket interface {
	// open returns fs.ErrNotExist for a key that is not there.
	open(ctx context.Context, key string) (io.ReadCloser, error)
	// list returns the names directly under a prefix. Folders end in a slash. It does not descend: etcd's backups
	// live in the same bucket.
	list(ctx context.Context, prefix string) ([]string, error)
}

// Store is an open state store.
type Store struct {
	bucket bucket
	// prefix is empty or ends in a slash.
	prefix, url string
}

// Configured returns the store that kOps would use without a flag, or "".
func Configured() (string, error) {
	if url := os.Getenv("KOPS_STATE_STORE"); url != "" {
		return url, nil
	}
	home, _ := os.UserHomeDir() // with no home there is no file
	for _, path := range []string{filepath.Join(home, ".kops.yaml"), filepath.Join(home, ".kops", "config")} {
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var settings map[string]yaml.Node
		if err := cmp.Or(err, yaml.Unmarshal(data, &settings)); err != nil {
			return "", fmt.Errorf("reading %s: %w", path, err)
		}
		for key, value := range settings {
			if strings.EqualFold(key, "kops_state_store") {
				return value.Value, nil
			}
		}
		break
	}
	return "", nil
}

// Names returns the folders at the top of the store, some of which may hold no cluster.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	entries, err := s.bucket.list(ctx, s.prefix)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", s.url, err)
	}
	var names []string
	for _, entry := range entries {
		if name, isFolder := strings.CutSuffix(entry, "/"); isFolder && name != "" && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, nil
}

// Read returns the objects of the named clusters, or of all. A cluster that cannot be read whole comes back as one
// Cluster object with its Err set, so that it stops no other.
func (s *Store) Read(ctx context.Context, names []string) ([]*document.Object, error) {
	all := names == nil
	if all {
		var err error
		if names, err = s.Names(ctx); err != nil {
			return nil, err
		}
	}
	found := make([][]*document.Object, len(names))
	var g errgroup.Group
	g.SetLimit(maxReads)
	for i, name := range names {
		g.Go(func() error {
			var err error
			found[i], err = s.readCluster(ctx, name)
			if errors.Is(err, errNoCluster) && all {
				return nil
			} else if err != nil {
				found[i] = []*document.Object{{APIVersion: kops.Group + "/v1alpha2", Kind: "Cluster", Err: err, Place: document.Store,
					Location: s.url + "/" + name + "/config", Metadata: document.Metadata{Name: document.Text(name)}}}
			}
			return nil
		})
	}
	_ = g.Wait() // errors are kept by cluster
	return slices.Concat(found...), ctx.Err()
}

var errNoCluster = errors.New("no such cluster")

func (s *Store) readCluster(ctx context.Context, name string) ([]*document.Object, error) {
	if !fs.ValidPath(name) || strings.ContainsAny(name, `/\`) {
		return nil, fmt.Errorf("%q is not a cluster name", name)
	}
	var groups []*document.Object
	var errGroups error
	var wg sync.WaitGroup
	wg.Go(func() { groups, errGroups = s.readInstanceGroups(ctx, name) })
	cluster, err := s.readObject(ctx, name+"/config", "Cluster")
	wg.Wait()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w in %s; kops get clusters lists them", errNoCluster, s.url)
	case err != nil || errGroups != nil:
		return nil, cmp.Or(err, errGroups)
	case cluster.Err == nil && cluster.Name() != name:
		return nil, cluster.Errorf("metadata.name", "is %q, but kOps needs it to be the folder's name, %q", cluster.Name(), name)
	}
	if kops.NeedsCompleted(cluster) {
		if cluster.Completed, err = s.readObject(ctx, name+"/cluster-completed.spec", "Cluster"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return append(groups, cluster), cluster.Err
}

func (s *Store) readInstanceGroups(ctx context.Context, name string) ([]*document.Object, error) {
	folder := name + "/instancegroup/"
	files, err := s.bucket.list(ctx, s.prefix+folder)
	if err != nil {
		return nil, fmt.Errorf("listing %s/%s: %w", s.url, folder, err)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return file == "" || strings.HasSuffix(file, "/") })
	groups := make([]*document.Object, len(files))
	var g errgroup.Group
	g.SetLimit(4)
	for i, file := range files {
		g.Go(func() (err error) {
			if groups[i], err = s.readObject(ctx, folder+file, "InstanceGroup"); err == nil {
				// In a store the folder decides whose it is.
				groups[i].Metadata.Labels = map[string]document.Text{kops.ClusterLabel: document.Text(name)}
			}
			return err
		})
	}
	return groups, g.Wait()
}

func (s *Store) readObject(ctx context.Context, key, kind string) (*document.Object, error) {
	location := s.url + "/" + key
	r, err := s.bucket.open(ctx, s.prefix+key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", location, err)
	}
	defer r.Close()
	objects, err := document.Parse(r, location, document.Store)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || !kops.Is(objects[0], kind) {
		return nil, fmt.Errorf("%s: does not hold one kOps %s", location, kind)
	}
	return objects[0], nil
}
