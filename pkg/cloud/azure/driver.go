// Package azure reads and writes network security groups.
//
// It uses armnetwork's models on azcore's pipeline, and not the generated client: that drops every field that it
// does not know when it decodes a group, and a PUT of the result would strip them from other people's rules.
package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const (
	// apiVersion is that of the armnetwork release whose models we use.
	apiVersion = "2025-03-01"
	maxReads   = 16
	// operationDeadline bounds the wait for a write to take effect.
	operationDeadline = 10 * time.Minute
)

// Driver implements cloud.Driver for one subscription.
type Driver struct {
	client   *arm.Client
	identity cloud.Identity
	caller   *caller
}

func (d *Driver) request(ctx context.Context, method string, ref rule.Ref, prepare func(*policy.Request) error) (*http.Response, error) {
	path := fmt.Sprintf("subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/networkSecurityGroups/%s",
		url.PathEscape(d.identity.ID), url.PathEscape(ref.Parent), url.PathEscape(ref.Name))
	request, err := runtime.NewRequest(ctx, method, runtime.JoinPaths(d.client.Endpoint(), path)+"?api-version="+apiVersion)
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
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(maxReads)
	for _, refs := range spellings {
		g.Go(func() error {
			t, err := d.readGroup(ctx, refs[0])
			mu.Lock()
			defer mu.Unlock()
			if t != nil && err == nil {
				snapshot.Add(t)
			}
			for _, ref := range refs {
				if err != nil {
					snapshot.Unreadable[ref.Lookup()] = fmt.Errorf("reading nsg %q: %w", ref.Name, explain(err))
				} else if t != nil {
					snapshot.Alias(ref, t)
				}
			}
			return nil
		})
	}
	return snapshot, g.Wait()
}

func (d *Driver) readGroup(ctx context.Context, ref rule.Ref) (*rule.Target, error) {
	reply, err := d.request(ctx, http.MethodGet, ref, func(*policy.Request) error { return nil }) //nolint:bodyclose // Payload closes it
	if failed, ok := errors.AsType[*azcore.ResponseError](err); ok && slices.Contains([]string{"ResourceNotFound", "ResourceGroupNotFound", "NotFound"}, failed.ErrorCode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	body, err := runtime.Payload(reply)
	if err != nil {
		return nil, err
	}
	t, err := modelGroup(ref, body)
	if err == nil && t.Version == "" {
		if t.Version = reply.Header.Get("ETag"); t.Version == "" {
			err = errors.New("the reply has no ETag, so a write could erase another writer's rules")
		}
	}
	return t, err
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
	reply, err := d.request(ctx, http.MethodPut, batch.Target.Ref, func(request *policy.Request) error { //nolint:bodyclose // NewPoller closes it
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
	last, err := backoff.Retry(ctx, func() (*http.Response, error) { //nolint:bodyclose // the pipeline has read and closed it
		reply, err := poller.Poll(ctx)
		if err != nil {
			return nil, backoff.Permanent(err)
		} else if poller.Done() {
			return reply, nil
		}
		if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil && seconds > 0 {
			return nil, errors.Join(errPending, backoff.RetryAfter(seconds))
		}
		return nil, errPending
	}, backoff.WithMaxElapsedTime(operationDeadline),
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 1.5, MaxInterval: 2 * time.Second}))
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
