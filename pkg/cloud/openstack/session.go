package openstack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/hashicorp/go-retryablehttp"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
)

// Session is a login.
type Session struct {
	Provider *gophercloud.ProviderClient
	identity cloud.Identity
	user     string
	catalog  []tokens.CatalogEntry
	face     gophercloud.Availability
}

// Login gets a token. Each call of the session is tried several times, and each try may take the timeout.
func Login(ctx context.Context, c Credentials, timeout time.Duration) (*Session, error) {
	auth := exactly(c.Auth)
	provider, err := openstack.NewClient(auth.IdentityEndpoint)
	if err != nil || auth.IdentityEndpoint == "" {
		return nil, errors.New("the OpenStack credentials have no valid auth URL")
	}
	provider.HTTPClient = newHTTPClient(c, timeout)
	provider.UserAgent.Prepend("kubectl-secgroups")
	if auth.Password == "" && auth.TokenID == "" && auth.ApplicationCredentialSecret == "" {
		return nil, errors.New("the OpenStack credentials have no password, token or application credential; set OS_PASSWORD")
	}
	// Authenticate would first ask for the versions, which costs a round trip.
	if err := openstack.AuthenticateV3(ctx, provider, &auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, fmt.Errorf("logging in to OpenStack: %w", Explain(err))
	}

	result, ok := provider.GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
		ExtractUser() (*tokens.User, error)
		ExtractServiceCatalog() (*tokens.ServiceCatalog, error)
	})
	if !ok {
		return nil, errors.New("logging in to OpenStack: not a Keystone v3 token")
	}
	project, errProject := result.ExtractProject()
	catalog, errCatalog := result.ExtractServiceCatalog()
	user, errUser := result.ExtractUser()
	if err := errors.Join(errProject, errCatalog, errUser); err != nil {
		return nil, fmt.Errorf("reading the OpenStack token: %w", err)
	}
	if project == nil {
		return nil, errors.New("the OpenStack credentials name no project; set OS_PROJECT_NAME")
	}
	s := &Session{
		Provider: provider,
		catalog:  catalog.Entries,
		face:     cmp.Or(c.Interface, gophercloud.AvailabilityPublic),
		identity: cloud.Identity{Cloud: cloud.OpenStack, Noun: "project", ID: project.ID, Name: project.Name, Region: c.Region},
	}
	if user != nil {
		s.user = user.Name
	}
	return s, nil
}

var errNoEndpoint = errors.New("no endpoint")

// Endpoint returns a service's URL, and settles the session's region. gophercloud's locator would take the first of
// several regions, and probe the service.
func (s *Session) Endpoint(serviceType string) (string, error) {
	urls := map[string]string{}
	for _, entry := range s.catalog {
		for _, e := range entry.Endpoints {
			region := cmp.Or(e.RegionID, e.Region)
			if entry.Type == serviceType && e.Interface == string(s.face) && urls[region] == "" {
				urls[region] = gophercloud.NormalizeURL(e.URL)
			}
		}
	}
	regions := slices.Sorted(maps.Keys(urls))
	if s.identity.Region == "" && len(regions) > 1 {
		return "", fmt.Errorf("the cloud has %s in regions %s; choose one with OS_REGION_NAME", serviceType, strings.Join(regions, ", "))
	}
	if s.identity.Region == "" && len(regions) == 1 {
		s.identity.Region = regions[0]
	}
	if url := urls[s.identity.Region]; url != "" {
		return url, nil
	}
	return "", fmt.Errorf("%w for %s with interface %q in region %q (regions that have one: %s); check OS_REGION_NAME and OS_INTERFACE",
		errNoEndpoint, serviceType, s.face, s.identity.Region, cmp.Or(strings.Join(regions, ", "), "none"))
}

// newHTTPClient retries every method. That is safe because we read again after writing: a create that had landed
// comes back as a conflict or leaves a twin, and the next plan deals with either.
func newHTTPClient(c Credentials, timeout time.Duration) http.Client {
	const connections = 32
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.TLS, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Minute}
	// Go would send X-Auth-Token, or the login's body, wherever a redirect points.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	retrying := &retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: wholeReplies{transport}, Timeout: timeout, CheckRedirect: stay},
		RetryWaitMin: 100 * time.Millisecond, RetryWaitMax: 5 * time.Second, RetryMax: 5,
		CheckRetry: retryablehttp.DefaultRetryPolicy, ErrorHandler: retryablehttp.PassthroughErrorHandler,
		Backoff: func(least, most time.Duration, try int, reply *http.Response) time.Duration {
			return min(time.Minute, retryablehttp.DefaultBackoff(least, most, try, reply)) // it obeys any Retry-After
		},
	}
	return http.Client{Transport: &retryablehttp.RoundTripper{Client: retrying}, CheckRedirect: stay}
}

// wholeReplies reads each body at once, so that one that breaks off is retried like a reply that never came.
type wholeReplies struct{ http.RoundTripper }

func (t wholeReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}
