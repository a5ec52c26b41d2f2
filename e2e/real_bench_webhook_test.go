//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"
)

// reviewer is a webhook with a certificate of its own, and a client for it.
type reviewer struct {
	*server
	url    string
	client *http.Client
}

const clients = 50

func (u *user) startReviewer(program, dir string, certificate []byte, args ...string) *reviewer {
	port, roots := freePort(u.t), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &reviewer{u.serve(port, program, append(args, "--host=127.0.0.1", "--port="+port, "--cert-dir="+dir)...), "https://127.0.0.1:" + port + "/validate?timeout=30s",
		&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: clients}}}
}

// update returns the review of an edit of the first object in a spec.
func update(t testing.TB, old, edited string) []byte {
	asJSON := func(spec string) json.RawMessage {
		first, _, _ := strings.Cut(spec, "\n---\n")
		data, err := yaml.YAMLToJSON([]byte(first))
		must(t, err)
		return data
	}
	body, err := json.Marshal(object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": object{"uid": "1", "operation": "UPDATE",
		"namespace": "default", "userInfo": object{"username": "admin"}, "oldObject": asJSON(old), "object": asJSON(edited)}})
	must(t, err)
	return body
}

func (r *reviewer) review(body []byte) (string, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := r.client.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if err == nil && (!bytes.Contains(answer, []byte(`"allowed":true`)) || bytes.Contains(answer, []byte("did not check"))) {
		err = fmt.Errorf("%s: %s", reply.Status, answer)
	}
	return string(answer), err
}

// load sends reviews from several clients, and returns how long all took and how long each did.
func (r *reviewer) load(body []byte, n, clients int) (total time.Duration, each []time.Duration) {
	each = make([]time.Duration, n)
	var next atomic.Int64
	var g errgroup.Group
	start := time.Now()
	for range clients {
		g.Go(func() error {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				sent := time.Now()
				if _, err := r.review(body); err != nil {
					return err
				}
				each[i] = time.Since(sent)
			}
			return nil
		})
	}
	must(r.t, g.Wait())
	return time.Since(start), each
}

func (s *server) peakMiB() int {
	_, rest, _ := strings.Cut(readFile(s.t, fmt.Sprintf("/proc/%d/status", s.Process.Pid)), "VmHWM:")
	var kib int
	_, err := fmt.Sscan(rest, &kib)
	must(s.t, err)
	return kib >> 10
}

func percentile(times []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)*p/100]
}

// asStored returns a spec's cluster as an API server sends it to a webhook.
func asStored(b *testing.B, spec string) (stored string) {
	b.Run("start-up", func(b *testing.B) { // so that the server is gone before anything is timed
		k := newKube(b)
		k.apply(0, spec)
		stored = k.kubectl(0, "get", kopsClusters, "public.example.com", "-o", "yaml", "--show-managed-fields").stdout.String()
	})
	return stored
}

func BenchmarkWebhook(b *testing.B) {
	u := newUser(b)
	dir, certificate := certDir(b)
	developer(b, ".").start("go", "build", "-o", u.home, "./internal/floorwebhook").wait().exits(0)
	ours, floor := u.startReviewer("secgroups-webhook", dir, certificate), u.startReviewer("./floorwebhook", dir, certificate)
	bound := u.startReviewer("secgroups-webhook", dir, certificate, "--policy", u.write("policy.yaml", largePolicy()))
	typed := readFile(b, "testdata/kops-openstack/public/after.yaml")
	stored := asStored(b, typed)
	header("Edit", "Floor, reviews/s", "Ours", "Ratio", "Floor, p99", "Ours", "Ratio", "MiB")
	for _, edit := range []struct {
		ours                *reviewer
		name, spec, is, was string
	}{
		{ours, "Another field changes", stored, "\n  channel: none", "\n  channel: stable"},
		{ours, "A range leaves", stored, "\n  sshAccess:\n", "\n  sshAccess:\n  - 198.18.0.0/24\n"},
		{ours, "Another field changes; no managed fields", typed, "\n  channel: none", "\n  channel: stable"},
		{ours, "A range leaves; no managed fields", typed, "\n  sshAccess:\n", "\n  sshAccess:\n  - 198.18.0.0/24\n"},
		{bound, "A range leaves; 1,000 policy rules", stored, "\n  sshAccess:\n", "\n  sshAccess:\n  - 198.18.0.0/24\n"},
	} {
		ours := edit.ours
		const reviews, turns = 100_000, 20
		body := update(b, replace(b, edit.spec, edit.is, edit.was), edit.spec)
		var total [2]time.Duration
		var each [2][]time.Duration
		for range turns {
			for i, r := range []*reviewer{floor, ours} {
				took, times := r.load(body, reviews/turns, clients)
				total[i], each[i] = total[i]+took, append(each[i], times...)
			}
		}
		p99 := [2]time.Duration{percentile(each[0], 99), percentile(each[1], 99)}
		row(edit.name, int(reviews/total[0].Seconds()), int(reviews/total[1].Seconds()), ratio(total[0], total[1]), p99[0], p99[1], ratio(p99[1], p99[0]), ours.peakMiB())
		atMost(b, edit.name+", time", total[1], total[0]*100/80)
		atMost(b, edit.name+", p99", ratio(p99[1], p99[0]), 1.25)
		atMost(b, edit.name+", MiB", ours.peakMiB(), 49)
	}
}

// BenchmarkReviews times the whole review, stale rules and all, of each shape at its limit. Each has a new process, so
// that the peak memory is its own.
func BenchmarkReviews(b *testing.B) {
	const timeout, podMiB, atOnce = 3 * time.Second, 512, 20
	dir, certificate := certDir(b)
	header("Shape", "Small", "Time", "Large", "Time", "Ratio", "20 at once", "MiB", "Judged")
	for _, shape := range shapes() {
		ours := newUser(b).startReviewer("secgroups-webhook", dir, certificate)
		var took [2]time.Duration
		var body []byte
		for i, n := range shape.sizes() {
			body = update(b, shape.spec(n, 0), shape.spec(n, 1))
			_, times := ours.load(body, 11, 1)
			took[i] = percentile(times, 50)
		}
		together, _ := ours.load(body, atOnce, atOnce)

		answer, err := ours.review(body)
		must(b, err)
		judged := "whole"
		if strings.Contains(answer, "too many ") {
			judged = "in part"
		}

		row(shape.name, shape.sizes()[0], took[0], shape.largest, took[1], ratio(took[1], took[0]), together, ours.peakMiB(), judged)
		atMost(b, shape.name+", time", took[1], timeout/3)
		atMost(b, shape.name+", ten times the input", ratio(took[1], took[0]), 15)
		atMost(b, shape.name+", MiB", ours.peakMiB(), podMiB/2)
		must(b, ours.Process.Kill())
	}
}
