package openstack

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/gophercloud/gophercloud/v2"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/secret"
)

// service calls Neutron or Octavia through gophercloud, with structs of our own. gophercloud's cannot tell ICMP type 0
// from no type, and its pager follows next-page links to any host.
type service struct {
	provider *gophercloud.ProviderClient
	// root is the endpoint without its version.
	root string
}

var versionSuffix = regexp.MustCompile(`v2(\.0)?/$`)

func (s *Session) service(serviceType string) (*service, error) {
	endpoint, err := s.Endpoint(serviceType)
	if err != nil {
		return nil, err
	}
	return &service{s.Provider, versionSuffix.ReplaceAllString(endpoint, "")}, nil
}

// call sends a body, if there is one, and decodes the reply into a struct, if there is one.
func (s *service) call(ctx context.Context, method, path string, body, into any, headers map[string]string) error {
	reply, err := s.provider.Request(ctx, method, s.root+path, &gophercloud.RequestOpts{
		JSONBody: body, MoreHeaders: headers, KeepResponseBody: true,
		OkCodes: []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent, http.StatusMultipleChoices},
	})
	if err != nil {
		return Explain(err)
	}
	if into != nil {
		err = json.UnmarshalRead(reply.Body, into)
	}
	return errors.Join(err, reply.Body.Close())
}

// list returns every page of a collection, or an error. Of a next-page link it uses only the marker and the limit.
func list[T any](ctx context.Context, s *service, path, collection string, filter url.Values) ([]T, error) {
	var all []T
	query, seen := maps.Clone(filter), map[string]bool{}
	for {
		var page map[string]jsontext.Value
		var items []T
		var links []pageLink
		err := s.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page, nil)
		if err == nil && page[collection].Kind() != '[' {
			err = errors.New("the reply holds no such list")
		}
		if err == nil {
			err = json.Unmarshal(page[collection], &items)
		}
		if text := page[collection+"_links"]; err == nil && text != nil {
			err = json.Unmarshal(text, &links)
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", collection, err)
		}
		all = append(all, items...)

		next := ""
		for _, link := range links {
			if link.Rel == "next" {
				next = link.Href
			}
		}
		if next == "" {
			return all, nil
		}
		link, err := url.Parse(next)
		if err != nil || link.Query().Get("marker") == "" || seen[link.Query().Get("marker")] {
			return nil, fmt.Errorf("listing %s: the link to the next page leads nowhere new", collection)
		}
		seen[link.Query().Get("marker")] = true
		query.Set("marker", link.Query().Get("marker"))
		// Octavia can write limit=None in a link, and refuses that in a request.
		if limit, err := strconv.Atoi(link.Query().Get("limit")); err == nil && limit > 0 {
			query.Set("limit", strconv.Itoa(limit))
		}
	}
}

// statusError is a reply that says no.
type statusError struct {
	code int
	// kind is Neutron's name for the error, such as OverQuota.
	kind, message string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%d %s: %.400s", e.code, cmp.Or(e.kind, http.StatusText(e.code)), cmp.Or(e.message, "no reason given"))
}

func (e *statusError) Is(target error) bool {
	return target == cloud.ErrRefused && e.code < http.StatusInternalServerError && e.code != http.StatusRequestTimeout
}

// Explain reduces gophercloud's error to the service's own message. The rest of the body is never shown: a proxy's
// error page may echo the request, token and all.
func Explain(err error) error {
	if after, ok := errors.AsType[*gophercloud.ErrErrorAfterReauthentication](err); ok {
		err = after.ErrOriginal // it does not unwrap
	} else if failed, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		return fmt.Errorf("logging in again: %w", Explain(failed.ErrReauth))
	}
	reply, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		if failed, ok := errors.AsType[*url.Error](err); ok { // without the long query
			address, _ := url.Parse(failed.URL)
			return fmt.Errorf("%s: %w", cmp.Or(address, &url.URL{}).Host, failed.Err)
		}
		return secret.Hide(err)
	}
	type detail struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
	var body struct {
		Neutron  detail `json:"NeutronError"`
		Keystone detail `json:"error"`
		Octavia  string `json:"faultstring"`
	}
	_ = json.Unmarshal(reply.Body, &body) // not JSON: the status alone has to do
	return &statusError{reply.Actual, body.Neutron.Type, cmp.Or(body.Neutron.Message, body.Keystone.Message, body.Octavia)}
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

func conflict(err error) error { return fmt.Errorf("%w: %w", cloud.ErrConflict, err) }

// pageLink leads to another page of a list.
type pageLink struct {
	Rel  string `json:"rel"`
	Href string `json:"href"`
}
