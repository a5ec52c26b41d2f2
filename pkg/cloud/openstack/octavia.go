package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const (
	listenersPath = "v2.0/lbaas/listeners"
	balancersPath = "v2.0/lbaas/loadbalancers"
	// busyDeadline bounds the wait for a load balancer that is being updated.
	busyDeadline = 5 * time.Minute
)

type balancers struct {
	*service
	project string

	// mu guards what does not change during a run, and so is read once.
	mu      sync.Mutex
	version int
	byID    map[string]balancer
	known   map[string]bool   // the load balancer names that byID covers
	parents map[string]string // load balancer IDs by listener ID
}

type listener struct {
	ID        string      `json:"id"`
	Name      string      `json:"name"`
	Port      int         `json:"protocol_port"`
	Status    string      `json:"provisioning_status"`
	Allowed   []string    `json:"allowed_cidrs"`
	Tags      []string    `json:"tags"`
	Balancers []reference `json:"loadbalancers"`
}

type reference struct {
	ID string `json:"id"`
}

type balancer struct {
	ID       string `json:"id"`
	Provider string `json:"provider"`
	// Groups filter the load balancer's address from API 2.29 on. If there are any, allowed_cidrs has no effect.
	Groups    []string    `json:"vip_sg_ids"`
	Status    string      `json:"provisioning_status"`
	Listeners []reference `json:"listeners"`
}

type octaviaAnswer struct {
	version    int
	listeners  []*rule.Target
	beside     map[string][]*rule.Target
	unreadable map[rule.Ref]error
}

// read reports a failure against each listener asked for, so that clusters with no load balancer go on.
func (o *balancers) read(ctx context.Context, q cloud.Query) octaviaAnswer {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil {
		o.byID, o.known, o.parents = map[string]balancer{}, map[string]bool{}, map[string]string{}
	}
	if q.Fresh {
		clear(o.known)
	}
	var listeners []listener
	var g errgroup.Group
	g.Go(func() (err error) {
		listeners, err = o.readListeners(ctx, q.Names(octavia.Kind))
		return err
	})
	g.Go(func() error { return o.readVersion(ctx) })
	g.Go(func() error {
		return o.readBalancers(ctx, q.Values(octavia.Kind, func(ref rule.Ref) string { return ref.Parent }))
	})
	err := g.Wait()

	answer := octaviaAnswer{version: o.version, beside: map[string][]*rule.Target{}, unreadable: map[rule.Ref]error{}}
	asked := map[string]rule.Ref{}
	for _, ref := range q.Targets {
		if ref.Kind == octavia.Kind {
			if asked[ref.Name] = ref; err != nil {
				answer.unreadable[ref.Lookup()] = err
			}
		}
	}
	if err != nil {
		return answer
	}
	byID := map[string]listener{}
	for _, l := range listeners {
		byID[l.ID] = l
	}
	for _, l := range listeners {
		ref, ok := asked[l.Name]
		if !ok || l.deleted() {
			continue
		}
		t, err := o.model(ref, l)
		if err == nil {
			answer.beside[l.ID], err = o.readBeside(ctx, t, byID)
		}
		if err != nil {
			answer.unreadable[ref.Lookup()] = fmt.Errorf("listener %q (%s): %w", l.Name, l.ID, err)
			continue
		}
		answer.listeners = append(answer.listeners, t)
	}
	return answer
}

// readBeside returns the other listeners of a listener's load balancer. It makes a call only if some are not in known.
func (o *balancers) readBeside(ctx context.Context, t *rule.Target, known map[string]listener) ([]*rule.Target, error) {
	parent := o.byID[o.parents[t.ID]]
	if slices.ContainsFunc(parent.Listeners, func(r reference) bool { return known[r.ID].ID == "" }) {
		more, err := list[listener](ctx, o.service, listenersPath, "listeners", url.Values{"load_balancer_id": {parent.ID}})
		if err != nil {
			return nil, err
		}
		for _, l := range more {
			known[l.ID] = l
		}
	}
	var others []*rule.Target
	for _, r := range parent.Listeners {
		l, exists := known[r.ID]
		if !exists || l.ID == t.ID || l.deleted() {
			continue
		}
		other, err := o.model(octavia.Ref(t.Parent, cmp.Or(l.Name, l.ID)), l)
		if err != nil {
			return nil, fmt.Errorf("listener %s beside it: %w", l.ID, err)
		}
		others = append(others, other)
	}
	return others, nil
}

func (l listener) deleted() bool { return l.Status == "DELETED" }

func (l listener) pending() bool { return strings.HasPrefix(l.Status, "PENDING_") }

// readListeners waits a little for the named listeners to settle. While one is pending, its list is what was asked
// for, and not what is in force.
func (o *balancers) readListeners(ctx context.Context, names []string) ([]listener, error) {
	read := func() ([]listener, error) {
		return list[listener](ctx, o.service, listenersPath, "listeners", o.filter(names))
	}
	return cloud.Settled(ctx, read, func(listeners []listener) bool {
		return slices.ContainsFunc(listeners, func(l listener) bool { return l.pending() && slices.Contains(names, l.Name) })
	})
}

// filter asks for one name, or else for the whole project: Octavia takes one value per filter.
func (o *balancers) filter(names []string) url.Values {
	filter := url.Values{"project_id": {o.project}}
	if len(names) == 1 {
		filter.Set("name", names[0])
	}
	return filter
}

