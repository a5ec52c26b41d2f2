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
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	awscloud "secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
	"secgroups.dev/kubectl-secgroups/pkg/secret"
)

// Options are the user's flags that bear on a bucket.
type Options struct {
	// OSCloud is the clouds.yaml entry for Swift.
	OSCloud string
	Timeout time.Duration
	// MFA holds the AWS sessions that took a code. It may be nil.
	MFA *awscloud.MFA
}

// ErrScheme is the error for a URL that names no kind of bucket.
var ErrScheme = errors.New("unknown scheme; use s3, do, hos, scw, linode, gs, azureblob, swift or file")

// Opener connects to a bucket.
type Opener func(context.Context) (bucket.Bucket, error)

// Parse reads a URL as kOps does, and returns what opens it with the credentials that kOps would use.
func Parse(url string, options Options) (Opener, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSuffix(url, "/"), "://")
	name, prefix, _ := strings.Cut(rest, "/")
	var open func(context.Context) (bucket.Versioned, error)
	switch scheme {
	case "s3", "do", "hos", "scw", "linode":
		open = func(ctx context.Context) (bucket.Versioned, error) {
			return asBucket(openS3(ctx, scheme, name, options))
		}
	case "gs":
		open = func(ctx context.Context) (bucket.Versioned, error) { return asBucket(openGCS(ctx, name)) }
	case "azureblob":
		var container string
		container, prefix, _ = strings.Cut(prefix, "/")
		open = func(ctx context.Context) (bucket.Versioned, error) { return asBucket(openAzure(ctx, name, container)) }
	case "swift":
		open = func(ctx context.Context) (bucket.Versioned, error) { return openSwift(ctx, name, options) }
	default:
		return nil, ErrScheme
	}
	if prefix != "" {
		prefix += "/"
	}
	return func(ctx context.Context) (bucket.Bucket, error) {
		whole, err := open(ctx)
		return prefixed{whole, prefix}, err
	}, nil
}

// CheckLocation refuses a location that may hold a secret, and does not quote it. No kind of bucket takes credentials
// there, and locations appear in plans, errors and the record.
func CheckLocation(location string) error {
	isURL := strings.Contains(location, "://")
	isConnectionString := strings.Contains(location, "AccountKey=") || strings.Contains(location, "SharedAccessSignature=")
	if isURL && secret.InURL(location) || isConnectionString {
		return errors.New("it has a user, a key or a query; write it like s3://BUCKET/PREFIX, " +
			"and put credentials in the cloud's own variables")
	}
	return nil
}

// LocalPath returns the path that a location names, and false if it is the URL of a bucket.
func LocalPath(location string) (string, bool) {
	path := strings.TrimPrefix(location, "file://")
	return path, !strings.Contains(path, "://")
}

func openS3(ctx context.Context, scheme, name string, options Options) (*blob.Bucket, error) {
	if err := secret.CheckEndpoints("S3_ENDPOINT"); err != nil {
		return nil, err
	}
	endpoint := os.Getenv("S3_ENDPOINT")
	if endpoint == "" && scheme != "s3" {
		return nil, errors.New("this scheme needs S3_ENDPOINT")
	}
	if endpoint == "" {
		return openAmazonS3(ctx, name, options)
	}
	id, key := os.Getenv("S3_ACCESS_KEY_ID"), os.Getenv("S3_SECRET_ACCESS_KEY")
	if id == "" || key == "" {
		return nil, errors.New("S3_ENDPOINT needs S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY")
	}
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	login := awscloud.Login{Region: cmp.Or(os.Getenv("S3_REGION"), defaultRegion), Timeout: options.Timeout}
	cfg, err := login.Config(ctx, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, key, "")))
	if err != nil {
		return nil, err
	}
	return s3blob.OpenBucket(ctx, s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint, o.UsePathStyle = &endpoint, true
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // not all compatible stores have them
	}), name, &s3blob.Options{RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired})
}

// defaultRegion is where to start when the user names no region.
const defaultRegion = "us-east-1"

func amazonConfig(ctx context.Context, options Options) (aws.Config, error) {
	login := awscloud.Login{Timeout: options.Timeout, MFA: options.MFA}
	return login.Config(ctx, config.WithDefaultRegion(defaultRegion))
}

// AskForCode asks now for the MFA code that opening a bucket would ask for, if any.
func AskForCode(ctx context.Context, url string, options Options) {
	if strings.HasPrefix(url, "s3://") && os.Getenv("S3_ENDPOINT") == "" {
		_, _ = amazonConfig(ctx, options) // Opening the bucket reports the same error.
	}
}

func openAmazonS3(ctx context.Context, name string, options Options) (*blob.Bucket, error) {
	cfg, err := amazonConfig(ctx, options)
	if err != nil {
		return nil, err
	}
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
	if err := secret.CheckEndpoints("STORAGE_EMULATOR_HOST"); err != nil {
		return nil, err
	}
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
