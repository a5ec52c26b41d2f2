package openstack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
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
	// region is the one that the user named, if any.
	region  string
	choices map[string]EndpointChoice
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
	if !isNamedBy(project, c.Auth.Scope) && auth.ApplicationCredentialSecret != "" {
		return nil, fmt.Errorf("the application credential is for project %s, but %s or %s names another; remove one of them",
			project.Name, named("project_name"), named("project_id"))
	}
	s := &Session{
		Provider: provider,
		catalog:  catalog.Entries,
		region:   c.Region,
		choices:  c.Endpoints,
		identity: cloud.Identity{Cloud: cloud.OpenStack, Noun: "project", ID: project.ID, Name: project.Name},
	}
	if user != nil {
		s.user = user.Name
	}
	return s, nil
}

// isNamedBy reports whether a project is the one that a scope asks for, if it asks for one.
func isNamedBy(project *tokens.Project, scope *gophercloud.AuthScope) bool {
	switch {
	case scope == nil:
		return true
	case scope.ProjectID != "":
		return scope.ProjectID == project.ID
	}
	return scope.ProjectName == "" || strings.EqualFold(scope.ProjectName, project.Name)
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
