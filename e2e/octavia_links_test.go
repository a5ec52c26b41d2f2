package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func TestOctaviaLinksWithNoLimit(t *testing.T) {
	t.Parallel()
	w := kopsOctaviaWorld.make(t)
	w.sync(0, w.spec(both(office)))
	followed := make(chan struct{}, 100)
	w.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		query := c.URL.Query()
		switch {
		case !strings.HasSuffix(c.URL.Path, "/listeners"):
			return c.Forward()
		case query.Get("limit") == "None":
			return &faultproxy.Reply{Status: http.StatusBadRequest}
		case query.Has("marker"):
			followed <- struct{}{}
			query.Del("marker")
			c.URL.RawQuery = query.Encode()
			return c.Forward()
		}
		next := object{"rel": "next", "href": "http://127.0.0.1:1/v2/lbaas/listeners?limit=None&marker=last"}
		body, _ := json.Marshal(object{"listeners": []object{}, "listeners_links": []object{next}}) // Maps always marshal.
		return &faultproxy.Reply{Status: http.StatusOK, Body: body}
	})
	w.run(0, "diff", "-f", "cluster.yaml")
	equal(t, "the link was followed", len(followed) > 0, true)
}
