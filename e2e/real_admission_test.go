//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"
)

// admission is an API server with the shipped manifests, and the webhook as a process with the Deployment's arguments
// and its ServiceAccount's rights.
type admission struct {
	*kube
	webhook *server
	status  string
}

func newAdmission(t *testing.T, kustomization string, args ...string) *admission {
	t.Parallel()
	return newAdmissionAlone(t, kustomization, args...)
}

// newAdmissionAlone is for a test that makes its own load, and must not share the machine with others.
func newAdmissionAlone(t *testing.T, kustomization string, args ...string) *admission {
	a, port, statusPort := &admission{kube: newKube(t)}, freePort(t), freePort(t)
	a.kubectl(0, "apply", "-k", manifests(t, kustomization)).omits("Warning") // pod security would warn
	// No pod runs here, so the Service has to lead to this machine. The certificate is still checked for its name.
	a.kubectl(0, "delete", "service", "secgroups-webhook", "-n", "secgroups-system")
	a.kubectl(0, "create", "service", "externalname", "secgroups-webhook", "-n", "secgroups-system", "--external-name", "localhost")
	a.kubectl(0, "patch", "validatingwebhookconfiguration", "secgroups-webhook", "--type=json", "-p", `[{"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": `+port+`}]`)
	a.status = "127.0.0.1:" + statusPort
	a.webhook = a.with(a.serviceAccount("secgroups-system", "secgroups-webhook")).serve(port, "secgroups-webhook",
		slices.Concat(a.containerArgs(kustomization), args,
			[]string{"--host=127.0.0.1", "--port=" + port, "--status-address=" + a.status})...)
	eventually(t, "a warning", a.warns)
	return a
}

// warns reports whether the API server reaches the webhook.
func (a *admission) warns() bool {
	r := a.typing(kopsSpec("probe", "aws", both("0.0.0.0/2"))).kubectl(0, "create", "-f", "-", "--dry-run=server", "--validate=false")
	return strings.Contains(r.output(), "[broad-range")
}

const kopsClusters = "clusters.kops.k8s.io"

func (u *user) patch(code int, resource, name, patch string, flags ...string) *result {
	u.t.Helper()
	return u.kubectl(code, append([]string{"patch", resource, name, "--type=merge", "-p", patch}, flags...)...)
}

func TestEditSyncEdit(t *testing.T) {
	a := newAdmission(t, "base")
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	u := a.joins(o.user)
	u.apply(0, public(both(office, branch))).omits("Warning")
	u.kubectl(0, "secgroups", "sync", "--yes")

	const stale = "Warning: spec.sshAccess: " + branch + " still reaches SSH; run kubectl secgroups sync " + prod + " -n default [stale-rule]"
	editor := u.with(`KUBE_EDITOR=sed -i '/^  sshAccess:/,$ {/203.0.113/d}'`)
	editor.kubectl(0, "edit", kopsClusters, prod).says(stale)
	u.patch(0, kopsClusters, prod, `{"spec": {"channel": "alpha"}}`).
		says(branch+" still reaches SSH, unless it was closed since this object's sync of 20", "[stale-rule]")

	t.Log("Flux removes the fields of a manager whose name starts with kubectl")
	managed := u.kubectl(0, "get", kopsClusters, prod, "--show-managed-fields", "-o",
		`jsonpath={.metadata.managedFields[?(@.manager=="secgroups")]}`)
	managed.says("secgroups.dev/last-applied")

	t.Log("a range that is put back before a sync is not stale")
	u.patch(0, kopsClusters, prod, `{"spec": {"sshAccess": `+flowList([]string{branch, office})+`}}`).omits("Warning")
	editor.kubectl(0, "edit", kopsClusters, prod).says(stale)

	u.kubectl(0, "secgroups", "sync", prod, "-n", "default", "--yes").omits("Warning")
	o.admits(nodes, "tcp/22", office)
	u.patch(0, kopsClusters, prod, `{"spec": {"channel": "stable"}}`).omits("Warning")
}

