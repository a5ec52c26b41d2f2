// Package faultproxy stands between the plugin and a cloud on loopback. It counts calls, and delays or breaks them.
package faultproxy

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Call is one request.
type Call struct {
	// N counts from 1, since the last Set.
	N int
	*http.Request
	Payload []byte
	// Action is EC2's name for the call.
	Action       string
	Write, Login bool
	Start, End   time.Time

	proxy    *Proxy
	upstream string
}

// Reply is an answer. A nil one drops the connection.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// CutShort sends only half of the body.
	CutShort bool
}

// Hook answers a call, usually by way of Forward.
type Hook func(*Call) *Reply

// Proxy fronts the services of one cloud.
type Proxy struct {
	t      testing.TB
	client *http.Client

	mu     sync.Mutex
	fronts map[string]string
	calls  []*Call
	hook   Hook
}

// New returns a proxy that stops with the test.
func New(t testing.TB) *Proxy {
	// Neutron writes a reply's head and body apart. On a connection that is reused, the body can then wait 40 ms for a
	// delayed ACK, and the proxy would add more than it is told to.
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	return &Proxy{t: t, client: &http.Client{Transport: transport}, fronts: map[string]string{}}
}

// Front returns a URL that stands for a service's. The service's URL is replaced by it in every reply.
func (p *Proxy) Front(upstream string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fronts[upstream] == "" {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, upstream) }))
		p.t.Cleanup(server.Close)
		p.fronts[upstream] = server.URL
	}
	return p.fronts[upstream]
}

// Set starts counting anew, with a hook or, with nil, without one.
func (p *Proxy) Set(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls, p.hook = nil, hook
}

// Calls returns copies of the calls since the last Set.
func (p *Proxy) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := make([]Call, len(p.calls))
	for i, c := range p.calls {
		calls[i] = *c
	}
	return calls
}

// Writes counts the calls since the last Set that ask for a change.
func (p *Proxy) Writes() int {
	return len(slices.DeleteFunc(p.Calls(), func(c Call) bool { return !c.Write }))
}

// Delay is a hook that adds to the time of each call.
func Delay(d time.Duration) Hook {
	return func(c *Call) *Reply {
		time.Sleep(d)
		return c.Forward()
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, upstream string) {
	payload, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client was killed
	}
	c := &Call{Request: r, Payload: payload, Start: time.Now(), Login: strings.Contains(r.URL.Path, "token"), proxy: p, upstream: upstream}
	c.Write = r.Method != http.MethodGet && r.Method != http.MethodHead && !c.Login
	if form, err := url.ParseQuery(string(payload)); err == nil && form.Has("Action") {
		c.Action = form.Get("Action")
		c.Write = strings.HasPrefix(c.Action, "Authorize") || strings.HasPrefix(c.Action, "Revoke")
	}
	p.mu.Lock()
	p.calls = append(p.calls, c)
	c.N = len(p.calls)
	hook := p.hook
	p.mu.Unlock()

	if hook == nil {
		hook = (*Call).Forward
	}
	reply := hook(c)
	p.mu.Lock()
	c.End = time.Now()
	p.mu.Unlock()
	if reply == nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header)
	if r.Method != http.MethodHead {
		w.Header().Set("Content-Length", strconv.Itoa(len(reply.Body)))
	}
	w.WriteHeader(reply.Status)
	if reply.CutShort {
		reply.Body = reply.Body[:len(reply.Body)/2]
	}
	_, _ = w.Write(reply.Body) // the client was killed
}

// Forward passes the call on, also if the client has gone meanwhile.
func (c *Call) Forward() *Reply {
	request, err := http.NewRequestWithContext(context.WithoutCancel(c.Context()), c.Method, c.upstream+c.URL.RequestURI(), bytes.NewReader(c.Payload))
	if err != nil {
		return nil
	}
	request.Header = c.Header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := c.proxy.client.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil
	}
	response.Header.Del("Connection")
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	for upstream, front := range c.proxy.fronts {
		body = bytes.ReplaceAll(body, []byte(upstream), []byte(front))
		for _, values := range response.Header {
			values[0] = strings.ReplaceAll(values[0], upstream, front)
		}
	}
	return &Reply{Status: response.StatusCode, Header: response.Header, Body: body}
}
