//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// stage is a call's place in the order that the calls themselves demand. When the plugin happened to send it does not count.
type stage int

const (
	findingSpecs stage = iota
	readingSpecs
	readingInstanceGroups
	loggingIn
	reading
	// readingByID is for the reads that need what an earlier one found.
	readingByID
	adding
	// replacing is for the writes that replace a whole list.
	replacing
	removing
	readingAgain
	annotating
	stages
)

// bareInFlight bounds a bare client's calls at once. The test servers drop connections at 128.
const bareInFlight = 100

// bareRun is the floor of one run: its calls, by stage.
type bareRun [stages][]faultproxy.Call

// bareRunOf sorts a run's calls. It leaves out those that poll, since a bare client polls for as long as it has to.
func bareRunOf(calls []faultproxy.Call) *bareRun {
	var run bareRun
	written := false
	for _, c := range calls {
		if strings.Contains(c.URL.Path, "/operations/") || strings.Contains(c.URL.Path, "/loadbalancers/") {
			continue
		}
		s := stageOf(c)
		if written && (s == reading || s == readingByID) {
			s = readingAgain
		}
		written = written || c.Write
		run[s] = append(run[s], c)
	}
	if run[removing] == nil { // With no one to remove, a list need not wait for the additions.
		run[adding], run[replacing] = append(run[adding], run[replacing]...), nil
	}
	return &run
}

func stageOf(c faultproxy.Call) stage {
	path, query := c.URL.Path, c.URL.Query()
	switch {
	case c.Method == http.MethodPatch:
		return annotating
	case path == "/apis" || query.Get("prefix") == "kops/":
		return findingSpecs
	case strings.Contains(path, "/instancegroup/"):
		return readingInstanceGroups
	case strings.HasPrefix(path, "/apis/") || strings.HasPrefix(path, "/state"):
		return readingSpecs
	case c.Login:
		return loggingIn
	case c.Method == http.MethodDelete || strings.HasPrefix(c.Action, "Revoke"):
		return removing
	case c.Method == http.MethodPut:
		return replacing
	case c.Write:
		return adding
	case c.Action == "DescribeSecurityGroupRules" || c.Action == "DescribeTags" || query.Has("security_groups"):
		return readingByID
	}
	return reading
}

// ruleIDs holds the IDs of a cloud's rules, by what each rule is.
type ruleIDs map[line]string

var ruleID = regexp.MustCompile(`sgr-\w+|[0-9a-f]{8}-[0-9a-f-]{27}`)

// renumber makes the removals name the rules as they are now. A rule that has been made again has a new ID.
func (run *bareRun) renumber(then, now ruleIDs) {
	renamed := map[string]string{}
	for rule, id := range then {
		renamed[id] = now[rule]
	}
	rename := func(id string) string { return renamed[id] }
	for i := range run[removing] {
		c := &run[removing][i]
		c.URL.Path = ruleID.ReplaceAllStringFunc(c.URL.Path, rename)
		c.Payload = []byte(ruleID.ReplaceAllStringFunc(string(c.Payload), rename))
	}
}

// play sends each stage's calls side by side, from new connections, and decodes only what it must to wait for a write.
func (run *bareRun) play(b *testing.B) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: bareInFlight}}
	defer client.CloseIdleConnections()
	for _, calls := range run {
		var g errgroup.Group
		g.SetLimit(bareInFlight)
		for _, c := range calls {
			g.Go(func() error { return bareCall{b, client, c}.play() })
		}
		must(b, g.Wait())
	}
}

type bareCall struct {
	b      *testing.B
	client *http.Client
	faultproxy.Call
}

func (c bareCall) play() error {
	header, body, err := c.send(c.Method, "http://"+c.Host+c.URL.RequestURI(), c.Payload)
	if err != nil || c.Method != http.MethodPut {
		return err
	}
	if operation := header.Get("Azure-AsyncOperation"); operation != "" {
		return c.pollUntil(operation, `"Succeeded"`)
	}
	var reply struct {
		Listener struct{ LoadBalancers []struct{ ID string } }
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return err
	}
	return c.pollUntil("http://"+c.Host+"/v2.0/lbaas/loadbalancers/"+reply.Listener.LoadBalancers[0].ID, `"ACTIVE"`)
}

func (c bareCall) pollUntil(address, status string) error {
	for {
		_, body, err := c.send(http.MethodGet, address, nil)
		if err != nil || bytes.Contains(body, []byte(status)) {
			return err
		}
	}
}

func (c bareCall) send(method, address string, payload []byte) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(c.b.Context(), method, address, bytes.NewReader(payload))
	if err != nil {
		return nil, nil, err
	}
	request.Header = c.Header.Clone()
	request.Header.Del("If-Match") // The group has had other ETags since.
	reply, err := c.client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	// A store need not have every file that is looked for, nor a cloud every network.
	missing := method == http.MethodGet && reply.StatusCode == http.StatusNotFound
	if err == nil && reply.StatusCode >= http.StatusBadRequest && !missing {
		err = fmt.Errorf("%s %s: %s: %s", method, address, reply.Status, body)
	}
	return reply.Header, body, err
}
