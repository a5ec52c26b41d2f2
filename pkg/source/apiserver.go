package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// APIServer reads and annotates objects in a Kubernetes API server.
type APIServer struct {
	client rest.Interface
	// Location names the server, without any credentials in its URL.
	Location string
}

// NewAPIServer returns a source for the server that a client configuration names.
func NewAPIServer(config *rest.Config) (*APIServer, error) {
	config = rest.CopyConfig(config)
	// The webhook's answer to our own annotation would only repeat our warnings.
	config.QPS, config.WarningHandler, config.Timeout = -1, rest.NoWarnings{}, cmp.Or(config.Timeout, time.Minute)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	address := client.RESTClient().Get().URL()
	return &APIServer{client.RESTClient(), "API server " + (&url.URL{Scheme: address.Scheme, Host: address.Host}).String()}, nil
}

// List returns the objects of the resources that the server has, in a namespace or, with "", in all.
//
// A kind of cluster that the user may not list is an error, unless every one of the names was found without it.
func (s *APIServer) List(ctx context.Context, resources []kinds.Resource, namespace string, names []string) ([]*document.Object, error) {
	var served metav1.APIGroupList
	if err := s.get(ctx, s.client.Get().AbsPath("/apis"), &served); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Location, err)
	}
	lists, errs := make([][]*document.Object, len(resources)), make([]error, len(resources))
	var g errgroup.Group
	for i, resource := range resources {
		g.Go(func() error {
			lists[i], errs[i] = s.listServed(ctx, served, resource, namespace)
			return nil
		})
	}
	_ = g.Wait() // errors are kept by resource

	var clusters []*document.Object
	for i, resource := range resources {
		if resource.For == nil {
			clusters = append(clusters, lists[i]...)
		}
	}
	allFound := len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(clusters, func(o *document.Object) bool { return o.Name() == name })
	})
	for i, resource := range resources {
		needed := slices.ContainsFunc(clusters, func(o *document.Object) bool { return slices.Contains(resource.For, o.Kind) })
		if apierrors.IsForbidden(errs[i]) && !needed && (allFound || resource.For != nil) {
			errs[i] = nil
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return slices.Concat(lists...), nil
}

// listServed tries the versions that we read, in the server's order of preference. Kinds in one group may differ.
func (s *APIServer) listServed(ctx context.Context, served metav1.APIGroupList, r kinds.Resource, namespace string) ([]*document.Object, error) {
	for _, group := range served.Groups {
		for _, version := range group.Versions {
			if group.Name != r.Group || !slices.Contains(r.Versions, version.Version) {
				continue
			}
			objects, err := s.list(ctx, version.GroupVersion, r.Plural, namespace)
			if err == nil {
				return objects, nil
			} else if !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("listing %s.%s in %s: %w", r.Plural, r.Group, s.Location, err)
			}
		}
	}
	return nil, nil
}

func (s *APIServer) list(ctx context.Context, apiVersion, plural, namespace string) ([]*document.Object, error) {
	var objects []*document.Object
	for next := ""; ; {
		var page struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []jsontext.Value `json:"items"`
		}
		request := s.client.Get().AbsPath("/apis", apiVersion).NamespaceIfScoped(namespace, namespace != "").Resource(plural)
		if err := s.get(ctx, request.Param("limit", "500").Param("continue", next), &page); err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			objects = append(objects, document.FromJSON(item, s.Location))
		}
		if next = page.Metadata.Continue; next == "" {
			return objects, nil
		}
	}
}

func (s *APIServer) get(ctx context.Context, request *rest.Request, into any) error {
	result := request.SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // its error is the one above
	return json.Unmarshal(body, into)
}

// Annotate sets one annotation of an object that List returned.
func (s *APIServer) Annotate(ctx context.Context, o *document.Object, key, value string) error {
	i := slices.IndexFunc(kinds.Resources, func(r kinds.Resource) bool { return r.Group == o.Group() && r.Kind == o.Kind })
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {key: value}}})
	if err != nil {
		return err
	}
	return s.client.Patch(types.MergePatchType).AbsPath("/apis", o.APIVersion).Namespace(o.Namespace()).Resource(kinds.Resources[i].Plural).
		Name(o.Name()).Param("fieldManager", "kubectl-secgroups").Body(patch).Do(ctx).Error()
}
