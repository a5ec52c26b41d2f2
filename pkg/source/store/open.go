package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

	awscloud "secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
)

// Options are the user's flags that bear on a store.
type Options struct {
	// OSCloud is the clouds.yaml entry for Swift.
	OSCloud string
	Timeout time.Duration
}

// Open opens a store by its URL, with the credentials that kOps would use.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	url = strings.TrimSuffix(url, "/")
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		scheme, rest = "file", url
	}
	name, prefix, _ := strings.Cut(rest, "/")
	var b bucket
	var err error
	switch scheme {
	case "file":
		b, err = openFolder(rest)
		prefix = ""
	case "s3", "do", "hos", "scw", "linode":
		b, err = asBucket(openS3(ctx, scheme, name, options.Timeout))
	case "gs":
		b, err = asBucket(openGCS(ctx, name))
	case "azureblob":
		var container string
		container, prefix, _ = strings.Cut(prefix, "/")
		b, err = asBucket(openAzure(ctx, name, container))
	case "swift":
		b, err = openSwift(ctx, name, options)
	default:
		err = errors.New("unknown scheme; use s3, do, hos, scw, linode, gs, azureblob, swift, file or k8s")
	}
	if err != nil {
		return nil, fmt.Errorf("opening state store %s: %w", url, err)
	}
	if prefix != "" {
		prefix += "/"
	}
	return &Store{b, prefix, url}, nil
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
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // not all compatible stores have them
	}), name, nil)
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
