package source

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// FieldManager is the name under which we write fields. Flux removes those of a manager that starts with "kubectl".
const FieldManager = "secgroups"

// APIServer reads and annotates objects in a Kubernetes API server.
type APIServer struct {
	discovery rest.Interface
	client    dynamic.Interface
	// Config is the configuration that the server was reached with.
	Config *rest.Config
	// Location names the server, without any credentials in its URL.
	Location string
}

// NewAPIServer returns a source for the server that a client configuration names.
func NewAPIServer(config *rest.Config) (*APIServer, error) {
	untimed := rest.CopyConfig(config)
	untimed.QPS = -1
	// The webhook's answer to our own annotation would only repeat our warnings.
	untimed.WarningHandler = rest.NoWarnings{}
	config = rest.CopyConfig(untimed)
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	groups, errGroups := discovery.NewDiscoveryClientForConfig(config)
	client, errClient := dynamic.NewForConfig(config)
	if err := cmp.Or(errGroups, errClient); err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	address := groups.RESTClient().Get().URL()
	location := "API server " + (&url.URL{Scheme: address.Scheme, Host: address.Host}).String()
	return &APIServer{groups.RESTClient(), client, untimed, location}, nil
}

// List returns the objects of the resources that the server has, in a namespace or, with "", in all.
//
// A kind of cluster that the user may not list is an error, unless every one of the names was found without it.
// A kind that is only checked offline is never needed, so failing to list it is no error.
func (s *APIServer) List(ctx context.Context, resources []spec.Resource, namespace string, names []string) ([]*document.Object, error) {
	var served metav1.APIGroupList
	if err := s.discovery.Get().AbsPath("/apis").Do(ctx).Into(&served); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Location, err)
	}
	lists := make([][]*document.Object, len(resources))
	errs := make([]error, len(resources))
	var g errgroup.Group
	for i, resource := range resources {
		g.Go(func() error {
			lists[i], errs[i] = s.listServed(ctx, served, resource, namespace)
			return nil
		})
	}
	_ = g.Wait() // Errors are kept by resource.

	var clusters []*document.Object
	for i, resource := range resources {
		if resource.CheckOnly != "" {
			errs[i] = nil
		} else if resource.For == nil {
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
func (s *APIServer) listServed(ctx context.Context, served metav1.APIGroupList, r spec.Resource, namespace string) ([]*document.Object, error) {
	for _, group := range served.Groups {
		for _, version := range group.Versions {
			if group.Name != r.Group || !slices.Contains(r.Versions, version.Version) {
				continue
			}
			objects, err := s.list(ctx, s.resource(r, version.Version, namespace))
			if err == nil {
				return objects, nil
			}
			if !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("listing %s.%s in %s: %w", r.Plural, r.Group, s.Location, err)
			}
		}
	}
	return nil, nil
}

func (s *APIServer) resource(r spec.Resource, version, namespace string) dynamic.ResourceInterface {
	return s.client.Resource(schema.GroupVersionResource{Group: r.Group, Version: version, Resource: r.Plural}).Namespace(namespace)
}

func (s *APIServer) list(ctx context.Context, resource dynamic.ResourceInterface) ([]*document.Object, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return resource.List(ctx, options)
	})
	var objects []*document.Object
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		o, err := s.object(item.(*unstructured.Unstructured))
		objects = append(objects, o)
		return err
	})
	return objects, err
}

func (s *APIServer) object(content *unstructured.Unstructured) (*document.Object, error) {
	content.SetManagedFields(nil)
	data, err := json.Marshal(content.Object)
	return document.FromJSON(data, s.Location), err
}

// Annotate sets one annotation of an object that List returned.
func (s *APIServer) Annotate(ctx context.Context, o *document.Object, key, value string) error {
	resources := kinds.Resources()
	i := slices.IndexFunc(resources, func(r spec.Resource) bool { return r.Has(o) })
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {key: value}}})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: FieldManager}
	_, err = s.resource(resources[i], o.Version(), o.Namespace()).Patch(ctx, o.Name(), types.MergePatchType, patch, options)
	return err
}
