//go:build !e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func TestAzureStackHubHasAnOlderAPI(t *testing.T) {
	a := capzProject(t)
	a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if strings.Contains(c.URL.Path, "/networkSecurityGroups/") && c.URL.Query().Get("api-version") != "2018-11-01" {
			refusal := `{"error": {"code": "NoRegisteredProviderFound"}}`
			return &faultproxy.Reply{Status: http.StatusBadRequest, Body: []byte(refusal)}
		}
		return c.Forward()
	})
	a.sync(0, capzSpec(both(office, vpn)))
	equal(t, "writes", a.proxy.Writes(), 1)
}

func TestAzureTakesSourcesUpToItsLimit(t *testing.T) {
	a := capzProject(t)
	a.typing(capzSpec(both(hosts(3000)...))).run(1, "diff", "-f", "-").omits("exceed")
}
