//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"secgroups.dev/kubectl-secgroups/e2e/internal/awssim"
	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// fleet is some kOps clusters in one account, with hosts and with no access rules yet.
type fleet struct {
	*user
	proxy *faultproxy.Proxy
	size  int
	// spec returns the cluster object of one of them.
	spec func(i int, l lists) string
	// ruleIDs covers the rules that a benchmark adds or removes.
	ruleIDs func() ruleIDs
}

// openStackFleet puts the API of the clusters that balanced picks behind Octavia.
func openStackFleet(b *testing.B, size int, balanced func(i int) bool) *fleet {
	o := newOpenStack(b)
	o.admin.call(http.MethodPut, o.neutron+"/quotas/"+o.project, object{"quota": object{"port": -1}}, nil)
	balancers := map[string]string{}
	for i := range size {
		name := fleetName(i)
		mastersID, nodesID := o.addGroup("masters."+name), o.addGroup("nodes."+name)
		o.addKopsHosts(name, 2, mastersID, nodesID)
		if balanced(i) {
			o.addRules(mastersID, ingress("tcp/443", "10.0.0.0/16"))
			balancers["api."+name] = o.addBalancer("api." + name)
		} else {
			o.addGroup("api." + name)
		}
	}
	for name, id := range balancers {
		o.addListener(id, name, 443, office)
	}

	spec := func(i int, l lists) string {
		if balanced(i) {
			return kopsSpec(fleetName(i), "openstack", l, balancedAPI, octaviaBlock)
		}
		return kopsSpec(fleetName(i), "openstack", l)
	}
	return &fleet{o.user, o.proxy, size, spec, func() ruleIDs {
		var reply neutronGroup
		query := url.Values{"project_id": {o.project}, "remote_ip_prefix": {branch, vpn, hotel}}
		o.call(http.MethodGet, o.neutron+"/security-group-rules?"+query.Encode(), nil, &reply)
		ids := ruleIDs{}
		for _, r := range reply.Rules {
			ids[recordedRule{neutronRule: r}.line(r.Group)] = r.ID
		}
		return ids
	}}
}

// awsFleet is on the simulator, since moto's own time would hide ours.
func awsFleet(b *testing.B, size int) *fleet {
	a := connectAWS(b, awssim.Start(b).URL)
	for i := range size {
		name := fleetName(i)
		mastersID, nodesID, balancerID := a.addGroup("masters."+name, name), a.addGroup("nodes."+name, name), a.addGroup("api-elb."+name, name)
		a.allow(mastersID, "tcp/443", balancerID)
		a.addInstances(1, map[string]string{"KubernetesCluster": name}, mastersID)
		a.addInstances(1, map[string]string{"KubernetesCluster": name}, nodesID)
		a.addNLB(fmt.Sprint("api-", i), map[string]string{"KubernetesCluster": name, "Name": "api." + name}, balancerID)
	}

	spec := func(i int, l lists) string { return kopsSpec(fleetName(i), "aws", l, balancedAPI) }
	return &fleet{a.user, a.proxy, size, spec, func() ruleIDs {
		ids := ruleIDs{}
		for pages := ec2.NewDescribeSecurityGroupRulesPaginator(a.ec2, nil); pages.HasMorePages(); {
			page, err := pages.NextPage(b.Context())
			must(b, err)
			for _, r := range page.SecurityGroupRules {
				ids[line{Target: *r.GroupId, Traffic: *r.IpProtocol, Source: aws.ToString(r.CidrIpv4)}] = *r.SecurityGroupRuleId
			}
		}
		return ids
	}}
}

func azureFleet(b *testing.B, size int) *fleet {
	a := newAzure(b)
	for i := range size {
		a.Set(nsgID(fleetName(i), fleetName(i)), nsgRule("DenyAllToControlPlane", 4001, "Deny", "*", "*"))
	}
	spec := func(i int, l lists) string { return kopsSpec(fleetName(i), "azure", l) }
	return &fleet{a.user, a.proxy, size, spec, func() ruleIDs { return nil }}
}

// files returns a state store's files, in which every tenth cluster has other lists and the label "edited".
func (f *fleet) files(usual, edited lists) map[string]string {
	files := map[string]string{}
	for i := range f.size {
		name := fleetName(i)
		files[name+"/config"] = f.spec(i, usual)
		if i%10 == 0 {
			files[name+"/config"] = replace(f.t, f.spec(i, edited), "metadata:\n", "metadata:\n  labels: {edited: 'true'}\n")
		}
		for _, role := range []string{"Master", "Node"} {
			group := strings.ToLower(role)
			files[name+"/instancegroup/"+group] = replace(f.t, instanceGroup(name, role), "name: "+group, "name: "+group+"."+name)
		}
	}
	return files
}

// specPlace is where specs are kept.
type specPlace struct {
	name string
	*user
	flags []string
	// reset takes away what a sync has noted beside the specs.
	reset func()
}

func (f *fleet) inFiles(files map[string]string) specPlace {
	for key, text := range files {
		f.write("specs/"+key+".yaml", text)
	}
	return specPlace{"files", f.user, []string{"-R", "-f", "specs"}, func() {}}
}

// remembered returns an endpoint that asks moto each question once, and then repeats the answer. Its own time would hide ours.
func remembered(t testing.TB, moto string) string {
	var answers sync.Map
	cache := faultproxy.New(t)
	cache.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		answer, _ := answers.LoadOrStore(c.Method+c.URL.String(), sync.OnceValue(c.Forward))
		return answer.(func() *faultproxy.Reply)()
	})
	return cache.Front(moto)
}

func (f *fleet) inS3(files map[string]string) specPlace {
	put, bucket := startS3(f.t)
	for key, text := range files {
		put("kops/"+key, text)
	}
	u := f.with("S3_ENDPOINT="+f.proxy.Front(remembered(f.t, bucket)), "S3_ACCESS_KEY_ID=test", "S3_SECRET_ACCESS_KEY=aws-secret-key")
	flags := []string{"--state", "s3://state/kops", "--all"}
	if f.size == 1 {
		flags[2] = fleetName(0)
	}
	return specPlace{"S3", u, flags, func() {}}
}

func (f *fleet) inAPIServer(k *kube, files map[string]string) specPlace {
	namespace := strings.ToLower(strings.NewReplacer("/", "-", "_", "-").Replace(f.t.Name()))
	k.kubectl(0, "create", "namespace", namespace)
	var all strings.Builder
	for _, text := range files {
		all.WriteString("---\n" + text)
	}
	k.apply(0, all.String(), "--server-side", "-n", namespace)

	// The fault proxy speaks no TLS, so another one stands behind it.
	config, err := clientcmd.BuildConfigFromFlags("", k.kubeconfig)
	must(f.t, err)
	address, err := url.Parse(config.Host)
	must(f.t, err)
	plain := httputil.NewSingleHostReverseProxy(address)
	plain.Transport, err = rest.TransportFor(config)
	must(f.t, err)
	server := httptest.NewServer(plain)
	f.t.Cleanup(server.Close)

	flags := []string{"--server", f.proxy.Front(server.URL), "-n", namespace, "--all"}
	return specPlace{"API server", f.user, flags, func() {
		k.kubectl(0, "annotate", "clusters.kops.k8s.io", "-n", namespace, "-l", "edited", "secgroups.dev/last-applied-")
	}}
}
