package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/source/store"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// Selection says where specs are kept, and which of them are meant. It implements engine.Source.
type Selection struct {
	// Files is used if it has paths, or else the state store if there is one, or else the API server.
	Files   *Files
	Store   string
	Buckets remote.Options
	Kube    *Kube

	// Names is nil to take every cluster.
	Names         []string
	Labels        labels.Selector
	AllNamespaces bool

	// Flags holds the words that lead to the store or the API server, for the commands that messages suggest.
	Flags []string
	// Skipped is what the last Load left out.
	Skipped Skipped

	// These are kept from the first read, so that a second does not log in again.
	store  *store.Store
	server *APIServer
	// broken holds, by location, the errors of the files that the last Load could not read.
	broken map[string]error
	// polled means that the specs will be read again and again.
	polled bool
}

// Load returns the selected clusters. It is an error if there are none, unless some were left out
// because they are only checked offline.
func (s *Selection) Load(ctx context.Context) ([]spec.Reading, error) {
	s.Skipped = Skipped{}
	all, where, err := s.readAll(ctx)
	s.broken = brokenByLocation(all)
	if err != nil {
		return nil, suggestFile(err, s.Names...)
	}
	all = slices.DeleteFunc(all, func(r spec.Reading) bool { return r.Cluster.Template })
	if len(all) > 0 && all[0].Cluster.Object.Kind == "" { // Broken files come last, so there is nothing else.
		return nil, BrokenFiles(all)
	}
	selected := slices.DeleteFunc(slices.Clone(all), func(r spec.Reading) bool { return !s.takes(r.Cluster) })
	selected, checkOnly := s.setAside(selected)
	for _, name := range s.Names {
		if !slices.ContainsFunc(selected, func(r spec.Reading) bool { return r.Cluster.Named(name) }) {
			return nil, errors.Join(suggestFile(s.notFound(name, where, checkOnly), name), BrokenFiles(all))
		}
	}
	for i, r := range selected {
		// A state store gives a name that it lacks as a cluster that cannot be read.
		if r.Err != nil && r.Cluster.Object.Place == document.Store {
			selected[i].Err = suggestFile(r.Err, r.Cluster.Name)
		}
	}
	switch {
	case len(selected) > 0 || len(checkOnly) > 0:
		return selected, nil
	case len(all) > 0:
		return nil, fmt.Errorf("no cluster in %s has the labels %s", where, s.Labels)
	}
	return nil, NoCluster(where, s.Skipped)
}

// setAside takes out the clusters that are only checked offline, and names them as not checked.
func (s *Selection) setAside(readings []spec.Reading) (rest []spec.Reading, checkOnly []*spec.Cluster) {
	for _, r := range readings {
		if kinds.CheckOnly(r.Cluster.Object) == "" {
			rest = append(rest, r)
			continue
		}
		checkOnly = append(checkOnly, r.Cluster)
		s.Skipped.NotChecked = append(s.Skipped.NotChecked, notChecked(r.Cluster))
	}
	return rest, checkOnly
}

func notChecked(c *spec.Cluster) NotChecked {
	o := c.Object
	return NotChecked{Kind: o.Kind, Name: c.Ref().FullName(), Location: o.Location, Reason: kinds.CheckOnly(o)}
}

func (s *Selection) takes(c *spec.Cluster) bool {
	if c.Object.Kind == "" { // It is a broken file, which Files has found to matter.
		return true
	}
	if s.Names != nil && !slices.ContainsFunc(s.Names, c.Named) {
		return false
	}
	// One that could not be read may be among those meant.
	return c.Object.Err != nil || s.Labels == nil || s.Labels.Matches(labels.Set(document.Strings(c.Object.Metadata.Labels)))
}

// NoCluster is the error for a place that holds no cluster.
func NoCluster(where string, skipped Skipped) error {
	var names []string
	for _, r := range kinds.Resources() {
		if r.For == nil {
			names = append(names, r.Kind+"."+r.Group)
		}
	}
	errs := []error{fmt.Errorf("no cluster in %s; looked for %s, as YAML or JSON", where, strings.Join(names, ", "))}
	for _, n := range skipped.NotChecked {
		errs = append(errs, fmt.Errorf("not checked: %s", n))
	}
	return errors.Join(errs...)
}

func (s *Selection) notFound(name, where string, checkOnly []*spec.Cluster) error {
	for _, c := range checkOnly {
		if c.Named(name) {
			return fmt.Errorf("not checked: %s", notChecked(c))
		}
	}
	for _, n := range s.Skipped.NotChecked {
		if n.Name == name {
			return fmt.Errorf("not checked: %s", n)
		}
	}
	return fmt.Errorf("no cluster named %q in %s", name, where)
}

