package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/azuresim"
	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// lists are the two access lists of a spec.
type lists struct{ ssh, api []string }

// place is where a list lands. family is "4" or "6" if it takes only one.
type place struct{ target, traffic, family string }

// world is one installer on one cloud, with foreign rules in it. The shared suites run on every world.
type world struct {
	*user
	proxy    *faultproxy.Proxy
	spec     func(lists) string
	ssh, api []place
	state    func() []line
	// tamper lets a source in on SSH by hand.
	tamper func(source string)
	// reserved sources are the installer's own in the places.
	reserved []string
	// noIPv6 and noEmpty say what the installer's spec cannot express.
	noIPv6, noEmpty bool

	// others is everything outside the places, which must never change.
	others []line
}

type worldMaker struct {
	name string
	make func(testing.TB) *world
}

// start returns a world that has been synced to the lists.
func (m worldMaker) start(t testing.TB, l lists) *world {
	t.Helper()
	w := m.make(t)
	foreign := w.outside(w.state())
	w.sync(0, w.spec(l), "--allow-world")
	w.others = w.outside(w.state())
	for _, f := range foreign {
		if !slices.Contains(w.others, f) {
			t.Errorf("the first sync lost %v", f)
		}
	}
	w.matches(l)
	return w
}

func eachWorld(t *testing.T, test func(*testing.T, worldMaker)) {
	t.Parallel()
	for _, m := range worlds {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

func (w *world) outside(lines []line) []line {
	return slices.DeleteFunc(slices.Clone(lines), func(l line) bool {
		return !strings.HasSuffix(l.Source, ")") && !slices.Contains(w.reserved, l.Source) &&
			slices.ContainsFunc(slices.Concat(w.ssh, w.api), func(p place) bool { return p.target == l.Target && p.traffic == l.Traffic })
	})
}

// eachPlace gives the live ranges of every place, and a function that picks a spec's entries for it.
func (w *world) eachPlace(lines []line, visit func(p place, live []string, of func(lists) []string)) {
	for i, p := range slices.Concat(w.ssh, w.api) {
		live := slices.DeleteFunc(sources(lines, p.target, p.traffic), func(s string) bool {
			return strings.HasSuffix(s, ")") || s == "127.0.0.1/32" || slices.Contains(w.reserved, s)
		})
		visit(p, live, func(l lists) []string {
			entries := l.api
			if i < len(w.ssh) {
				entries = l.ssh
			}
			return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(entries))), func(s string) bool {
				return p.family != "" && strings.Contains(s, ":") != (p.family == "6")
			})
		})
	}
}

// matches checks promises 1 and 3: the places hold exactly the lists, and nothing else has changed.
func (w *world) matches(l lists) {
	w.t.Helper()
	lines := w.state()
	w.eachPlace(lines, func(p place, live []string, of func(lists) []string) { equal(w.t, fmt.Sprint(p), live, of(l)) })
	equal(w.t, "the other rules", w.outside(lines), w.others)
}

// between checks promise 4 midway: whoever is in both specs gets in, and no one who is in neither.
func (w *world) between(from, to lists) {
	w.t.Helper()
	lines := w.state()
	w.eachPlace(lines, func(p place, live []string, of func(lists) []string) {
		for _, source := range of(to) {
			if slices.Contains(of(from), source) && !slices.Contains(live, source) {
				w.t.Errorf("%s is locked out of %v", source, p)
			}
		}
		gone := slices.ContainsFunc(of(from), func(s string) bool { return !slices.Contains(live, s) })
		if gone && slices.ContainsFunc(of(to), func(s string) bool { return !slices.Contains(live, s) }) {
			w.t.Errorf("%v lost a source before it had all the new ones: %v", p, live)
		}
		for _, source := range live {
			if !slices.Contains(of(from), source) && !slices.Contains(of(to), source) {
				w.t.Errorf("%s, which is in neither spec, gets into %v", source, p)
			}
		}
	})
	equal(w.t, "the other rules midway", w.outside(lines), w.others)
}

