// Package remote opens the clouds' buckets by URL.
package remote

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	awscloud "secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
)

// Options are the user's flags that bear on a bucket.
type Options struct {
	// OSCloud is the clouds.yaml entry for Swift.
	OSCloud string
	Timeout time.Duration
}

// ErrScheme is the error for a URL that names no kind of bucket.
var ErrScheme = errors.New("unknown scheme; use s3, do, hos, scw, linode, gs, azureblob, swift or file")

// Opener connects to a bucket.
type Opener func(context.Context) (bucket.Bucket, error)

// Parse reads a URL as kOps does, and returns what opens it with the credentials that kOps would use.
func Parse(url string, options Options) (Opener, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSuffix(url, "/"), "://")
	name, prefix, _ := strings.Cut(rest, "/")
	var open Opener
	switch scheme {
	case "s3", "do", "hos", "scw", "linode":
		open = func(ctx context.Context) (bucket.Bucket, error) {
			return asBucket(openS3(ctx, scheme, name, options.Timeout))
		}
	case "gs":
		open = func(ctx context.Context) (bucket.Bucket, error) { return asBucket(openGCS(ctx, name)) }
	case "azureblob":
		var container string
		container, prefix, _ = strings.Cut(prefix, "/")
		open = func(ctx context.Context) (bucket.Bucket, error) { return asBucket(openAzure(ctx, name, container)) }
	case "swift":
		open = func(ctx context.Context) (bucket.Bucket, error) { return openSwift(ctx, name, options) }
	default:
		return nil, ErrScheme
	}
	if prefix == "" {
		return open, nil
	}
	return func(ctx context.Context) (bucket.Bucket, error) {
		whole, err := open(ctx)
		return prefixed{whole, prefix + "/"}, err
	}, nil
}

// LocalPath returns the path that a location names, and false if it is the URL of a bucket.
func LocalPath(location string) (string, bool) {
	path := strings.TrimPrefix(location, "file://")
	return path, !strings.Contains(path, "://")
}

func openS3(ctx context.Context, scheme, name string, timeout time.Duration) (*blob.Bucket, error) {
	endpoint := os.Getenv("S3_ENDPOINT")
	if endpoint == "" && scheme != "s3" {
		return nil, errors.New("this scheme needs S3_ENDPOINT")
	}
	if endpoint == "" {
		return openAmazonS3(ctx, name, timeout)
	}
	id, secret := os.Getenv("S3_ACCESS_KEY_ID"), os.Getenv("S3_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return nil, errors.New("S3_ENDPOINT needs S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY")
	}
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	cfg, err := awscloud.LoadConfig(ctx, "", cmp.Or(os.Getenv("S3_REGION"), "us-east-1"), timeout,
		config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, secret, "")))
	if err != nil {
		return nil, err
	}
	return s3blob.OpenBucket(ctx, s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint, o.UsePathStyle = &endpoint, true
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // not all compatible stores have them
	}), name, &s3blob.Options{RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired})
}

func openAmazonS3(ctx context.Context, name string, timeout time.Duration) (*blob.Bucket, error) {
	cfg, err := awscloud.LoadConfig(ctx, "", "", timeout)
	if err != nil {
		return nil, err
	}
	cfg.Region = cmp.Or(cfg.Region, "us-east-1")
	moved := func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil }
	// S3 names the bucket's region in its reply, even in one that redirects or refuses.
	head, err := s3.NewFromConfig(cfg, moved).HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &name})
	region := ""
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		region = reply.Response.Header.Get("X-Amz-Bucket-Region")
	} else if err == nil {
		region = cmp.Or(aws.ToString(head.BucketRegion), cfg.Region)
	}
	if cfg.Region = region; region == "" {
		return nil, err
	}
	return s3blob.OpenBucket(ctx, s3.NewFromConfig(cfg, moved), name, nil)
}

// openGCS does not use gocloud's URL opener, which prints to stdout and goes on without credentials.
func openGCS(ctx context.Context, name string) (*blob.Bucket, error) {
	client := gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		found, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, err
		}
		if client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), gcp.CredentialsTokenSource(found)); err != nil {
			return nil, err
		}
	}
	return gcsblob.OpenBucket(ctx, client, name, nil)
}

func openAzure(ctx context.Context, account, container string) (*blob.Bucket, error) {
	if os.Getenv("AZURE_STORAGE_ACCOUNT") != "" || container == "" {
		return nil, errors.New("since kOps 1.36 the form is azureblob://ACCOUNT/CONTAINER, with AZURE_STORAGE_ACCOUNT unset")
	}
	options := azureblob.NewDefaultServiceURLOptions()
	options.AccountName = account
	service, err := azureblob.NewServiceURL(options)
	if err != nil {
		return nil, err
	}
	client, err := azureblob.NewDefaultClient(service, azureblob.ContainerName(container))
	if err != nil {
		return nil, err
	}
	return azureblob.OpenBucket(ctx, client, nil)
}
