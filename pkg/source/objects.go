package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// objects keeps a copy of the objects in an API server up to date.
type objects struct {
	*Selection
	client    dynamic.Interface
	namespace string
	watched   map[schema.GroupVersionResource]*watchedKind
	// changed holds a token if something has happened since the last update.
	changed chan struct{}
}

// watchedKind is the copy of one kind.
type watchedKind struct {
	spec.Resource
	store    cache.Store
	informer cache.Controller
	stop     context.CancelFunc
	// broken holds why the watch is not connected, or nil.
	broken atomic.Pointer[error]
}

// stored is an object as the copy holds it, with no more than its key and what we read.
type stored struct {
	metav1.ObjectMeta
	object *document.Object
}

// retryAfter is how soon a server or a watch that has failed is tried again.
const retryAfter = 5 * time.Second

var errConnecting = errors.New("the watch has not caught up yet")

// followObjects looks at each interval for kinds that have been installed or removed, which also shows that the server
// is there.
func (s *Selection) followObjects(ctx context.Context, interval time.Duration, report func(Update) bool) {
	o := &objects{Selection: s, watched: map[schema.GroupVersionResource]*watchedKind{}, changed: make(chan struct{}, 1)}
	if !s.AllNamespaces {
		o.namespace, _, _ = s.Kube.Loader().Namespace() // KubeConfig has reported a broken one.
	}

	ticks := time.Tick(interval)
	var err error
	var retry <-chan time.Time
	for periodic, retrying := true, false; ; {
		if periodic || retrying {
			err = o.discover(ctx)
		}
		update := o.read()
		update.Err, update.Periodic = err, periodic
		report(update)

		if retry == nil && (err != nil || len(update.Unread) > 0) {
			retry = time.After(retryAfter)
		}
		periodic, retrying = false, false
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			periodic = true
		case <-retry:
			retry, retrying = nil, true
		case <-o.changed:
		}
	}
}

func (o *objects) notify() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// discover starts a watch for each kind that the server has, and ends those of kinds that it no longer has. A watch that
// has failed starts afresh: one that resumed could seem connected while its copy was out of date.
func (o *objects) discover(ctx context.Context) error {
	served, err := o.server.served(ctx)
	if err != nil {
		return err
	}
	if o.client == nil {
		if o.client, err = dynamic.NewForConfig(o.server.Config); err != nil {
			return err
		}
	}

	for resource, kind := range o.watched {
		if _, ok := served[resource]; !ok || kind.failed() {
			kind.stop()
			delete(o.watched, resource)
		}
	}
	var started []*watchedKind
	for resource, r := range served {
		if o.watched[resource] == nil {
			o.watched[resource] = o.start(ctx, resource, r)
			started = append(started, o.watched[resource])
		}
	}

	// A kind that is slow or forbidden is reported as unread, and holds up no other for long.
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cache.WaitForCacheSync(ctx.Done(), func() bool {
		return !slices.ContainsFunc(started, func(kind *watchedKind) bool { return errors.Is(kind.err(), errConnecting) })
	})
	return nil
}

// served returns the kinds that we write and the server has, each in the version that it prefers.
func (s *APIServer) served(ctx context.Context) (map[schema.GroupVersionResource]spec.Resource, error) {
	var groups metav1.APIGroupList
	if err := s.discovery.Get().AbsPath("/apis").Do(ctx).Into(&groups); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Location, err)
	}

	left := slices.DeleteFunc(kinds.Resources(), func(r spec.Resource) bool { return r.CheckOnly != "" })
	served := map[schema.GroupVersionResource]spec.Resource{}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			mayBeHere := func(r spec.Resource) bool {
				return r.Group == group.Name && slices.Contains(r.Versions, version.Version)
			}
			if !slices.ContainsFunc(left, mayBeHere) {
				continue
			}
			var list metav1.APIResourceList
			if err := s.discovery.Get().AbsPath("/apis", version.GroupVersion).Do(ctx).Into(&list); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Location, err)
			}
			for _, found := range list.APIResources {
				if i := slices.IndexFunc(left, func(r spec.Resource) bool { return mayBeHere(r) && r.Plural == found.Name }); i >= 0 {
					served[schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: found.Name}] = left[i]
					left = slices.Delete(left, i, i+1)
				}
			}
		}
	}
	return served, nil
}

func (o *objects) start(ctx context.Context, resource schema.GroupVersionResource, r spec.Resource) *watchedKind {
	kind := &watchedKind{Resource: r}
	kind.broken.Store(&errConnecting)
	note := func(err error) {
		if err == nil {
			kind.broken.CompareAndSwap(&errConnecting, nil)
		} else {
			kind.stop()
			kind.broken.Store(new(fmt.Errorf("watching %s in %s: %w", resource.GroupResource(), o.server.Location, err)))
		}
		o.notify()
	}
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		if r.For == nil && o.Labels != nil { // The parts of a cluster need not have its labels.
			options.LabelSelector = o.Labels.String()
		}
		return options
	}

	client := o.client.Resource(resource).Namespace(o.namespace)
	kind.store, kind.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list, err := client.List(ctx, selected(options))
				if err != nil {
					note(err)
				}
				return list, err
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				events, err := client.Watch(ctx, selected(options))
				note(err)
				return events, err
			},
		}},
		Transform: o.shrink,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { o.notify() },
			UpdateFunc: func(_, _ any) { o.notify() },
			DeleteFunc: func(any) { o.notify() },
		},
	})
	ctx, kind.stop = context.WithCancel(ctx)
	go kind.informer.RunWithContext(ctx)
	return kind
}

// listThenWatch keeps client-go from streaming the list through the watch, so that a watch which has connected is one
// whose list is complete.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (o *objects) shrink(item any) (any, error) {
	content, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil
	}
	object, err := o.server.object(content)
	object.Flags = o.Flags
	key := metav1.ObjectMeta{Name: content.GetName(), Namespace: content.GetNamespace(), ResourceVersion: content.GetResourceVersion()}
	return &stored{key, object}, err
}

func (kind *watchedKind) failed() bool {
	err := kind.err()
	return err != nil && !errors.Is(err, errConnecting)
}

func (kind *watchedKind) err() error {
	if err := kind.broken.Load(); err != nil {
		return *err
	}
	if !kind.informer.HasSynced() {
		return errConnecting
	}
	return nil
}

// read returns the clusters in the copy. One whose parts may be out of date is out of date itself.
func (o *objects) read() Update {
	update := Update{Unread: map[string]error{}}
	var all []*document.Object
	for _, kind := range o.watched {
		affected := kind.For
		if affected == nil {
			affected = []string{kind.Kind}
		}
		if err := kind.err(); err != nil {
			for _, name := range affected {
				update.Unread[name] = err
			}
		}
		for _, item := range kind.store.List() {
			all = append(all, item.(*stored).object)
		}
	}

	slices.SortFunc(all, func(a, b *document.Object) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Kind, b.Kind))
	})
	update.Readings = slices.DeleteFunc(kinds.Read(all), func(r spec.Reading) bool {
		// An object that is being deleted is its installer's to take down.
		return !o.takes(r.Cluster) || r.Cluster.Object.Metadata.DeletionTimestamp != ""
	})
	return update
}
