package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"secgroups.dev/kubectl-secgroups/pkg/secret"
)

// Login says which of the user's logins to use, and how.
type Login struct {
	// Profile and Region may be empty, for the SDK's defaults.
	Profile, Region string
	// Timeout bounds one try of one call.
	Timeout time.Duration
	// MFA may be nil, and then a profile that needs a code is an error.
	MFA *MFA
}

// Config returns the SDK's default chain. If that needs an MFA code, it asks now, before any call's time is running.
func (l Login) Config(ctx context.Context, more ...func(*config.LoadOptions) error) (aws.Config, error) {
	if err := secret.CheckEndpoints(endpointVariables()...); err != nil {
		return aws.Config{}, err
	}

	// The SDK makes the STS clients of a chain before it has read AWS_ENDPOINT_URL, so we pass it on with each call.
	var stsEndpoint *string
	atEndpoint := func(o *sts.Options) { o.BaseEndpoint = stsEndpoint }
	needsCode := false
	options := append(more,
		config.WithSharedConfigProfile(l.Profile),
		config.WithRegion(l.Region),
		config.WithRetryer(newRetryer),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(l.Timeout).WithTransportOptions(keepConnections)),
		config.WithAPIOptions([]func(*middleware.Stack) error{hideSecrets}),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			o.Client = roleClient{o.Client, atEndpoint, cmp.Or(l.MFA, &MFA{})}
			if o.SerialNumber != nil {
				needsCode = true
				o.Duration = cmp.Or(o.Duration, mfaSessionLength)
				o.TokenProvider = func() (string, error) { return "", nil } // roleClient fills the code in.
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if o.Client != nil {
				o.Client = webIdentityClient{o.Client, atEndpoint}
			}
		}),
	)
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, fmt.Errorf("loading the AWS configuration: %w", withoutSecrets(err))
	}
	if secret.InURL(aws.ToString(cfg.BaseEndpoint)) {
		return cfg, errors.New("the AWS profile's endpoint_url has a user, a password or a query; remove it")
	}
	// The SDK can add AWS_CA_BUNDLE only to a client of its own type, so we wrap it after loading.
	cfg.HTTPClient = SteadyClient{cfg.HTTPClient}
	stsEndpoint = sts.NewFromConfig(cfg).Options().BaseEndpoint

	if needsCode {
		if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
			return cfg, withoutSecrets(err)
		}
	}
	return cfg, nil
}

// keepConnections spares a fleet's reads most of their handshakes. The SDK keeps ten connections to a host.
func keepConnections(transport *http.Transport) {
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
}

// endpointVariables returns the names of AWS_ENDPOINT_URL and of its variants for single services.
func endpointVariables() []string {
	var names []string
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_ENDPOINT_URL") {
			names = append(names, name)
		}
	}
	return names
}

type roleClient struct {
	client     stscreds.AssumeRoleAPIClient
	atEndpoint func(*sts.Options)
	mfa        *MFA
}

func (c roleClient) AssumeRole(
	ctx context.Context, in *sts.AssumeRoleInput, options ...func(*sts.Options),
) (*sts.AssumeRoleOutput, error) {
	assume := func() (*sts.AssumeRoleOutput, error) {
		return c.client.AssumeRole(ctx, in, append(options, c.atEndpoint)...)
	}
	if in.SerialNumber == nil {
		return assume()
	}
	return c.mfa.session(in, assume)
}

type webIdentityClient struct {
	client     stscreds.AssumeRoleWithWebIdentityAPIClient
	atEndpoint func(*sts.Options)
}

func (c webIdentityClient) AssumeRoleWithWebIdentity(
	ctx context.Context, in *sts.AssumeRoleWithWebIdentityInput, options ...func(*sts.Options),
) (*sts.AssumeRoleWithWebIdentityOutput, error) {
	return c.client.AssumeRoleWithWebIdentity(ctx, in, append(options, c.atEndpoint)...)
}

// hideSecrets passes the error of every call, of every service, through withoutSecrets.
func hideSecrets(stack *middleware.Stack) error {
	hide := func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		return out, metadata, withoutSecrets(err)
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("HideSecrets", hide), middleware.Before)
}

// withoutSecrets drops what the SDK quotes in its errors: URLs' secrets, and the whole output of a credential_process.
func withoutSecrets(err error) error {
	if failed, ok := errors.AsType[*mfaError](err); ok {
		return failed // The SDK's words around it add nothing.
	}
	if failed, ok := errors.AsType[*processcreds.ProviderError](err); ok && strings.Contains(failed.Error(), "parse failed") {
		return errors.New("the AWS profile's credential_process did not print credentials as JSON; run it to see why")
	}
	// The instance's role is the SDK's last resort, and its error has no type.
	if err != nil && strings.Contains(err.Error(), "no EC2 IMDS role found") {
		return errors.New("no AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; " +
			"on EC2, check that the instance has a role and that its metadata service can be reached")
	}
	return secret.Hide(err)
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		// The default budget is shared by all calls, and runs out when a fleet is throttled.
		o.RateLimiter = ratelimit.None
		throttled := retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}}
		o.Retryables = append(o.Retryables, throttled, retry.IsErrorRetryableFunc(brokenOff))
	})
}

// brokenOff retries a reply that could not be read to its end, which the SDK takes for a final answer.
func brokenOff(err error) aws.Ternary {
	if failed, ok := errors.AsType[*smithy.DeserializationError](err); ok && errors.Is(failed, io.ErrUnexpectedEOF) {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}
