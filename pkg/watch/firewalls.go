package watch

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/watch/v1alpha1"
)

var (
	firewallResource = schema.GroupVersionResource{Group: "secgroups.dev", Version: "v1alpha1", Resource: "firewalls"}
	firewallType     = metav1.TypeMeta{APIVersion: firewallResource.GroupVersion().String(), Kind: "Firewall"}
	eventResource    = corev1.SchemeGroupVersion.WithResource("events")
)

const (
	// renewAfter is how old the time of the last check may grow while nothing else changes.
	renewAfter = 5 * time.Minute
	// maxWaiting bounds what is kept for one Firewall while the API server is down. The newest stays.
	maxWaiting = 100
	writers    = 4
)

// Firewalls writes Firewall objects and their Events in the background, so that no pass waits for the API server.
// A nil Firewalls writes nothing.
type Firewalls struct {
	client dynamic.Interface
	// home is the namespace for clusters that are not objects.
	home string
	log  *slog.Logger

	queue workqueue.TypedRateLimitingInterface[types.NamespacedName]
	mu    sync.Mutex
	all   map[types.NamespacedName]*firewall
}

// firewall is one object, and what is waiting to be written to it.
type firewall struct {
	owners []metav1.OwnerReference
	edits  []func(*v1alpha1.Status)
	events []corev1.Event
	gone   bool
	// stored is the object as it was last read or written, or nil. It is replaced, never changed.
	stored *v1alpha1.Firewall
}

// NewFirewalls returns a writer. Clusters from files or a store get their Firewall in the home namespace.
func NewFirewalls(client dynamic.Interface, home string, log *slog.Logger) *Firewalls {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](100*time.Millisecond, 30*time.Second)
	return &Firewalls{
		client: client,
		home:   home,
		log:    log,
		queue:  workqueue.NewTypedRateLimitingQueue(retries),
		all:    map[types.NamespacedName]*firewall{},
	}
}

// start starts the writers, and returns a function that waits until they have written what is queued.
func (f *Firewalls) start(ctx context.Context, interval time.Duration) (finish func()) {
	if f == nil {
		return func() {}
	}
	go wait.UntilWithContext(ctx, f.noticeOthersWrites, interval)
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for f.writeNext(ctx) {
			}
		})
	}
	return func() {
		f.queue.ShutDown()
		wg.Wait()
	}
}

// noticeOthersWrites forgets the copy of each Firewall that someone else has changed or deleted, so that the cluster's
// next verdict is written in full.
func (f *Firewalls) noticeOthersWrites(ctx context.Context) {
	namespaces := map[string]bool{}
	namespace := ""
	f.mu.Lock()
	for name := range f.all {
		namespaces[name.Namespace], namespace = true, name.Namespace
	}
	f.mu.Unlock()
	if len(namespaces) == 0 {
		return
	}
	if len(namespaces) > 1 {
		namespace = metav1.NamespaceAll
	}

	list, err := f.client.Resource(firewallResource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return // The next write reports what is wrong.
	}
	versions := map[types.NamespacedName]string{}
	for _, item := range list.Items {
		versions[types.NamespacedName{Namespace: item.GetNamespace(), Name: item.GetName()}] = item.GetResourceVersion()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for name, fw := range f.all {
		if fw.stored != nil && fw.stored.ResourceVersion != versions[name] {
			fw.stored = nil
		}
	}
}

// change queues a cluster's Firewall, after a change to what is waiting for it.
func (f *Firewalls) change(c *cluster, change func(*firewall)) {
	if f == nil {
		return
	}
	name := types.NamespacedName{Namespace: f.home, Name: c.shownAs}
	var owners []metav1.OwnerReference
	if o := c.reading.Cluster.Object; o.Place == document.APIServer {
		name.Namespace = o.Namespace()
		owners = []metav1.OwnerReference{{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name(), UID: types.UID(c.uid), Controller: new(true)}}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.all[name] = cmp.Or(f.all[name], &firewall{})
	fw := f.all[name]
	fw.owners, fw.gone = owners, false
	change(fw)
	fw.edits = fw.edits[max(0, len(fw.edits)-maxWaiting):]
	fw.events = fw.events[max(0, len(fw.events)-maxWaiting):]
	if f.queue.NumRequeues(name) == 0 { // Otherwise it is waiting for its next try.
		f.queue.Add(name)
	}
}

func (f *Firewalls) edit(c *cluster, edit func(*v1alpha1.Status)) {
	f.change(c, func(fw *firewall) { fw.edits = append(fw.edits, edit) })
}

func (f *Firewalls) event(c *cluster, kind, reason, message string) {
	now := metav1.Now()
	e := corev1.Event{Type: kind, Reason: reason, Message: shorten(message), FirstTimestamp: now, LastTimestamp: now, Count: 1}
	f.change(c, func(fw *firewall) { fw.events = append(fw.events, e) })
}

func (f *Firewalls) drop(c *cluster) {
	f.change(c, func(fw *firewall) { fw.gone, fw.edits, fw.events = true, nil, nil })
}

func (f *Firewalls) writeNext(ctx context.Context) bool {
	name, stopped := f.queue.Get()
	if stopped {
		return false
	}
	defer f.queue.Done(name)

	f.mu.Lock()
	fw := cmp.Or(f.all[name], &firewall{gone: true})
	work := *fw
	fw.edits, fw.events = nil, nil
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := f.write(ctx, name, &work)

	f.mu.Lock()
	defer f.mu.Unlock()
	fw.stored = work.stored
	if err != nil {
		if f.queue.NumRequeues(name) == 1 { // One failure may be only a conflict.
			f.log.Warn("writing a Firewall, which needs the CRD and rights of manifests/overlays/watch",
				"name", name.String(), "error", err.Error())
		}
		fw.edits, fw.events, fw.stored = append(work.edits, fw.edits...), append(work.events, fw.events...), nil
		f.queue.AddRateLimited(name)
		return true
	}

	f.queue.Forget(name)
	switch {
	case fw.gone && work.gone:
		delete(f.all, name)
	case fw.gone || len(fw.edits)+len(fw.events) > 0:
		f.queue.Add(name)
	}
	return true
}
