package watch

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/watch/v1alpha1"
)

// This file holds the calls to the API server for one Firewall. firewalls.go decides when they are made.

// write takes out of the work what it has written.
func (f *Firewalls) write(ctx context.Context, name types.NamespacedName, work *firewall) error {
	client := f.client.Resource(firewallResource).Namespace(name.Namespace)
	if work.gone {
		return ignoreNotFound(work.leave(ctx, client, name))
	}

	if err := work.ensure(ctx, client, name); err != nil {
		return err
	}
	if err := work.writeStatus(ctx, client); err != nil {
		return err
	}
	for len(work.events) > 0 {
		if err := f.writeEvent(ctx, work.stored, work.events[0]); err != nil {
			return err
		}
		work.events = work.events[1:]
	}
	return nil
}

// leave deletes a Firewall that has no owner. Any other goes with its owner, which may only have lost its label or
// moved to another watcher.
func (fw *firewall) leave(ctx context.Context, client dynamic.ResourceInterface, name types.NamespacedName) error {
	defer func() { fw.stored, fw.edits = nil, nil }()
	if fw.owners == nil {
		return client.Delete(ctx, name.Name, metav1.DeleteOptions{})
	}
	if err := fw.keep(client.Get(ctx, name.Name, metav1.GetOptions{})); err != nil {
		return err
	}
	fw.edits = append(fw.edits, showNotWatched)
	return fw.writeStatus(ctx, client)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// ensure reads the object, and creates it or gives it its owner if that is needed.
func (fw *firewall) ensure(ctx context.Context, client dynamic.ResourceInterface, name types.NamespacedName) error {
	if fw.stored == nil {
		if err := ignoreNotFound(fw.keep(client.Get(ctx, name.Name, metav1.GetOptions{}))); err != nil {
			return err
		}
	}
	if fw.stored != nil && equality.Semantic.DeepEqual(fw.stored.OwnerReferences, fw.owners) {
		return nil
	}

	wanted := &v1alpha1.Firewall{TypeMeta: firewallType}
	wanted.Name, wanted.OwnerReferences = name.Name, fw.owners
	content, err := unstructuredOf(wanted)
	if err != nil {
		return err
	}
	return fw.keep(client.Apply(ctx, name.Name, content, metav1.ApplyOptions{FieldManager: source.FieldManager, Force: true}))
}

func (fw *firewall) keep(content *unstructured.Unstructured, err error) error {
	if err != nil {
		return err
	}
	content.SetManagedFields(nil)
	fw.stored = &v1alpha1.Firewall{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, fw.stored)
}

func unstructuredOf[T any](object *T) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return &unstructured.Unstructured{Object: content}, err
}

// writeStatus writes only if something has changed, or to renew a check time that has grown stale.
func (fw *firewall) writeStatus(ctx context.Context, client dynamic.ResourceInterface) error {
	next := *fw.stored
	next.Status.Conditions = slices.Clone(next.Status.Conditions)
	for _, edit := range fw.edits {
		edit(&next.Status)
	}

	was, timeAside := fw.stored.Status, next.Status
	if was.LastCheckTime != nil && time.Since(was.LastCheckTime.Time) < renewAfter {
		timeAside.LastCheckTime = was.LastCheckTime
	}
	if !equality.Semantic.DeepEqual(timeAside, was) {
		content, err := unstructuredOf(&next)
		if err != nil {
			return err
		}
		if err := fw.keep(client.UpdateStatus(ctx, content, metav1.UpdateOptions{FieldManager: source.FieldManager})); err != nil {
			return err
		}
	}
	fw.edits = nil
	return nil
}

// writeEvent makes an Event of its own each time. client-go's recorder would merge or drop those that follow closely.
func (f *Firewalls) writeEvent(ctx context.Context, about *v1alpha1.Firewall, e corev1.Event) error {
	e.APIVersion, e.Kind = "v1", "Event"
	e.GenerateName = about.Name + "-"
	e.Source.Component = "secgroups-watch"
	e.InvolvedObject = corev1.ObjectReference{
		APIVersion: firewallType.APIVersion,
		Kind:       firewallType.Kind,
		Namespace:  about.Namespace,
		Name:       about.Name,
		UID:        about.UID,
	}
	content, err := unstructuredOf(&e)
	if err != nil {
		return err
	}
	_, err = f.client.Resource(eventResource).Namespace(about.Namespace).Create(ctx, content, metav1.CreateOptions{})
	return err
}
