//go:build e2e

package e2e

import (
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// browse opens a page in headless Chromium, which can reach only loopback.
func (u *user) browse(address string, flags ...string) *result {
	flags = append(flags, "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--proxy-server=127.0.0.1:1",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+filepath.Join(u.home, "chromium"))
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	return u.start("chromium", append(flags, address)...).wait().exits(0)
}

func (u *user) screenshot(address string, flags ...string) image.Image {
	u.browse(address, append(flags, "--screenshot=page.png", "--window-size=1100,900")...)
	picture, err := png.Decode(strings.NewReader(readFile(u.t, u.home, "page.png")))
	must(u.t, err)
	return picture
}

func TestPageInABrowser(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	worst := troubledFleet(o, 30)
	page := o.run(2, "audit", "--state", "store", "--all", "-o", "html").stdout.String()
	var others atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && r.URL.Path != "/favicon.ico" {
			others.Add(1)
		}
		fmt.Fprint(w, page)
	}))
	defer server.Close()

	dom := o.browse(server.URL, "--dump-dom").stdout.String()
	section := func(start, end string) string {
		_, rest, _ := strings.Cut(dom, start)
		text, _, _ := strings.Cut(rest, end)
		return text
	}
	var attention []string
	for _, item := range strings.Split(section(`id="attention"`, "</ul>"), "<li>")[1:] {
		attention = append(attention, fleetNames.FindString(item))
	}
	equal(t, "what needs attention", attention, worst)
	grid := section(`id="grid"`, "</table>")
	equal(t, "the grid's first rows", fleetNames.FindAllString(grid, 3), worst)
	equal(t, "holes, marked in text", strings.Count(grid, "!! all traffic"), 1)
	equal(t, "a rule's description became an element", strings.Contains(dom, "<img"), false)
	equal(t, "other requests", others.Load(), 0)

	light, _, _, _ := o.screenshot(server.URL).At(2, 2).RGBA()
	dark, _, _, _ := o.screenshot(server.URL, "--blink-settings=preferredColorScheme=0").At(2, 2).RGBA()
	equal(t, "the page is light, and dark when asked", [2]bool{light > 0xc000, dark < 0x4000}, [2]bool{true, true})
}