// watched wraps a hook so that the world is checked after every write.
func (w *world) watched(from, to lists, hook faultproxy.Hook) faultproxy.Hook {
	var mu sync.Mutex
	return func(c *faultproxy.Call) *faultproxy.Reply {
		reply := hook(c)
		if c.Write && c.Context().Err() == nil {
			mu.Lock()
			defer mu.Unlock()
			w.between(from, to)
		}
		return reply
	}
}

func kopsSpec(name, cloud string, l lists, more ...string) string {
	return fmt.Sprintf("apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata:\n  name: %s\nspec:\n  cloudProvider: %s\n  networkCIDR: 10.0.0.0/16\n"+
		"  sshAccess: %s\n  kubernetesApiAccess: %s\n", name, cloud, flowList(l.ssh), flowList(l.api)) + strings.Join(more, "")
}

func instanceGroup(cluster, role string, more ...string) string {
	return fmt.Sprintf("---\napiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata:\n  name: %s\n  labels: {kops.k8s.io/cluster: %s}\nspec:\n  role: %s\n",
		strings.ToLower(role), cluster, role) + strings.Join(more, "")
}

const (
	prod         = "prod.example.com"
	masters      = "masters." + prod
	nodes        = "nodes." + prod
	apiName      = "api." + prod
	balancedAPI  = "  api: {loadBalancer: {type: Public}}\n"
	octaviaBlock = "  cloudConfig: {openstack: {loadbalancer: {useOctavia: true, provider: amphora}}}\n"
)

// addKopsGroups makes a cluster's two groups, with kOps's kind of internal rules and a foreign one.
func (o *openStack) addKopsGroups(cluster string) (mastersID, nodesID string) {
	nodesID = o.addGroup("nodes."+cluster, ingress("4", ""), ingress("tcp/9100", "192.0.2.0/24", "monitoring"))
	return o.addGroup("masters."+cluster, ingress("tcp/443", nodesID), ingress("tcp/22", nodesID, "a group in a slot")), nodesID
}

func (o *openStack) world(tampered string) *world {
	return &world{user: o.user, proxy: o.proxy, state: o.state,
		tamper: func(source string) { o.addRules(o.group(tampered).ID, ingress("tcp/22", source, "by hand")) }}
}

var kopsPublicWorld = worldMaker{"kops-openstack", func(t testing.TB) *world {
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	o.addGroup(apiName)
	w := o.world(masters)
	w.spec = func(l lists) string { return kopsSpec(prod, "openstack", l) }
	w.ssh, w.api = []place{{masters, "tcp/22", ""}, {nodes, "tcp/22", ""}}, []place{{masters, "tcp/443", ""}}
	return w
}}

var kopsOctaviaWorld = worldMaker{"kops-octavia", func(t testing.TB) *world {
	o := newOpenStack(t)
	mastersID, _ := o.addKopsGroups(prod)
	o.addRules(mastersID, ingress("tcp/443", "10.0.0.0/16"))
	o.addListener(o.addBalancer(apiName), apiName, 443)
	w := o.world(masters)
	w.spec = func(l lists) string { return kopsSpec(prod, "openstack", l, balancedAPI, octaviaBlock) }
	w.ssh, w.api = []place{{masters, "tcp/22", ""}, {nodes, "tcp/22", ""}}, []place{{apiName, "listener", "4"}}
	return w
}}

func setSpec(name string, l lists, rest string) string {
	return fmt.Sprintf("apiVersion: secgroups.dev/v1alpha1\nkind: SecurityGroupSet\nmetadata:\n  name: %s\nspec:\n  sshAccess: %s\n  kubernetesAPIAccess: %s\n%s",
		name, flowList(l.ssh), flowList(l.api), rest)
}

var setWorld = worldMaker{"set", func(t testing.TB) *world {
	o := newOpenStack(t)
	o.addGroup("unrelated", ingress("tcp/22", "0.0.0.0/0"))
	w := o.world("prod_default")
	w.spec = func(l lists) string {
		return setSpec("prod", l, `  groups:
  - {name: default, rules: [{protocol: tcp, ports: 22, from: [sshAccess]}]}
  - {name: master, rules: [{protocol: tcp, ports: 443, from: [kubernetesAPIAccess], fromGroups: [default]}]}
`)
	}
	w.ssh, w.api = []place{{"prod_default", "tcp/22", ""}}, []place{{"prod_master", "tcp/443", ""}}
	return w
}}

