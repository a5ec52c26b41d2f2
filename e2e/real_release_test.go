//go:build e2e

package e2e

import (
	"crypto/x509"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// developer runs commands in a folder with this process's own environment, which has the Go caches.
func developer(t testing.TB, dir string) *user { return &user{t: t, home: dir, env: os.Environ()} }

// TestRelease builds a release from a fresh clone of the last commit, and uses it as a newcomer would.
func TestRelease(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("..")
	must(t, err)
	const platform = runtime.GOOS + "/" + runtime.GOARCH
	archive := filepath.Join("dist", "kubectl-secgroups_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")
	release := func(targets ...string) *user {
		d := developer(t, t.TempDir())
		d.start("git", "clone", "--quiet", "file://"+root, ".").wait().exits(0)
		d.start("make", append(targets, "PLATFORMS="+platform)...).wait().exits(0)
		return d
	}
	d := release("dist", "images")
	equal(t, "the checksums of a second build", readFile(t, release("dist").home, "dist/checksums.txt"), readFile(t, d.home, "dist/checksums.txt"))
	d.start("validate-krew-manifest", "-manifest", "dist/secgroups.yaml", "-skip-install").wait().exits(0)

	t.Run("krew", func(t *testing.T) {
		o := newOpenStack(t)
		o.addKopsGroups(prod)
		// The PATH has kubectl and krew, and not the checkout's own binary.
		krewRoot := filepath.Join(o.home, ".krew")
		u := o.with("KREW_ROOT="+krewRoot, "KREW_NO_UPGRADE_CHECK=1", "PATH="+strings.Join([]string{filepath.Join(krewRoot, "bin"), filepath.Join(os.Getenv("TOOLS"), "bin"), "/usr/bin"}, ":"))
		u.kubectl(1, "secgroups", "version")
		u.start("git", "init", "--quiet", ".krew/index/default").wait().exits(0) // krew would fetch its index
		u.start("krew", "install", "--manifest", filepath.Join(d.home, "dist/secgroups.yaml"), "--archive", filepath.Join(d.home, archive)).wait().exits(0)
		licenses, _ := filepath.Glob(filepath.Join(krewRoot, "store/secgroups/*/LICENSE")) // the pattern is valid
		equal(t, "installed licences", len(licenses), 1)
		u.kubectl(0, "secgroups", "version").says("kubectl secgroups v")
		u.kubectl(0, "secgroups", "demo").says("4 added, 4 removed")
		u.kubectl(0, "secgroups", "sync", "--yes", "-f", u.write("cluster.yaml", public(both(office))))
		o.admits(nodes, "tcp/22", office)
		u.start("krew", "uninstall", "secgroups").wait().exits(0)
		u.kubectl(1, "secgroups", "version")
	})

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		developer(t, d.home).with("GOBIN="+bin).start("go", "install", "-tags=", "./cmd/kubectl-secgroups").wait().exits(0)
		newUser(t, "PATH="+bin).kubectl(0, "secgroups", "demo").says("4 added, 4 removed")
	})

	t.Run("webhook image", func(t *testing.T) {
		u, entrypoint := unpack(t, d.home, "secgroups-webhook")
		dir, certificate := certDir(t)
		must(t, os.Rename(dir, filepath.Join(u.container.Chroot, "certs")))
		r := u.startReviewer(entrypoint, "/certs", certificate, append(newUser(t).containerArgs("base"), "--status-address=127.0.0.1:"+freePort(t))...)
		answer, err := r.review(update(t, public(both(office)), public(both(anyone))))
		equal(t, "it warns: "+answer, err == nil && strings.Contains(answer, "world-open"), true)
	})

	t.Run("plugin image", func(t *testing.T) {
		u, entrypoint := unpack(t, d.home, "kubectl-secgroups")
		equal(t, "it has CA roots", x509.NewCertPool().AppendCertsFromPEM([]byte(readFile(t, u.container.Chroot, "etc/ssl/certs/ca-certificates.crt"))), true)
		o, k := newOpenStack(t), newKube(t)
		o.addKopsGroups(prod)
		k.apply(0, public(both(office)))
		k.kubectl(0, "apply", "-k", manifests(t, "overlays/fleet-sync"))
		k.awaitRight(fleetAccount, "patch", kopsClusters)
		kubeconfig := strings.TrimPrefix(k.serviceAccount("secgroups-fleet", "secgroups-fleet"), "KUBECONFIG=")
		must(t, os.WriteFile(filepath.Join(u.container.Chroot, "kubeconfig"), []byte(readFile(t, kubeconfig)), 0o644))
		u.env = append(append(o.env, u.env...), "KUBECONFIG=/kubeconfig", "XDG_STATE_HOME=/tmp")
		u.start(entrypoint, k.containerArgs("overlays/fleet")...).wait().exits(1)
		u.start(entrypoint, k.containerArgs("overlays/fleet-sync")...).wait().exits(0)
		o.admits(nodes, "tcp/22", office)
	})
}

// unpack returns a user whose processes see only an image's files, and run as the image's user.
func unpack(t *testing.T, checkout, name string) (u *user, entrypoint string) {
	index, err := layout.ImageIndexFromPath(filepath.Join(checkout, "dist/images", name))
	must(t, err)
	manifest, err := index.IndexManifest()
	must(t, err)
	image, err := index.Image(manifest.Manifests[0].Digest)
	must(t, err)
	file, err := image.ConfigFile()
	must(t, err)
	const nonRoot = 65532
	equal(t, "user", file.Config.User, "65532:65532")
	files, err := io.ReadAll(mutate.Extract(image))
	must(t, err)
	root := t.TempDir()
	developer(t, root).typing(string(files)).start("tar", "-xp").wait().exits(0)
	must(t, os.Chmod(root, fs.ModePerm&^0o022))
	return &user{t: t, home: "/", env: file.Config.Env,
		container: &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: nonRoot, Gid: nonRoot}}}, file.Config.Entrypoint[0]
}
