// Package azure reads and writes network security groups.
//
// It uses azcore's pipeline, and not armnetwork's generated client: that drops every field that it
// does not know when it decodes a group, and a PUT of the result would strip them from other people's rules.
package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/cenkalti/backoff/v7"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const (
	// apiVersion is the version of the API in which securityRule is spelt.
	apiVersion = "2025-03-01"
	// stackAPIVersion is the one that Azure Stack Hub has for networks, in its profile 2020-09-01-hybrid.
	stackAPIVersion = "2018-11-01"
	// maxReads is well under the burst of reads that Resource Manager allows a caller.
	maxReads = 100
	// operationDeadline bounds the wait for a write to take effect.
	operationDeadline = 10 * time.Minute
)

// Driver implements cloud.Driver for one subscription.
type Driver struct {
	client   *arm.Client
	identity cloud.Identity
	caller   *caller
	// private is set for a cloud other than Microsoft's own, and isStack once it has turned out to need stackAPIVersion.
	private bool
	isStack atomic.Bool
}

// path returns a resource's path. Its name is like "GROUP/TYPE/NAME".
func (d *Driver) path(name string) string {
	parts := strings.SplitN(name, "/", 3)
	for i := range parts {
		parts[i] = url.PathEscape(parts[i])
	}
	return fmt.Sprintf("subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/%s",
		url.PathEscape(d.identity.ID), parts[0], strings.Join(parts[1:], "/"))
}

func (d *Driver) groupPath(ref rule.Ref) string {
	return d.path(nsg.Resource(ref.Parent, "networkSecurityGroups", ref.Name))
}

// get returns a resource's body and headers. The body is nil if there is no such resource.
func (d *Driver) get(ctx context.Context, path string) ([]byte, http.Header, error) {
	reply, err := d.request(ctx, http.MethodGet, path, func(*policy.Request) error { return nil }) //nolint:bodyclose // Payload closes it
	failed, refused := errors.AsType[*azcore.ResponseError](err)
	if refused && slices.Contains([]string{"ResourceNotFound", "ResourceGroupNotFound", "NotFound"}, failed.ErrorCode) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, explain(err)
	}
	body, err := runtime.Payload(reply)
	return body, reply.Header, err
}

// request makes a call in the newest version of the API that the cloud has.
func (d *Driver) request(ctx context.Context, method, path string, prepare func(*policy.Request) error) (*http.Response, error) {
	if d.isStack.Load() {
		return d.send(ctx, method, path, stackAPIVersion, prepare)
	}
	reply, err := d.send(ctx, method, path, apiVersion, prepare)
	// Only a read may fall back: a group has to be written in the version in which it was read.
	if !d.private || method != http.MethodGet || !refusesVersion(err) {
		return reply, err
	}
	reply, err = d.send(ctx, method, path, stackAPIVersion, prepare)
	if err == nil {
		d.isStack.Store(true)
	}
	return reply, err
}

func refusesVersion(err error) bool {
	codes := []string{"InvalidApiVersionParameter", "NoRegisteredProviderFound", "InvalidResourceType"}
	failed, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && slices.Contains(codes, failed.ErrorCode)
}

func (d *Driver) send(
	ctx context.Context, method, path, version string, prepare func(*policy.Request) error,
) (*http.Response, error) {
	request, err := runtime.NewRequest(ctx, method, runtime.JoinPaths(d.client.Endpoint(), path)+"?api-version="+version)
	if err != nil {
		return nil, err
	}
	request.Raw().Header.Set("Accept", "application/json")
	if err := prepare(request); err != nil {
		return nil, err
	}
	reply, err := d.client.Pipeline().Do(request)
	if err == nil && !runtime.HasStatusCode(reply, http.StatusOK, http.StatusCreated) {
		return nil, runtime.NewResponseError(reply)
	}
	return reply, err
}

// Read implements cloud.Driver, with one call per group. Rights differ by resource group, so one that cannot be read
// fails only the clusters that need it.
func (d *Driver) Read(ctx context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	snapshot := cloud.NewSnapshot(d.identity)
	snapshot.ParentNoun = "resource group"
	// Names ignore case, so several spellings may ask for one group.
	spellings := map[string][]rule.Ref{}
	for _, ref := range q.Targets {
		key := strings.ToLower(ref.Parent + "/" + ref.Name)
		spellings[key] = append(spellings[key], ref)
	}
	g, ctx := cloud.NewGatherer(ctx, maxReads)
	for _, refs := range spellings {
		cloud.Try(g, func() (*rule.Target, error) { return d.awaitGroup(ctx, refs[0]) }, func(t *rule.Target, err error) {
			if t != nil && err == nil {
				snapshot.Add(t)
			}
			for _, ref := range refs {
				if err != nil {
					snapshot.Unreadable[ref.Lookup()] = fmt.Errorf("reading nsg %q: %w", ref.Name, err)
				} else if t != nil {
					snapshot.Alias(ref, t)
				}
			}
		})
	}
	for _, name := range q.Networks {
		cloud.Try(g, func() (*cloud.Network, error) { return d.readNetwork(ctx, name) }, func(network *cloud.Network, err error) {
			snapshot.Networks[name] = network
			snapshot.Unread[name] = err
		})
	}
	for _, source := range q.Lists {
		cloud.Try(g, func() (rule.Set, error) { return d.outbound(ctx, d.path(source.ID), 0) }, func(addresses rule.Set, err error) {
			snapshot.Lists[source.ID] = addresses
			snapshot.Unread[source.ID] = err
		})
	}
	return snapshot, g.Wait()
}