const (
	capoControlPlane = "k8s-cluster-default-prod-secgroup-controlplane"
	capoWorker       = "k8s-cluster-default-prod-secgroup-worker"
	capoBalancer     = "k8s-clusterapi-cluster-default-prod-kubeapi"
	capoStatus       = "status:\n  network: {id: net, name: net, subnets: [{id: sub, name: sub, cidr: 10.6.0.0/24}]}\n  router: {id: r, name: r, ips: [10.9.9.9]}\n"
)

func capoSpec(l lists) string {
	rules := ""
	for i, source := range l.ssh {
		rules += fmt.Sprintf("{name: ssh%d, description: Office, direction: ingress, etherType: %s, protocol: tcp, portRangeMin: 22, portRangeMax: 22, remoteIPPrefix: %q}, ",
			i, ingress("", source).EtherType, source)
	}
	return fmt.Sprintf("apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: OpenStackCluster\nmetadata:\n  name: prod\n"+
		"  annotations:\n    secgroups.dev/allow-world: built-in\nspec:\n"+
		"  identityRef: {name: prod, cloudName: prod}\n  apiServer: {managedLoadBalancer: {enabled: true, allowedCIDRs: %s}}\n"+
		"  managedSecurityGroups: {controlPlaneNodesSecurityGroupRules: [%s]}\n", flowList(l.api), rules) + capoStatus
}

// addCAPOCluster makes what CAPO makes for capoSpec, and returns the load balancer's ID.
func (o *openStack) addCAPOCluster() string {
	controlPlane := o.addGroup(capoControlPlane, ingress("tcp/6443", "", "Kubernetes API"))
	worker := o.addGroup(capoWorker, ingress("tcp/30000-32767", "10.6.0.0/24", "Node Port Services"), ingress("tcp/10250", controlPlane, "Kubelet API"))
	o.addRules(controlPlane, ingress("tcp/2379-2380", controlPlane, "Etcd"), ingress("tcp/10250", worker, "Kubelet API"))
	balancer := o.addBalancer(capoBalancer)
	o.addListener(balancer, capoBalancer+"-6443", 6443)
	return balancer
}

var capoWorld = worldMaker{"capo", func(t testing.TB) *world {
	o := newOpenStack(t)
	o.addCAPOCluster()
	w := o.world(capoControlPlane)
	w.spec, w.reserved, w.noEmpty = capoSpec, []string{"10.6.0.0/24", "10.9.9.9/32"}, true
	w.ssh, w.api = []place{{capoControlPlane, "tcp/22", ""}}, []place{{capoBalancer + "-6443", "listener", "4"}}
	return w
}}

// azure is a simulated subscription and its user.
type azure struct {
	*user
	*azuresim.Cloud
	proxy *faultproxy.Proxy
}

func newAzure(t testing.TB) *azure {
	a := &azure{Cloud: azuresim.Start(t), proxy: faultproxy.New(t)}
	front := a.proxy.Front(a.URL)
	a.user = newUser(t, "AZURE_RESOURCE_MANAGER_ENDPOINT="+front, "IDENTITY_ENDPOINT="+a.URL+"/token", "IDENTITY_HEADER=test", "AZURE_SUBSCRIPTION_ID=sub-123")
	return a
}

func nsgID(resourceGroup, name string) string { return azuresim.ID("sub-123", resourceGroup, name) }

// nsgRule returns an inbound TCP rule. more replaces or adds properties.
func nsgRule(name string, priority int, access, ports, source string, more ...object) object {
	p := object{"priority": priority, "access": access, "direction": "Inbound", "protocol": "Tcp", "destinationPortRange": ports,
		"sourceAddressPrefix": source, "sourcePortRange": "*", "destinationAddressPrefix": "*"}
	for _, m := range more {
		for key, value := range m {
			if p[key] = value; value == nil {
				delete(p, key)
			}
		}
	}
	return object{"name": name, "properties": p}
}