// BrokenFiles returns the errors of the files that could not be read at all.
func BrokenFiles(readings []spec.Reading) error {
	var errs []error
	for _, r := range readings {
		if r.Cluster.Object.Kind == "" {
			errs = append(errs, r.Err)
		}
	}
	return errors.Join(errs...)
}

// Available returns the names that could be selected.
func (s *Selection) Available(ctx context.Context) ([]string, error) {
	if _, inKubernetes := store.InKubernetes(s.Store); s.Store != "" && !inKubernetes {
		if err := s.openStore(ctx); err != nil {
			return nil, err
		}
		return s.store.Names(ctx)
	}
	all, _, err := s.readAll(ctx)
	all, _ = s.setAside(all)
	names := make([]string, len(all))
	for i, r := range all {
		names[i] = r.Cluster.Name
	}
	return names, err
}

// readAll returns the clusters that may be meant, and names the place for messages.
func (s *Selection) readAll(ctx context.Context) (readings []spec.Reading, where string, err error) {
	if s.Files.Paths != nil {
		s.Files.forCloud = true
		found, err := s.Files.Read(s.Names)
		s.Skipped = found.Skipped
		for _, r := range found.Readings {
			if o := r.Cluster.Object; o.Flags != nil {
				o.Flags = slices.Concat(o.Flags, s.Flags)
			}
		}
		return found.Readings, s.Files.String(), err
	}
	var objects []*document.Object
	if s.Store != "" {
		where = s.Store
		objects, err = s.readStore(ctx)
	} else {
		objects, where, err = s.readNamespace(ctx)
	}
	for _, o := range objects {
		o.Flags = s.Flags
	}
	return kinds.Read(objects), where, err
}

func (s *Selection) openStore(ctx context.Context) (err error) {
	if s.store == nil {
		s.store, err = store.Open(ctx, s.Store, s.Buckets)
		if err == nil && s.polled {
			s.store.KeepCopies()
		}
	}
	return err
}

func (s *Selection) readStore(ctx context.Context) ([]*document.Object, error) {
	kubeContext, inKubernetes := store.InKubernetes(s.Store)
	if !inKubernetes {
		if err := s.openStore(ctx); err != nil {
			return nil, err
		}
		return s.store.Read(ctx, s.Names)
	}

	s.Kube.CurrentContext = cmp.Or(kubeContext, s.Kube.CurrentContext)
	if err := s.connect(); err != nil {
		return nil, err
	}
	if s.Names == nil {
		return s.server.List(ctx, store.Resources, "", nil)
	}
	var objects []*document.Object
	seen := map[string]bool{}
	for _, name := range s.Names {
		if seen[store.Namespace(name)] {
			continue
		}
		seen[store.Namespace(name)] = true
		found, err := s.server.List(ctx, store.Resources, store.Namespace(name), nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func (s *Selection) readNamespace(ctx context.Context) (objects []*document.Object, where string, err error) {
	if err := s.connect(); err != nil {
		return nil, "", err
	}
	namespace := ""
	where = "any namespace"
	if !s.AllNamespaces {
		namespace, _, _ = s.Kube.Loader().Namespace() // connect has reported a broken kubeconfig.
		where = fmt.Sprintf("namespace %q", namespace)
	}
	objects, err = s.server.List(ctx, kinds.Resources(), namespace, s.Names)
	return objects, where + " of " + s.server.Location, err
}

func (s *Selection) connect() error {
	if s.server != nil {
		return nil
	}
	config, err := s.Kube.Loader().ClientConfig()
	// With no kubeconfig, client-go falls back to a port on localhost that nothing has served for years.
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == "http://localhost:8080" && s.Kube.ClusterInfo.Server == "" {
		return s.noSpecs()
	}
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	s.server, err = NewAPIServer(config)
	return err
}

// MarkApplied notes on an object in an API server what is now live, so that the webhook knows what is stale. Nothing is
// ever written to a file or a state store.
func (s *Selection) MarkApplied(ctx context.Context, c *spec.Cluster) error {
	if c.Object.Place != document.APIServer || c.IsApplied() {
		return nil
	}
	value, err := c.Applied(time.Now())
	if err != nil {
		return err
	}
	return s.server.Annotate(ctx, c.Object, spec.LastApplied, value)
}
