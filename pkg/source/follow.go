package source

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/rest"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Update is the specs as they are now.
type Update struct {
	Readings []spec.Reading
	// Err means that the source could not be read, so nothing is known of any spec.
	Err error
	// Broken holds, by location, why some files could not be read. It may be set beside Err.
	Broken map[string]error
	// Unread holds why the objects of some kinds may be out of date, by kind.
	Unread map[string]error
	// Periodic marks the update that each interval brings, whether or not anything has changed.
	Periodic bool
	// Polled means that a spec may have been read while it was being written.
	Polled bool
}

// InAPIServer reports whether the specs are the objects of an API server, other than a kOps state store in one.
func (s *Selection) InAPIServer() bool { return s.Files.Paths == nil && s.Store == "" }

// KubeConfig returns the way to the API server that the flags or the pod lead to.
func (s *Selection) KubeConfig() (*rest.Config, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	return s.server.Config, nil
}

// Follow reports the specs at each interval until the context ends, and objects in an API server also as they change.
// If report asks for it, a file or a store is read again sooner.
func (s *Selection) Follow(ctx context.Context, interval time.Duration, report func(Update) (again bool)) {
	if s.InAPIServer() {
		s.followObjects(ctx, interval, report)
		return
	}

	const settle = 5 * time.Second
	s.polled = true
	ticks := time.Tick(interval)
	for periodic := true; ; {
		readings, err := s.Load(ctx)
		if err != nil {
			s.store = nil // The next read logs in again.
		}
		var soon <-chan time.Time
		if report(Update{Readings: readings, Err: err, Broken: s.broken, Periodic: periodic, Polled: true}) && interval > settle {
			soon = time.After(settle)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			periodic = true
		case <-soon:
			periodic = false
		}
	}
}

func brokenByLocation(readings []spec.Reading) map[string]error {
	broken := map[string]error{}
	for _, r := range readings {
		if o := r.Cluster.Object; o.Kind == "" {
			broken[o.Location] = r.Err
		}
	}
	return broken
}

// CheckNotEmptied reports a file that once held an object, and is still there with nothing in it. That is far more often
// a failed save than a wish to drop the cluster.
func CheckNotEmptied(o *document.Object) error {
	if o.Place != document.File {
		return nil
	}
	text, errRead := os.ReadFile(o.Location)
	objects, errParse := document.Parse(bytes.NewReader(text), o.Location, o.Place)
	if errRead == nil && errParse == nil && len(objects) == 0 {
		return fmt.Errorf("%s: is empty; restore it, or delete it to stop watching its cluster", o.Location)
	}
	return nil
}