// serviceRule is the cloud controller's rule for a Service on port 443, with a field that no SDK knows.
func serviceRule() object {
	return nsgRule("k8s-azure-lb_allow_IPv4_0a1b", 500, "Allow", "", "Internet", object{"destinationPortRange": nil, "protocol": "TCP",
		"destinationPortRanges": []string{"80", "443"}, "destinationAddressPrefix": "203.0.113.200", "fieldFromTheFuture": object{"keep": true}})
}

func (a *azure) state(id string) (lines []line) {
	group := a.Group(id)
	lines = append(lines, line{Target: "group", Note: fmt.Sprint(group["location"], group["tags"], group["properties"].(object)["flushConnection"])})
	for _, r := range a.Rules(id) {
		p := r["properties"].(object)
		ports := azuresim.Strings(p, "destinationPortRange", "destinationPortRanges")
		for _, source := range azuresim.Strings(p, "sourceAddressPrefix", "sourceAddressPrefixes") {
			if !strings.Contains(source, "/") && strings.Count(source, ".") == 3 {
				source += "/32"
			}
			lines = append(lines, line{"nsg", fmt.Sprint(p["access"], " ", strings.Join(ports, ",")), source, fmt.Sprint(r)})
		}
	}
	return sorted(lines)
}

func (a *azure) world(id, sshRule, apiPort string) *world {
	return &world{user: a.user, proxy: a.proxy, state: func() []line { return a.state(id) },
		ssh: []place{{"nsg", "Allow 22", ""}}, api: []place{{"nsg", "Allow " + apiPort, ""}},
		tamper: func(source string) {
			rules := a.Rules(id)
			p := rules[slices.IndexFunc(rules, func(r object) bool { return r["name"] == sshRule })]["properties"].(object)
			p["sourceAddressPrefixes"] = append(p["sourceAddressPrefixes"].([]any), source)
			a.Set(id, rules...)
		}}
}

var kopsAzureWorld = worldMaker{"kops-azure", func(t testing.TB) *world {
	a := newAzure(t)
	a.Set(nsgID(prod, prod), nsgRule("DenyAllToControlPlane", 4001, "Deny", "*", "*"), serviceRule())
	w := a.world(nsgID(prod, prod), "AllowSSH", "443")
	w.spec = func(l lists) string { return kopsSpec(prod, "azure", l) }
	return w
}}

func capzRule(name string, priority int, ports, sources string) string {
	return fmt.Sprintf(`        - {name: %s, description: ours, priority: %d, direction: Inbound, protocol: Tcp, sourcePorts: "*", destination: "*", destinationPorts: %q, %s}`+"\n",
		name, priority, ports, sources)
}

func capzCluster(rules ...string) string {
	return "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: AzureCluster\nmetadata:\n  name: prod\nspec:\n  location: eastus\n  networkSpec:\n    subnets:\n" +
		"    - name: cp\n      role: control-plane\n      securityGroup:\n        name: prod-controlplane-nsg\n        securityRules:\n" + strings.Join(rules, "")
}

func capzSpec(l lists) string {
	return capzCluster(capzRule("allow_ssh", 2200, "22", "sources: "+flowList(l.ssh)), capzRule("allow_apiserver", 2201, "6443", "sources: "+flowList(l.api)))
}

var capzNSG = nsgID("prod", "prod-controlplane-nsg")

var capzWorld = worldMaker{"capz", func(t testing.TB) *world {
	a := newAzure(t)
	a.Set(capzNSG, nsgRule("allow_ssh", 2200, "Allow", "22", "*"), serviceRule(), nsgRule("allow_apiserver", 2201, "Allow", "6443", "*"))
	a.Set(nsgID("prod", "prod-node-nsg"))
	w := a.world(capzNSG, "allow_ssh", "6443")
	w.spec, w.noIPv6, w.noEmpty = capzSpec, true, true
	return w
}}