func TestWarnMode(t *testing.T) {
	a := newAdmission(t, "base")
	const open = "spec.sshAccess[1]: 0.0.0.0/0 opens SSH to everyone [world-open in prod.example.com]"
	opened := public(lists{[]string{office, anyone}, []string{office}})
	a.typing(opened).kubectl(0, "create", "-f", "-", "--dry-run=server").says("Warning: " + open)
	a.typing(opened).kubectl(1, "create", "-f", "-", "--dry-run=server", "--warnings-as-errors")
	a.apply(0, public(both(office)), "--server-side").omits("Warning")
	a.apply(0, opened, "--server-side").says(open)
	a.patch(0, kopsClusters, prod, `{"spec": {"channel": "alpha"}}`).omits("Warning")
	a.patch(0, kopsClusters, prod, `{"spec": {"kubernetesApiAccess": null}}`).says("[lockout", office+" still reaches the API")
	a.patch(0, kopsClusters, prod, `{"spec": {"nodePortAccess": ["a\nb\u001b"]}}`).says(`"a\nb\x1b" is not an address range`)

	t.Log("hundreds of findings are summed up, worst first")
	a.patch(0, kopsClusters, prod, `{"spec": {"sshAccess": `+flowList(hosts(300))+`}}`)
	many := a.patch(0, kopsClusters, prod, `{"spec": {"sshAccess": ["::/0"]}}`).says("294 more findings (294 stale-rule)")
	equal(t, "the first warning is the worst", strings.HasPrefix(many.stderr.String(), "Warning: spec.sshAccess[0]: ::/0 opens SSH"), true)
	a.kubectl(0, "delete", kopsClusters, prod).omits("Warning")

	t.Log("a client that drops warnings does not hide the finding")
	_, metrics := get(t, http.DefaultClient, "http://"+a.status+"/metrics")
	for where, text := range map[string][2]string{
		"audit log": {readFile(t, a.auditLog), `"validate.secgroups.dev/world-open":"spec.sshAccess[1]: 0.0.0.0/0 opens SSH to everyone"`},
		"log":       {a.webhook.log(), open},
		"metrics":   {metrics, `secgroups_webhook_findings_total{id="world-open",kind="Cluster"} 4`},
		"check":     {a.typing(opened).run(1, "check", "-f", "-").output(), open},
	} {
		equal(t, "the "+where+" holds "+text[1], strings.Contains(text[0], text[1]), true)
	}
	equal(t, "the ServiceAccount was refused something", strings.Contains(a.webhook.log(), "forbidden"), false)
}

