package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/objectstorage/v1/objects"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/openstack"
	"secgroups.dev/kubectl-secgroups/pkg/secret"
)

// blobBucket is S3, Google Cloud Storage or Azure Blob Storage. Its errors hide the queries of URLs, since a shared
// access signature travels there.
type blobBucket struct{ *blob.Bucket }

func asBucket(b *blob.Bucket, err error) (bucket.Versioned, error) {
	return blobBucket{b}, secret.Hide(err)
}

func (b blobBucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	r, err := b.NewReader(ctx, key, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return nil, fs.ErrNotExist
	}
	return r, secret.Hide(err)
}

func (b blobBucket) List(ctx context.Context, prefix string) ([]string, error) {
	return bucket.Names(b.Versions(ctx, prefix))
}

func (b blobBucket) Versions(ctx context.Context, prefix string) (map[string]string, error) {
	versions := map[string]string{}
	for entries := b.Bucket.List(&blob.ListOptions{Prefix: prefix, Delimiter: "/"}); ; {
		entry, err := entries.Next(ctx)
		if errors.Is(err, io.EOF) {
			return versions, nil
		} else if err != nil {
			return nil, secret.Hide(err)
		}
		versions[strings.TrimPrefix(entry.Key, prefix)] = fmt.Sprintf("%x %d %d", entry.MD5, entry.Size, entry.ModTime.UnixNano())
	}
}

func (b blobBucket) Put(ctx context.Context, key string, data []byte) error {
	return secret.Hide(b.WriteAll(ctx, key, data, &blob.WriterOptions{ContentType: contentType}))
}

const contentType = "application/json"

// prefixed is the part of a bucket under a prefix, which is empty or ends in a slash.
type prefixed struct {
	whole  bucket.Versioned
	prefix string
}

func (p prefixed) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return p.whole.Open(ctx, p.prefix+key)
}

func (p prefixed) List(ctx context.Context, prefix string) ([]string, error) {
	return p.whole.List(ctx, p.prefix+prefix)
}

func (p prefixed) Versions(ctx context.Context, prefix string) (map[string]string, error) {
	return p.whole.Versions(ctx, p.prefix+prefix)
}

func (p prefixed) Put(ctx context.Context, key string, data []byte) error {
	return p.whole.Put(ctx, p.prefix+key, data)
}

// swift is a container in OpenStack's object store.
type swift struct {
	client    *gophercloud.ServiceClient
	container string
}

func openSwift(ctx context.Context, container string, options Options) (bucket.Versioned, error) {
	insecure, _ := strconv.ParseBool(os.Getenv("KOPS_OS_TLS_INSECURE_SKIP_VERIFY"))
	credentials, err := openstack.LoadCredentials(cloud.Account{Insecure: insecure}, options.OSCloud)
	if err != nil {
		return nil, err
	}
	session, err := openstack.Login(ctx, credentials, options.Timeout)
	if err != nil {
		return nil, err
	}
	endpoint, err := session.Endpoint("object-store")
	return swift{&gophercloud.ServiceClient{ProviderClient: session.Provider, Endpoint: endpoint}, container}, err
}

func (s swift) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	result := objects.Download(ctx, s.client, s.container, key, objects.DownloadOpts{Newest: true})
	if gophercloud.ResponseCodeIs(result.Err, http.StatusNotFound) {
		return nil, fs.ErrNotExist
	}
	return result.Body, openstack.Explain(result.Err)
}

func (s swift) List(ctx context.Context, prefix string) ([]string, error) {
	return bucket.Names(s.Versions(ctx, prefix))
}

func (s swift) Versions(ctx context.Context, prefix string) (map[string]string, error) {
	pages, err := objects.List(s.client, s.container, objects.ListOpts{Prefix: prefix, Delimiter: "/"}).AllPages(ctx)
	if err != nil {
		return nil, openstack.Explain(err)
	}
	entries, err := objects.ExtractInfo(pages)
	versions := map[string]string{}
	for _, entry := range entries {
		versions[strings.TrimPrefix(cmp.Or(entry.Name, entry.Subdir), prefix)] = entry.Hash
	}
	return versions, err
}

func (s swift) Put(ctx context.Context, key string, data []byte) error {
	content := objects.CreateOpts{Content: bytes.NewReader(data), ContentType: contentType}
	return openstack.Explain(objects.Create(ctx, s.client, s.container, key, content).Err)
}
