//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// kube is a real API server and etcd, with an administrator.
type kube struct {
	*user
	kubeconfig, auditLog string
	server               *envtest.APIServer
}

// crds lists the kinds that we read, with their versions and their upstream definitions, if those are at hand.
var crds = []struct{ group, kind, version, upstream string }{
	{"kops.k8s.io", "Cluster", "v1alpha2", "kops/crds/kops.k8s.io_clusters.yaml"},
	{"kops.k8s.io", "InstanceGroup", "v1alpha2", "kops/crds/kops.k8s.io_instancegroups.yaml"},
	{"infrastructure.cluster.x-k8s.io", "AzureCluster", "v1beta1", "capz/infrastructure.cluster.x-k8s.io_azureclusters.yaml"},
	{"infrastructure.cluster.x-k8s.io", "OpenStackCluster", "v1beta2", "capo/infrastructure.cluster.x-k8s.io_openstackclusters.yaml"},
	{"infrastructure.cluster.x-k8s.io", "AWSCluster", "v1beta2", "capa/infrastructure.cluster.x-k8s.io_awsclusters.yaml"},
	{"infrastructure.cluster.x-k8s.io", "OpenStackClusterTemplate", "v1beta2", ""},
	{"infrastructure.cluster.x-k8s.io", "AWSClusterTemplate", "v1beta2", ""},
	{"controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "v1beta2", ""},
}

// fleetAccount is who the shipped CronJobs run as.
const fleetAccount = "system:serviceaccount:secgroups-fleet:secgroups-fleet"

// openCRD stands in for an upstream definition that is not at hand. It accepts any field.
const openCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]ss.%[2]s
  annotations:
    stand-in: "true"
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]ss}
  versions:
  - {name: %[4]s, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func newKube(t testing.TB) *kube {
	k := &kube{user: newUser(t)}
	k.kubeconfig, k.auditLog = filepath.Join(k.home, "kubeconfig"), filepath.Join(k.home, "audit.log")
	kubectl, err := exec.LookPath("kubectl")
	must(t, err)
	env := &envtest.Environment{BinaryAssetsDirectory: filepath.Dir(kubectl), UseExistingCluster: new(false),
		ControlPlaneStartTimeout: patienceForServers, ControlPlaneStopTimeout: patienceForServers}
	k.write("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{group: kops.k8s.io}]}]")
	// The folder keeps the certificates over a restart, and the last flag lets the server stop under open watches.
	env.ControlPlane.GetAPIServer().CertDir = t.TempDir()
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("audit-policy-file", filepath.Join(k.home, "audit.yaml")).Set("audit-log-path", k.auditLog).
		Set("shutdown-send-retry-after", "true")
	_, err = env.Start()
	must(t, err)
	t.Cleanup(func() { must(t, env.Stop()) })
	k.server = env.ControlPlane.GetAPIServer()
	k.write("kubeconfig", string(env.KubeConfig))
	k.user = k.with("KUBECONFIG=" + k.kubeconfig)

	all := ""
	for _, crd := range crds {
		text := fmt.Sprintf(openCRD, strings.ToLower(crd.kind), crd.group, crd.kind, crd.version)
		if os.Getenv("SECGROUPS_DATA") != "" && crd.upstream != "" {
			text = readFile(t, upstream(t, crd.upstream))
		}
		all += "---\n" + replace(t, text, "  annotations:\n", "  annotations:\n    api-approved.kubernetes.io: unapproved\n")
	}
	k.typing(all).kubectl(0, "create", "-f", "-", "--validate=false")
	k.kubectl(0, "apply", "-f", manifests(t, "base/secgroups.dev_securitygroupsets.yaml"))
	k.awaitCRDs()
	return k
}

// awaitCRDs waits until clients can discover every kind that has a CRD. That comes after the condition Established,
// for which kubectl cannot wait reliably: it fails on a CRD whose conditions are still null.
func (k *kube) awaitCRDs() {
	k.t.Helper()
	defined := strings.Fields(k.kubectl(0, "get", "crd", "-o", "jsonpath={.items[*].metadata.name}").stdout.String())
	eventually(k.t, "the CRDs to be served", func() bool {
		served := strings.Fields(k.start("kubectl", "api-resources", "-o", "name").wait().stdout.String())
		return sets.New(served...).HasAll(defined...)
	})
}

// awaitRight waits until a new role or binding has reached the API server's authorizer.
func (k *kube) awaitRight(account, verb, resource string) {
	k.t.Helper()
	eventually(k.t, account+"'s right to "+verb+" "+resource, func() bool {
		answer := k.start("kubectl", "auth", "can-i", verb, resource, "-A", "--as="+account).wait()
		return strings.TrimSpace(answer.stdout.String()) == "yes"
	})
}

// addAdministrator gives an account every right.
func (k *kube) addAdministrator(account string) {
	k.t.Helper()
	k.kubectl(0, "create", "clusterrolebinding", account, "--clusterrole=cluster-admin", "--user="+account)
	k.awaitRight(account, "*", "*")
}

func manifests(t testing.TB, path string) string {
	absolute, err := filepath.Abs(filepath.Join("..", "manifests", path))
	must(t, err)
	return absolute
}

func (u *user) kubectl(code int, args ...string) *result {
	u.t.Helper()
	return u.start("kubectl", args...).wait().exits(code)
}

func (u *user) apply(code int, spec string, flags ...string) *result {
	u.t.Helper()
	return u.typing(spec).kubectl(code, append([]string{"apply", "-f", "-"}, flags...)...)
}

// joins returns a cloud's user, who is now also this server's administrator.
func (k *kube) joins(u *user) *user { return u.with("KUBECONFIG=" + k.kubeconfig) }

// serviceAccount returns the variable that gives a process that account's rights and no others.
func (k *kube) serviceAccount(namespace, name string) string {
	config, err := clientcmd.LoadFromFile(k.kubeconfig)
	must(k.t, err)
	for _, login := range config.AuthInfos {
		login.ClientCertificateData, login.ClientKeyData = nil, nil
		login.Token = strings.TrimSpace(k.kubectl(0, "create", "token", name, "-n", namespace).stdout.String())
	}
	path := filepath.Join(k.home, name+".kubeconfig")
	must(k.t, clientcmd.WriteToFile(*config, path))
	return "KUBECONFIG=" + path
}

// containerArgs returns the arguments in the one workload of a kustomization.
func (u *user) containerArgs(kustomization string) (args []string) {
	rendered := u.kubectl(0, "kustomize", manifests(u.t, kustomization)).stdout.String()
	for _, doc := range strings.Split(rendered, "\n---\n") {
		if strings.Contains(doc, "containers:") {
			text := u.typing(doc).kubectl(0, "annotate", "--local", "-f", "-", "a=b", "-o", "jsonpath={..containers[0].args}").stdout.Bytes()
			must(u.t, json.Unmarshal(text, &args))
		}
	}
	return args
}

func TestRecordingsFromAnAPIServer(t *testing.T) {
	eachRecording(t, func(o *openStack, spec string) func() {
		u := newKube(o.t).joins(o.user)
		u.apply(0, spec)
		return func() { u.kubectl(0, "secgroups", "sync", "--yes").says("from API server https://127.0.0.1") }
	})
}

func TestAPIServerAsSource(t *testing.T) {
	t.Parallel()
	o, k := newOpenStack(t), newKube(t)
	o.addFleet(3)
	u := k.joins(o.user)
	u.run(2, "diff").says(`no cluster in namespace "default"`)
	for i := range 3 {
		namespace := strings.ReplaceAll(fleetName(i), ".", "-")
		u.kubectl(0, "create", "namespace", namespace)
		u.apply(0, kopsSpec(fleetName(i), "openstack", both(branch))+instanceGroup(fleetName(i), "Master"), "-n", namespace)
	}
	u.kubectl(0, "label", "clusters.kops.k8s.io", fleetName(1), "tier=prod", "-n", "c001-example-com")
	u.run(1, "diff", "-A", "-l", "tier=prod").says(fleetName(1)).omits(fleetName(0))
	u.with("KOPS_STATE_STORE=missing").run(1, "diff", "-n", "c002-example-com").says(fleetName(2)).omits(fleetName(0))
	u.with("KOPS_STATE_STORE=k8s://").run(1, "diff", fleetName(0)).says(fleetName(0)).omits(fleetName(1))
	u.run(1, "diff", "--state", "k8s://", "--all").says("in 3 of 3 clusters")
	u.run(2, "sync", "-A", "--allow-lockout").says("name the clusters")
	u.typing(u.kubectl(0, "get", "clusters.kops.k8s.io,instancegroups", "-A", "-o", "json").stdout.String()).run(1, "diff", "-f", "-").says("in 3 of 3 clusters")
	u.kubectl(0, "explain", "securitygroupset.spec.groups.rules.fromGroups").says("whose members are admitted")

	t.Log("kubectl completes cluster names through the shim")
	must(t, os.WriteFile(filepath.Join(u.home, "kubectl_complete-secgroups"), u.run(0, "completion", "kubectl").stdout.Bytes(), 0o755))
	u.with("PATH="+os.Getenv("PATH")+":"+u.home).kubectl(0, "__complete", "secgroups", "sync", "-A", "c00").says(fleetName(0) + "\n" + fleetName(1))

	t.Log("the CronJobs run with their own rights")
	u.kubectl(0, "apply", "-k", manifests(t, "overlays/fleet")).omits("Warning")
	k.awaitRight(fleetAccount, "list", kopsClusters)
	job := o.with(k.serviceAccount("secgroups-fleet", "secgroups-fleet"))
	job.run(1, k.containerArgs("overlays/fleet")...).says("in 3 of 3 clusters")
	job.run(0, "sync", "--yes", "-n", "c000-example-com").says("is synced, but secgroups.dev/last-applied could not be set")
	u.kubectl(0, "apply", "-k", manifests(t, "overlays/fleet-sync")).omits("Warning")
	k.awaitRight(fleetAccount, "patch", kopsClusters)
	job.with("SECGROUPS_POLICY="+manifests(t, "overlays/fleet-sync/policy.yaml")).run(2, k.containerArgs("overlays/fleet-sync")...).says("refused", "namespace").omits("added")
	job.run(0, k.containerArgs("overlays/fleet-sync")...).says("6 added, 6 removed").omits("could not be set")
	u.kubectl(0, "get", "clusters.kops.k8s.io", "-n", "c002-example-com", "-o", "yaml").says("secgroups.dev/last-applied")
}