func TestDenyMode(t *testing.T) {
	a := newAdmission(t, "overlays/deny")
	a.apply(1, public(both(anyone))).says("denied the request", "secgroups.dev/allow-world")
	a.apply(1, public(both("192.0.2.7/24"))).says("has host bits set")
	a.apply(0, public(both(office, branch)))
	a.apply(0, public(both(office))).says("[stale-rule]")
	a.apply(1, public(lists{})).says("secgroups.dev/allow-lockout")
	a.apply(0, annotated(t, public(lists{api: []string{office}}), "secgroups.dev/allow-lockout", "sshAccess"))
	a.apply(0, annotated(t, public(lists{[]string{anyone}, []string{office}}), "secgroups.dev/allow-world", "sshAccess")).says("accepted")

	t.Log("an old object that is open to the world can still be edited and deleted")
	a.patch(0, kopsClusters, prod, `{"metadata": {"annotations": null, "finalizers": ["example.com/hold"]}}`)
	a.kubectl(0, "delete", kopsClusters, prod, "--wait=false")
	a.patch(0, kopsClusters, prod, `{"metadata": {"finalizers": null}}`)
	a.kubectl(1, "get", kopsClusters, prod).says("NotFound")

	t.Log("CAPZ")
	a.apply(1, capzCluster(capzRule("allow_ssh", 2200, "22", "source: "+office))).says("the default rule allow_apiserver that CAPZ adds opens the API")
	a.apply(0, capzSpec(both(office))).says("nodes-cut-off").omits("world-open", "stale-rule")
	a.apply(0, capzSpec(lists{[]string{branch}, []string{office}})).says("CAPZ never applies this edit of rule allow_ssh", office+" still reaches SSH")
	const controller = "system:serviceaccount:capz-system:capz-manager"
	a.addAdministrator(controller)
	a.apply(1, capzSpec(both(anyone)))
	a.apply(0, capzSpec(both(anyone)), "--as="+controller)

	t.Log("CAPO")
	capo := func(l lists) string { return replace(t, capoSpec(l), capoStatus, "") }
	a.apply(1, replace(t, capo(both(office)), "secgroups.dev/allow-world", "example.com/other")).says("accept it with secgroups.dev/allow-world=built-in")
	a.apply(0, capo(both(office, branch))).says("built-in rule", "accepted")
	a.apply(0, capo(both(office))).omits("stale-rule")
	a.apply(1, capo(lists{ssh: []string{office}})).says("an empty list opens the API to everyone")

	t.Log("SecurityGroupSet")
	a.apply(0, tectonic("false")).omits("Warning")
	a.apply(1, tectonic("false")+"  groups: [{name: extra, rules: [{protocol: tcp, ports: 10250, from: [0.0.0.0/0]}]}]\n").says("opens the kubelet to everyone")
	a.apply(1, tectonic("false")+"  roles: {node: [{group: wroker}]}\n").says("did you mean worker")

	t.Log("on SIGTERM it reports that it is not ready and goes on serving, and once it is down it blocks no one")
	must(t, a.webhook.Process.Signal(syscall.SIGTERM))
	eventually(t, "not ready", func() bool {
		status, _ := get(t, http.DefaultClient, "http://"+a.status+"/readyz")
		return status != http.StatusOK
	})
	equal(t, "it still warns", a.warns(), true)
	must(t, a.webhook.Wait())
	a.apply(0, public(both(anyone))).omits("Warning")
}

func TestCertificateRotationUnderLoad(t *testing.T) {
	a := newAdmission(t, "overlays/deny")
	secret := func(key string) string {
		return a.kubectl(0, "get", "secret", "secgroups-webhook-cert", "-n", "secgroups-system", "-o", "jsonpath={.data."+key+"}").stdout.String()
	}
	// A certificate that is missing is replaced just like one that is about to expire.
	for name, patch := range map[string]string{"certificate": `{"data": {"tls.crt": null}}`, "CA": `{"data": null}`} {
		before := secret(`tls\.crt`)
		var load []*result
		for i := range 3 {
			var specs []string
			for j := range 150 {
				specs = append(specs, kopsSpec(fmt.Sprint("load-", i, "-", j), "aws", both("0.0.0.0/2")))
			}
			load = append(load, a.typing(strings.Join(specs, "---\n")).start("kubectl", "create", "-f", "-", "--dry-run=server", "--validate=false"))
		}
		seen := len(a.webhook.log())
		eventually(t, "the load", func() bool { return len(a.webhook.log()) > seen })
		a.patch(0, "secret", "secgroups-webhook-cert", patch, "-n", "secgroups-system")
		eventually(t, "a new "+name, func() bool { return !slices.Contains([]string{"", before}, secret(`tls\.crt`)) })
		for _, r := range load {
			equal(t, "edits that were checked while the "+name+" changed", strings.Count(r.wait().exits(0).stderr.String(), "sshAccess[0]"), 150)
		}
		eventually(t, "the CA in the configuration", func() bool {
			return secret(`ca\.crt`) == a.kubectl(0, "get", "validatingwebhookconfiguration", "secgroups-webhook", "-o", "jsonpath={..caBundle}").stdout.String()
		})
		eventually(t, "a warning", a.warns)
	}
}

