// Package store reads kOps state stores. It never writes to one: an unknown file makes kops delete cluster refuse.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

const (
	// maxReads bounds the clusters that are read at once.
	maxReads = 32
	// maxGroupReads bounds the InstanceGroups that are read at once, over all clusters.
	maxGroupReads = 128
)

// Store is an open state store. We list only the folders that hold specs: etcd's backups live in the same bucket.
type Store struct {
	bucket bucket.Bucket
	url    string
	// cache is nil unless copies are kept.
	cache *bucket.Cached
	// groupReads holds a token for each InstanceGroup that is being read.
	groupReads chan struct{}
}

// Open opens a store by its URL or path.
func Open(ctx context.Context, url string, options remote.Options) (*Store, error) {
	if err := CheckURL(url); err != nil {
		return nil, err
	}
	s := &Store{url: strings.TrimSuffix(url, "/"), groupReads: make(chan struct{}, maxGroupReads)}
	var err error
	if s.bucket, err = openBucket(ctx, s.url, options); err != nil {
		return nil, fmt.Errorf("opening state store %s: %w", s.url, err)
	}
	return s, nil
}

// KeepCopies makes later reads of a bucket download only the files that have changed.
func (s *Store) KeepCopies() {
	if remote, ok := s.bucket.(bucket.Versioned); ok {
		s.cache = &bucket.Cached{Versioned: remote}
		s.bucket = s.cache
	}
}

// mistyped matches user information in a URL that lacks its "//", and so would be taken for a folder and shown.
var mistyped = regexp.MustCompile(`^(\w+:/)?[^/:\\]+:[^/\\][^\\]*@`)

// CheckURL refuses a store's URL that may hold a secret. One that passes can be shown and recorded.
func CheckURL(url string) error {
	if _, ok := InKubernetes(url); ok && !strings.Contains(url, "?") {
		return nil // The name of a kube context often looks like user@host.
	}
	if mistyped.MatchString(url) {
		return errors.New("the state store (--state or KOPS_STATE_STORE) seems to hold a password; give SCHEME://BUCKET/PREFIX, or a folder")
	}
	if err := remote.CheckLocation(url); err != nil {
		return fmt.Errorf("the state store (--state or KOPS_STATE_STORE): %w", err)
	}
	return nil
}

func openBucket(ctx context.Context, url string, options remote.Options) (bucket.Bucket, error) {
	if path, local := remote.LocalPath(url); local {
		_, err := os.Stat(path)
		return bucket.Folder{Path: path}, err
	}
	open, err := remote.Parse(url, options)
	if err != nil {
		return nil, fmt.Errorf("%w, or k8s", err)
	}
	return open(ctx)
}

// InKubernetes reports whether a store is an API server, and returns the kube context that it names, if any.
func InKubernetes(url string) (kubeContext string, ok bool) {
	kubeContext, ok = strings.CutPrefix(url, "k8s://")
	return strings.TrimSuffix(kubeContext, "/"), ok
}

// Resources lists what a store in an API server holds.
var Resources = kops.Reader.Resources

// Namespace returns where a store in an API server keeps a cluster.
func Namespace(cluster string) string { return strings.ReplaceAll(cluster, ".", "-") }

// Holds reports whether a store may hold a copy of the object.
func Holds(o *document.Object) bool { return kops.ClusterResource.Has(o) }

// DefaultName returns the cluster that the environment names for kOps, or "".
func DefaultName() string { return os.Getenv("KOPS_CLUSTER_NAME") }

// Config returns a cluster's own object, or fs.ErrNotExist.
func (s *Store) Config(ctx context.Context, name string) (*document.Object, error) {
	return s.readObject(ctx, name+"/config", kops.ClusterResource)
}

// Configured returns the store that kOps would use without a flag, or "".
func Configured() (string, error) {
	url, err := configuredURL()
	if err := cmp.Or(err, CheckURL(url)); err != nil {
		return "", err
	}
	return url, nil
}

func configuredURL() (string, error) {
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
	entries, err := s.bucket.List(ctx, "")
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
	if s.cache != nil {
		s.cache.NextRound()
	}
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
	var completed *document.Object
	var errGroups, errCompleted error
	var wg sync.WaitGroup
	wg.Go(func() {
		completed, errCompleted = s.readObject(ctx, name+"/cluster-completed.spec", kops.ClusterResource)
	})
	wg.Go(func() { groups, errGroups = s.readInstanceGroups(ctx, name) })
	cluster, err := s.Config(ctx, name)
	wg.Wait()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w in %s; kops get clusters lists them", errNoCluster, s.url)
	case err != nil || errGroups != nil:
		return nil, cmp.Or(err, errGroups)
	case cluster.Err == nil && cluster.Name() != name:
		return nil, cluster.Errorf("metadata.name", "is %q, but kOps needs it to be the folder's name, %q", cluster.Name(), name)
	}
	// The completed spec shows what kOps last applied, and some specs need the ranges that kOps filled in there.
	if errCompleted != nil && !errors.Is(errCompleted, fs.ErrNotExist) && kops.NeedsCompleted(cluster) {
		return nil, errCompleted
	}
	cluster.Applied = completed
	return append(groups, cluster), cluster.Err
}

func (s *Store) readInstanceGroups(ctx context.Context, name string) ([]*document.Object, error) {
	folder := name + "/instancegroup/"
	files, err := s.bucket.List(ctx, folder)
	if err != nil {
		return nil, fmt.Errorf("listing %s/%s: %w", s.url, folder, err)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return file == "" || strings.HasSuffix(file, "/") })
	groups := make([]*document.Object, len(files))
	var g errgroup.Group
	for i, file := range files {
		s.groupReads <- struct{}{}
		g.Go(func() (err error) {
			defer func() { <-s.groupReads }()
			if groups[i], err = s.readObject(ctx, folder+file, kops.InstanceGroupResource); err == nil {
				// In a store the folder decides whose it is.
				groups[i].Metadata.Labels = map[string]document.Text{kops.ClusterLabel: document.Text(name)}
			}
			return err
		})
	}
	return groups, g.Wait()
}

func (s *Store) readObject(ctx context.Context, key string, kind spec.Resource) (*document.Object, error) {
	location := s.url + "/" + key
	r, err := s.bucket.Open(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", location, err)
	}
	defer r.Close()
	objects, err := document.Parse(r, location, document.Store)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || !kind.Has(objects[0]) {
		return nil, fmt.Errorf("%s: does not hold one kOps %s", location, kind.Kind)
	}
	return objects[0], nil
}
