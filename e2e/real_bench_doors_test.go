//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// replay is the floor for any run that only reads: a bare client that sends the same calls, each as soon as those that
// had been answered before it are, and decodes nothing.
func replay(b *testing.B, calls []faultproxy.Call) {
	done := make([]chan struct{}, len(calls))
	for i := range calls {
		done[i] = make(chan struct{})
	}
	var wg sync.WaitGroup
	for i, c := range calls {
		wg.Go(func() {
			defer close(done[i])
			for k, earlier := range calls {
				if !earlier.End.IsZero() && earlier.End.Before(c.Start) {
					<-done[k]
				}
			}
			request, err := http.NewRequestWithContext(b.Context(), c.Method, "http://"+c.Host+c.URL.RequestURI(), bytes.NewReader(c.Payload))
			if err != nil {
				b.Error(err)
				return
			}
			request.Header = c.Header
			reply, err := http.DefaultClient.Do(request)
			if err != nil {
				b.Error(err)
				return
			}
			defer reply.Body.Close()
			if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode >= http.StatusBadRequest {
				b.Error(reply.Status, err)
			}
		})
	}
	wg.Wait()
}

// hosted is a synced cluster to which hosts can be added.
type hosted struct {
	*user
	proxy *faultproxy.Proxy
	// addHosts adds nodes, with or without a group that is not the installer's.
	addHosts func(n int, extra bool)
	// trips is the first release's number of round trips after the login.
	trips int
}

func hostedOnOpenStack(b *testing.B) hosted {
	o := newOpenStack(b)
	mastersID, nodesID := o.addKopsGroups(prod)
	o.addGroup(apiName)
	o.admin.call(http.MethodPut, o.neutron+"/quotas/"+o.project, object{"quota": object{"port": -1}}, nil)
	o.addKopsPort(prod, mastersID)
	o.sync(0, public(both(office)))
	return hosted{o.user, o.proxy, func(n int, extra bool) {
		groups := []string{nodesID}
		if extra {
			groups = append(groups, o.addGroup("extra", ingress("tcp/9100", office)))
		}
		for range n {
			o.addKopsPort(prod, groups...)
		}
	}, 1}
}

func hostedOnAWS(b *testing.B) hosted {
	a := newAWS(b)
	mastersID, nodesID, balancerID := a.addBalancedCluster()
	tags := map[string]string{"KubernetesCluster": prod}
	a.addInstances(1, tags, mastersID)
	a.addNLB("api-prod", map[string]string{"KubernetesCluster": prod, "Name": apiName}, balancerID)
	a.sync(0, awsSpec(both(office)))
	return hosted{a.user, a.proxy, func(n int, extra bool) {
		groups := []string{nodesID}
		if extra {
			groups = append(groups, a.addGroup("extra", ""))
		}
		a.addInstances(n, tags, groups...)
	}, 2}
}

// BenchmarkDoors times a cluster with no changes, as its hosts and their groups grow.
func BenchmarkDoors(b *testing.B) {
	header("Cloud", "Hosts", "Extra group", "Floor", "`diff`", "Calls", "Round trips", "Ratio", "Target", "MiB")
	for _, cloud := range []struct {
		name string
		make func(*testing.B) hosted
	}{{"OpenStack", hostedOnOpenStack}, {"AWS", hostedOnAWS}} {
		for _, hosts := range []int{3, 500} {
			h := cloud.make(b)
			h.addHosts(hosts-2, false)
			for _, extra := range []bool{false, true} {
				h.addHosts(1, extra)
				var ours, floors samples
				for range rounds {
					ours = append(ours, h.measure(h.proxy, 0, "diff", "-f", "cluster.yaml"))
					calls := h.proxy.Calls()
					floors = append(floors, timed(h.proxy, func() { replay(b, calls) }))
				}
				floor, got := floors.median(), ours.median()
				target := floor.took*115/100 + 60*time.Millisecond
				row(cloud.name, hosts, extra, floor.took, got.took, got.calls, got.trips, ratio(got.took, floor.took), target, got.mib)
				name := fmt.Sprint(cloud.name, ", ", hosts, " hosts, extra group ", extra)
				atMost(b, name, got.took, target)
				atMost(b, name+", round trips", got.trips, h.trips+map[bool]int{true: 1}[extra])
			}
		}
	}
}
