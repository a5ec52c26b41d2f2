package bucket

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// Versioned is a bucket whose lists show when a file has changed.
type Versioned interface {
	Bucket
	// Versions is List, with a text for each name that changes whenever its content does.
	Versions(ctx context.Context, prefix string) (map[string]string, error)
}

// Names returns the names in the answer of Versions, in order.
func Names(versions map[string]string, err error) ([]string, error) {
	return slices.Sorted(maps.Keys(versions)), err
}

// Cached downloads a file only if it has changed since the last round of reads. Each round lists a folder once.
type Cached struct {
	Versioned

	mu    sync.Mutex
	lists map[string]func() (map[string]string, error)
	// files holds what this round has read, and earlier what the round before it did.
	files, earlier map[string]cachedFile
}

type cachedFile struct {
	version string
	data    []byte
}

// NextRound must be called before each round of reads.
func (c *Cached) NextRound() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists = map[string]func() (map[string]string, error){}
	c.earlier, c.files = c.files, map[string]cachedFile{}
}

func (c *Cached) versions(ctx context.Context, prefix string) (map[string]string, error) {
	c.mu.Lock()
	if c.lists[prefix] == nil {
		c.lists[prefix] = sync.OnceValues(func() (map[string]string, error) { return c.Versions(ctx, prefix) })
	}
	list := c.lists[prefix]
	c.mu.Unlock()
	return list()
}

// List implements Bucket.
func (c *Cached) List(ctx context.Context, prefix string) ([]string, error) {
	return Names(c.versions(ctx, prefix))
}

// Open implements Bucket.
func (c *Cached) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	folder, name := path.Split(key)
	versions, err := c.versions(ctx, folder)
	if err != nil {
		return nil, err
	}
	version, exists := versions[name]
	if !exists {
		return nil, fs.ErrNotExist
	}

	c.mu.Lock()
	file, known := c.earlier[key]
	c.mu.Unlock()
	if !known || file.version != version {
		file.version = version
		if file.data, err = c.download(ctx, key); err != nil {
			return nil, err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.files[key] = file
	return io.NopCloser(bytes.NewReader(file.data)), nil
}

func (c *Cached) download(ctx context.Context, key string) ([]byte, error) {
	r, err := c.Versioned.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return document.ReadText(r)
}