func (o *balancers) readVersion(ctx context.Context) error {
	if o.version != 0 {
		return nil
	}
	var reply struct {
		Versions []struct {
			ID string `json:"id"`
		} `json:"versions"`
	}
	if err := o.call(ctx, http.MethodGet, "", nil, &reply, nil); err != nil {
		return fmt.Errorf("reading Octavia's versions: %w", err)
	}
	if len(reply.Versions) == 0 {
		return errors.New("reading Octavia's versions: the reply lists none")
	}
	for _, v := range reply.Versions {
		var minor int
		_, _ = fmt.Sscanf(v.ID, "v2.%d", &minor) // Any other version counts as the oldest.
		o.version = max(o.version, minor)
	}
	return nil
}

func (o *balancers) readBalancers(ctx context.Context, names []string) error {
	if !slices.ContainsFunc(names, func(name string) bool { return !o.known[name] }) {
		return nil
	}
	found, err := list[balancer](ctx, o.service, balancersPath, "loadbalancers", o.filter(names))
	for _, b := range found {
		o.byID[b.ID] = b
	}
	for _, name := range names {
		o.known[name] = err == nil
	}
	return err
}

// model gives a listener one rule per entry. An empty list becomes one rule that admits anyone, as it does.
func (o *balancers) model(ref rule.Ref, l listener) (*rule.Target, error) {
	if len(l.Balancers) == 0 {
		return nil, errors.New("it is on no load balancer")
	}
	if l.Status == "ERROR" {
		return nil, errors.New("it is in state ERROR, so its list may not be in force; have the load balancer failed over")
	}
	ref.ID, o.parents[l.ID] = l.ID, l.Balancers[0].ID
	t := octavia.New(ref, l.Port)
	t.Provider = o.byID[l.Balancers[0].ID].Provider
	t.OverriddenBy = o.byID[l.Balancers[0].ID].Groups
	if l.pending() {
		t.NotInForce = fmt.Sprintf("it is still %s after %s", l.Status, cloud.Patience)
	}
	sources := []rule.Source{{Kind: rule.Anyone}}
	if len(l.Allowed) > 0 {
		sources = nil
	}
	for _, text := range l.Allowed {
		p, err := rule.ParseLiveRange(text)
		if err != nil {
			return nil, err
		}
		sources = append(sources, rule.From(p))
	}
	slices.SortFunc(sources, rule.Source.Compare)
	for _, source := range slices.Compact(sources) {
		r := rule.Allow(rule.TCPPort(l.Port), source)
		r.ID = source.String()
		t.Rules = append(t.Rules, r)
	}
	setTags(t, l.Tags)
	return t, nil
}

// allowedCIDRs spells a listener's rules as the installers do: sorted as text. It is empty only on purpose.
func allowedCIDRs(rules []rule.Rule) []string {
	texts := []string{}
	for i := range rules {
		if source := rules[i].Source(); source.Kind == rule.Range {
			texts = append(texts, source.String())
		} else if len(rules) > 1 {
			texts = append(texts, rule.IPv4.Everywhere().String())
		}
	}
	if len(rules) == 0 {
		texts = append(texts, rule.Closed.String())
	}
	slices.Sort(texts)
	return slices.Compact(texts) // a repeat is a 500
}

func (o *balancers) write(ctx context.Context, t *rule.Target, rules []rule.Rule) error {
	body := map[string]map[string][]string{"listener": {"allowed_cidrs": allowedCIDRs(rules)}}
	if tags := listenerTags(t, rules); tags != nil {
		body["listener"]["tags"] = tags
	}
	err := o.call(ctx, http.MethodPut, listenersPath+"/"+url.PathEscape(t.ID), body, nil, nil)
	switch {
	case hasStatus(err, http.StatusNotFound):
		return conflict(err)
	case err != nil && !hasStatus(err, http.StatusConflict):
		return err
	}
	// A 409 means that the load balancer is busy with someone else's change, which may be to this list.
	if err := o.await(ctx, t); err != nil {
		return err
	}
	if err != nil {
		return conflict(err)
	}
	return nil
}

// await waits until the listener's load balancer has put its last change in force.
func (o *balancers) await(ctx context.Context, t *rule.Target) error {
	o.mu.Lock()
	id := o.parents[t.ID]
	o.mu.Unlock()
	_, err := cloud.Poll(ctx, busyDeadline, func() (struct{}, error) {
		var reply struct {
			Balancer balancer `json:"loadbalancer"`
		}
		err := o.call(ctx, http.MethodGet, balancersPath+"/"+url.PathEscape(id), nil, &reply, nil)
		switch status := reply.Balancer.Status; {
		case err == nil && status == "ACTIVE":
			return struct{}{}, nil
		case err == nil && strings.HasPrefix(status, "PENDING_"):
			return struct{}{}, fmt.Errorf("still %s after %s", status, busyDeadline)
		case err == nil:
			err = fmt.Errorf("it is in state %s", status)
		}
		return struct{}{}, backoff.Permanent(err)
	})
	if err != nil {
		return fmt.Errorf("waiting for load balancer %s: %s", id, err.Error()) // not wrapped: the write itself was not refused
	}
	return nil
}