// awaitGroup reads a group, and waits a little if someone else's write to it is under way.
func (d *Driver) awaitGroup(ctx context.Context, ref rule.Ref) (*rule.Target, error) {
	read := func() (*rule.Target, error) { return d.readGroup(ctx, ref) }
	return cloud.Settled(ctx, read, func(t *rule.Target) bool { return t != nil && t.NotInForce == inState("Updating") })
}

func inState(state string) string { return "its provisioning state is " + state }

func (d *Driver) readGroup(ctx context.Context, ref rule.Ref) (*rule.Target, error) {
	body, header, err := d.get(ctx, d.groupPath(ref))
	if body == nil || err != nil {
		return nil, err
	}
	t, err := modelGroup(ref, body)
	if err != nil {
		return nil, err
	}
	if t.Version = cmp.Or(t.Version, header.Get("ETag")); t.Version == "" {
		return nil, errors.New("the reply has no ETag, so a write could erase another writer's rules")
	}
	return t, nil
}

// Quotas implements cloud.Driver. A group is replaced at once, so only what it ends up with counts.
func (*Driver) Quotas(_ context.Context, p plan.Plan) []cloud.Quota {
	var quotas []cloud.Quota
	for i := range p {
		rules := cloud.Quota{What: "rules in " + p[i].Target.Name, Raise: "merge or remove some", Limit: nsg.MaxRules}
		sources := cloud.Quota{What: "sources in " + p[i].Target.Name, Raise: "use fewer, wider ranges", Limit: nsg.MaxSources}
		for _, r := range p[i].After.Rules {
			if !r.Fixed && len(p[i].Changes) > 0 {
				rules.Adds, sources.Adds = rules.Adds+1, sources.Adds+len(r.Sources)
			}
		}
		quotas = append(quotas, rules, sources)
	}
	return quotas
}

// Batches implements cloud.Driver.
func (*Driver) Batches(step plan.Step) []plan.Step { return []plan.Step{step} }

// Write implements cloud.Driver, with one PUT that succeeds only if the group is as we read it.
func (d *Driver) Write(ctx context.Context, batch plan.Step) error {
	if batch.Op != plan.OpReplaceRules {
		return cloud.ErrUnsupported
	}
	body, err := wireGroup(batch.Target, batch.Rules)
	if err != nil {
		return fmt.Errorf("%w: %w", cloud.ErrRefused, err)
	}
	reply, err := d.request(ctx, http.MethodPut, d.groupPath(batch.Target.Ref), func(request *policy.Request) error { //nolint:bodyclose // NewPoller closes it
		request.Raw().Header.Set("If-Match", batch.Target.Version)
		return runtime.MarshalAsJSON(request, body)
	})
	if err != nil {
		return explain(err)
	}
	if err := explain(d.await(ctx, reply)); errors.Is(err, cloud.ErrRefused) {
		return fmt.Errorf("waiting for the write to end: %s", err.Error()) // not wrapped: Azure had accepted the write
	} else {
		return err
	}
}

var errPending = errors.New("the operation is still running")

// await polls until the operation ends. PollUntilDone waits 30 s between polls by default, and never less than 1 s.
func (d *Driver) await(ctx context.Context, accepted *http.Response) error {
	poller, err := runtime.NewPoller[json.RawMessage](accepted, d.client.Pipeline(), nil)
	if err != nil {
		return err
	}
	last, err := cloud.Poll(ctx, operationDeadline, func() (*http.Response, error) { //nolint:bodyclose // the pipeline has read and closed it
		reply, err := poller.Poll(ctx)
		if err != nil {
			return nil, backoff.Permanent(err)
		} else if poller.Done() {
			return reply, nil
		}
		if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil && seconds > 0 {
			return nil, backoff.RetryAfter(time.Duration(seconds)*time.Second, errPending)
		}
		return nil, errPending
	})
	if err != nil {
		return err
	}
	// On success, Result would only read the group, which the next plan does anyway.
	var operation struct {
		Status string `json:"status"`
	}
	if runtime.UnmarshalAsJSON(last, &operation) == nil && strings.EqualFold(operation.Status, "Succeeded") {
		return nil
	}
	_, err = poller.Result(ctx)
	return err
}

// explain reduces the SDK's error, which spans many lines, to Azure's own words, and tells a race from a refusal.
func explain(err error) error {
	failed, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	var body struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	_ = runtime.UnmarshalAsJSON(failed.RawResponse, &body) // not JSON: the status alone has to do
	text := fmt.Sprintf("%d %s: %.400s", failed.StatusCode, failed.ErrorCode, body.Error.Message)
	switch {
	case failed.StatusCode == http.StatusPreconditionFailed, strings.Contains(failed.ErrorCode, "AnotherOperation"),
		failed.ErrorCode == "RetryableError", failed.ErrorCode == "Canceled":
		return fmt.Errorf("%w: %s", cloud.ErrConflict, text)
	case failed.StatusCode < http.StatusInternalServerError && failed.StatusCode != http.StatusRequestTimeout:
		return fmt.Errorf("%w: %s", cloud.ErrRefused, text)
	}
	return errors.New(text)
}
