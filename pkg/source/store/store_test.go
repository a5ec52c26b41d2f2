package store

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

// slowBucket takes a while for each call, and records what is downloaded.
type slowBucket struct {
	bucket.Bucket
	files map[string]string
	delay time.Duration

	mu         sync.Mutex
	downloaded []string
}

func (b *slowBucket) Open(_ context.Context, key string) (io.ReadCloser, error) {
	time.Sleep(b.delay)
	text, exists := b.files[key]
	if !exists {
		return nil, fs.ErrNotExist
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.downloaded = append(b.downloaded, key)
	return io.NopCloser(strings.NewReader(text)), nil
}

func (b *slowBucket) List(ctx context.Context, prefix string) ([]string, error) {
	return bucket.Names(b.Versions(ctx, prefix))
}

func (b *slowBucket) Versions(_ context.Context, prefix string) (map[string]string, error) {
	time.Sleep(b.delay)
	versions := map[string]string{}
	for key, text := range b.files {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			versions[strings.SplitAfter(name, "/")[0]] = text
		}
	}
	return versions, nil
}

func storeWithGroups(groups int) (*Store, *slowBucket) {
	const object = "apiVersion: kops.k8s.io/v1alpha2\nkind: %s\nmetadata: {name: %s}\n"
	b := &slowBucket{files: map[string]string{"prod/config": fmt.Sprintf(object, "Cluster", "prod")}}
	for i := range groups {
		name := fmt.Sprint("nodes", i)
		b.files["prod/instancegroup/"+name] = fmt.Sprintf(object, "InstanceGroup", name)
	}
	return &Store{bucket: b, groupReads: make(chan struct{}, maxGroupReads)}, b
}

func TestAClusterIsReadInTwoRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b := storeWithGroups(40)
		b.delay = time.Second // The clock is the test's own, and nothing else takes time on it.
		start := time.Now()
		objects, err := s.Read(t.Context(), []string{"prod"})
		if err != nil || len(objects) != 41 {
			t.Fatalf("got %d objects and %v, want 41", len(objects), err)
		}
		if trips := time.Since(start).Seconds(); trips != 2 {
			t.Errorf("took %v round trips, want 2", trips)
		}
	})
}

func TestOnlyChangedFilesAreDownloadedAgain(t *testing.T) {
	s, b := storeWithGroups(2)
	s.KeepCopies()
	read := func(wantObjects int, wantDownloads ...string) {
		t.Helper()
		b.downloaded = nil
		objects, err := s.Read(t.Context(), nil)
		slices.Sort(b.downloaded)
		if err != nil || len(objects) != wantObjects || !slices.Equal(b.downloaded, wantDownloads) {
			t.Fatalf("got %d objects, %v and %v; want %d and %v", len(objects), b.downloaded, err, wantObjects, wantDownloads)
		}
	}

	read(3, "prod/config", "prod/instancegroup/nodes0", "prod/instancegroup/nodes1")
	read(3)
	b.files["prod/config"] += "spec: {}\n"
	delete(b.files, "prod/instancegroup/nodes1")
	read(2, "prod/config")
}