// certDir returns a folder with a certificate for 127.0.0.1, and the certificate.
func certDir(t testing.TB) (dir string, certificate []byte) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o644))
	return dir, certificate
}

// The API server admits an edit whose review takes longer than the shipped time-out. It also does so if other tests
// starve it of CPU, which no webhook can prevent; docs/webhook.md has that limit.
func TestDenyModeCannotBeOutwaited(t *testing.T) {
	a := newAdmissionAlone(t, "overlays/deny")
	costly := func(shift int, more string) string {
		ranges := hosts(40_000)[20_000*shift:]
		text := groupOf(nil, 1000, func(i int) (string, []string) { return nestedPorts(i), ranges[20*i:][:20] })
		return replace(t, text, "rules: [", "rules: ["+more)
	}
	eventually(t, "the set to be stored", func() bool { // A slow machine may be told to try again.
		return !strings.Contains(a.typing(costly(0, "")).start("kubectl", "create", "-f", "-").wait().output(), "try again")
	})

	opened := a.write("opened.yaml", costly(1, "{protocol: tcp, ports: 22, from: [0.0.0.0/0]}, "))
	var edits []*result
	for range 20 {
		edits = append(edits, a.start("kubectl", "replace", "--validate=false", "-f", opened))
	}
	for _, edit := range edits {
		edit.wait().exits(1).says("denied the request")
	}
	a.kubectl(0, "get", "securitygroupset", "a", "-o", "json").omits(anyone)
	eventually(t, "the cause to be named", func() bool {
		return strings.Contains(a.start("kubectl", "replace", "-f", opened).wait().exits(1).output(), "opens SSH to everyone")
	})
}

func TestDenyModeForClusterAPI(t *testing.T) {
	a := newAdmission(t, "overlays/deny")
	object := func(kind, spec string) string {
		if strings.HasSuffix(kind, "Template") {
			spec = "template: {spec: {" + spec + "}}"
		}
		group := "infrastructure"
		if strings.Contains(kind, "ControlPlane") {
			group = "controlplane"
		}
		return fmt.Sprintf("{apiVersion: %s.cluster.x-k8s.io/v1beta2, kind: %s, metadata: {name: prod}, spec: {%s}}", group, kind, spec)
	}

	const narrow = "region: eu-west-1, network: {nodePortIngressRuleCidrBlocks: [" + office + "]}, controlPlaneLoadBalancer: " +
		"{ingressRules: [{description: Office, protocol: tcp, fromPort: 6443, toPort: 6443, cidrBlocks: [" + office + "]}]}"
	for _, kind := range []string{"AWSCluster", "AWSClusterTemplate"} {
		a.apply(1, object(kind, "region: eu-west-1")).says("controlPlaneLoadBalancer.ingressRules", "nodePortIngressRuleCidrBlocks")
		a.apply(0, object(kind, narrow)).omits("world-open")
	}
	a.apply(1, object("AWSManagedControlPlane", "region: eu-west-1")).says("endpointAccess.publicCIDRs")
	a.apply(0, object("AWSManagedControlPlane", "endpointAccess: {publicCIDRs: ["+office+"]}"))

	t.Log("a template is judged where it is edited, and Cluster API may copy it")
	const openAPI = "identityRef: {name: prod, cloudName: prod}, apiServer: {managedLoadBalancer: {enabled: true}}, managedSecurityGroups: {}"
	const controller = "system:serviceaccount:capi-system:capi-manager"
	a.addAdministrator(controller)
	a.apply(1, object("OpenStackClusterTemplate", openAPI)).says("spec.template.spec", "opens the API to everyone")
	a.apply(1, object("OpenStackCluster", openAPI))
	a.apply(0, object("OpenStackCluster", openAPI), "--as="+controller).says("world-open")
	equal(t, "its findings are logged", strings.Contains(a.webhook.log(), `"user":"`+controller), true)
}
