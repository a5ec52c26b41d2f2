//go:build !e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/azuresim"
	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// capzProject returns a subscription whose cluster admits the office, beside other rules.
func capzProject(t *testing.T, others ...object) *azure {
	t.Parallel()
	a := newAzure(t)
	a.Set(capzNSG, others...)
	a.Set(nsgID("prod", "prod-node-nsg"))
	a.start("kubectl-secgroups", "sync", "--yes", "-f", a.write("cluster.yaml", capzSpec(both(office)))).wait().says("2 added")
	return a
}

func (a *azure) refuses(spec string, flags ...string) (r *result) {
	a.t.Helper()
	unchanged(a.t, a.proxy, func() { r = a.sync(2, spec, flags...) })
	return r
}

func (a *azure) hasRules(id string, want ...string) {
	a.t.Helper()
	var names []string
	for _, r := range a.Rules(id) {
		names = append(names, r["name"].(string))
	}
	equal(a.t, "rules", names, want)
}

func TestAzureRuleAppearsBeforeOurWrite(t *testing.T) {
	a := capzProject(t)
	a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write && a.proxy.Writes() == 1 {
			a.Set(capzNSG, append(a.Rules(capzNSG), serviceRule())...)
		}
		return c.Forward()
	})
	a.sync(0, capzSpec(both(branch)))
	equal(t, "writes", a.proxy.Writes(), 2)
	equal(t, "the Service's rule", fmt.Sprint(a.Rules(capzNSG)[2]), fmt.Sprint(serviceRule()))
	equal(t, "SSH", sources(a.state(capzNSG), "nsg", "Allow 22"), []string{branch})

	a.proxy.Set(nil)
	a.sync(0, capzSpec(both(branch)))
	equal(t, "calls for two unchanged groups and the vnet", len(a.proxy.Calls()), 3)
}

func TestAzureOperations(t *testing.T) {
	a := capzProject(t)
	a.Throttle(2)
	a.sync(0, capzSpec(both(branch)))
	a.FailNextOperation("Canceled")
	a.sync(0, capzSpec(both(vpn)))
	a.FailNextOperation("InternalServerError")
	a.sync(2, capzSpec(both(office))).says("InternalServerError")
	equal(t, "SSH", sources(a.state(capzNSG), "nsg", "Allow 22"), []string{vpn})

	wrongHost := elsewhere(t)
	a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		reply := c.Forward()
		if _, operation, ok := strings.Cut(reply.Header.Get("Azure-AsyncOperation"), "/operations"); ok {
			reply.Header.Set("Azure-AsyncOperation", wrongHost+"/operations"+operation)
		}
		return reply
	})
	a.sync(0, capzSpec(both(office)))
}

func TestAzureRefusalsAreCaughtFirst(t *testing.T) {
	a := capzProject(t, nsgRule("theirs", 300, "Allow", "80", "*"))
	a.refuses(capzSpec(both(office)) + capzRule("web", 300, "8080", "source: "+office)).says("rule web needs priority 300, which rule theirs holds")
	a.refuses(capzSpec(both(office, office6))).says("IPv4 and IPv6 in one rule")
	a.refuses(capzSpec(both(hosts(3001)...))).says("6000")
	a.refuses(replace(t, capzSpec(both(office)), "prod-controlplane-nsg", "typo")).says(`"typo" does not exist`, "CAPZ has to run first")

	overlapping := capzSpec(both("192.0.2.7", office, branch))
	a.sync(0, overlapping).says("192.0.2.7/32 overlaps 192.0.2.0/24")
	equal(t, "SSH", sources(a.state(capzNSG), "nsg", "Allow 22"), []string{office, branch})
	unchanged(t, a.proxy, func() { a.sync(0, overlapping) })
}

func TestCAPZOwnership(t *testing.T) {
	a := capzProject(t, nsgRule("by_annotation", 300, "Allow", "22", laptop), nsgRule("by_previous", 301, "Allow", "22", vpn), nsgRule("unnamed", 302, "Allow", "*", branch))
	spec := capzSpec(both(office))
	unchanged(t, a.proxy, func() { a.sync(3, spec).says("ownership is unknown", branch+" can still reach SSH through unnamed") })
	a.sync(3, annotated(t, spec, "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules", `{"prod-controlplane-nsg": {"by_annotation": ""}}`)).omits("unknown")
	a.sync(3, spec, "--previous", a.write("old.yaml", spec+capzRule("by_previous", 301, "22", "source: "+vpn)))
	a.hasRules(capzNSG, "unnamed", "allow_ssh", "allow_apiserver")
	a.sync(0, spec, "--remove-rule", "Unnamed")
	a.hasRules(capzNSG, "allow_ssh", "allow_apiserver")

	t.Log("an edit that CAPZ ignores is made in place")
	a.sync(0, replace(t, spec, "priority: 2200", "priority: 150")).says("was allow_ssh (2200)", "1 updated")
	equal[any](t, "priority", a.Rules(capzNSG)[0]["properties"].(object)["priority"], 150.0)
}

func TestCAPZDefaults(t *testing.T) {
	a := capzProject(t)
	bare := "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: AzureCluster\nmetadata:\n  name: prod\nspec: {location: eastus}\n"
	a.run(1, "check", "-f", a.write("bare.yaml", bare)).says("the default rule allow_ssh that CAPZ adds opens SSH", "the default rule allow_apiserver")
	a.refuses(annotated(t, capzSpec(both(branch)), "cluster.x-k8s.io/paused", "")).says("paused", "--include-unmanaged")
	a.refuses(replace(t, capzSpec(both(branch)), "    subnets:", "    vnet: {id: theirs}\n    subnets:")).says("does not manage")
	unchanged(t, a.proxy, func() { a.sync(3, bare, "--allow-world").says("CAPZ 1.20 and later then adds allow_ssh", "[bypassed]") })
}

func TestAzureDeny(t *testing.T) {
	a := capzProject(t)
	deny := capzRule("deny_rest", 2300, "22", "action: Deny, source: Internet")
	a.sync(0, capzSpec(both(office))+deny)
	a.Set(capzNSG, append(a.Rules(capzNSG), nsgRule("leftover", 2400, "Allow", "22", "Internet"))...)
	a.sync(0, capzSpec(both(office))+deny).omits("world-open", "bypassed")
	a.run(0, "audit", "-f", "cluster.yaml", "--from", laptop)
	a.refuses(capzSpec(both(office)), "--previous", a.write("old.yaml", capzSpec(both(office))+deny)).says("Internet in leftover", "--allow-world")
}

func TestKopsAzureOrder(t *testing.T) {
	t.Parallel()
	a, id := newAzure(t), nsgID(prod, prod)
	a.Set(id, nsgRule("AllowNodesToKubernetesAPI", 2000, "Allow", "443", "203.0.113.250"), serviceRule())
	a.sync(0, kopsSpec(prod, "azure", both(office6)))
	a.sync(0, kopsSpec(prod, "azure", lists{[]string{branch, office6, office}, []string{office}}, "  nodePortAccess: [192.0.2.0/24]\n"))
	a.hasRules(id, "AllowSSH", "AllowSSH_v6", "AllowKubernetesAPI", "AllowNodePortTCP", "AllowNodesToKubernetesAPI", serviceRule()["name"].(string))
	equal[any](t, "sources in the spec's order", a.Rules(id)[0]["properties"].(object)["sourceAddressPrefixes"], []any{branch, office})
}

func TestUpstreamMinimalAzure(t *testing.T) {
	t.Parallel()
	dir := upstream(t, "kops/minimal_azure")
	const name = "minimal-azure.example.com"
	a, id := newAzure(t), nsgID(name, name)
	a.Set(id, nsgRule("AllowSSH", 100, "Allow", "22", laptop), nsgRule("AllowNodePortTCP", 300, "Allow", "30000-32767", laptop))
	a.sync(0, readFile(t, dir, "in-v1alpha3.yaml"), "--allow-world", "--allow-lockout")

	var got, want []map[string]string
	for _, r := range a.Rules(id) {
		p := r["properties"].(object)
		var groups []string
		for _, group := range p["destinationApplicationSecurityGroups"].([]any) {
			groups = append(groups, "azurerm_application_security_group."+strings.ReplaceAll(path.Base(group.(object)["id"].(string)), ".", "-")+".id")
		}
		fields := map[string]string{"name": r["name"].(string), "destination_application_security_group_ids": strings.Join(groups, ", ")}
		for key, value := range p {
			if key != "description" && key != "destinationApplicationSecurityGroups" {
				fields[strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(key, "_$0"))] = strings.Trim(fmt.Sprint(value), "[]")
			}
		}
		got = append(got, fields)
	}
	for _, block := range terraformBlocks(readFile(t, dir, "kubernetes.tf"), `  security_rule`) {
		if len(block["priority"]) == len("100") {
			want = append(want, block)
		}
	}
	equal(t, "access rules", got, want)
	equal(t, "their number", len(want), 4)
}

// shape lists the paths in a JSON value, each with its type.
func shape(value any, at string, into map[string]bool) map[string]bool {
	switch v := value.(type) {
	case object:
		for key, child := range v {
			shape(child, at+"."+key, into)
		}
	case []any:
		for _, child := range v {
			shape(child, at+"[]", into)
		}
	}
	into[fmt.Sprintf("%s %T", at, value)] = true
	return into
}

func TestUpstreamAzureResponses(t *testing.T) {
	t.Parallel()
	dir := upstream(t, "azure-responses")
	recorded := func(name string) (body object) {
		must(t, json.Unmarshal([]byte(readFile(t, dir, name)), &body))
		return body
	}
	a := newAzure(t)
	a.Set(capzNSG)
	check := func(name string, status int, method, address, etag string, body object) http.Header {
		t.Helper()
		payload, _ := json.Marshal(body) // it was JSON
		request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(string(payload)))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + azuresim.Token}, "If-Match": {etag}}
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		defer reply.Body.Close()
		var got object
		must(t, json.NewDecoder(reply.Body).Decode(&got))
		equal(t, name+" status", reply.StatusCode, status)
		equal(t, name, slices.Sorted(maps.Keys(shape(got, "", map[string]bool{}))), slices.Sorted(maps.Keys(shape(recorded(name), "", map[string]bool{}))))
		if failure, ok := got["error"].(object); ok {
			equal(t, name+" code", failure["code"], recorded(name)["error"].(object)["code"])
		}
		return reply.Header
	}
	at := func(id string) string { return a.URL + id + "?api-version=1" }
	empty := object{"location": "eastus", "properties": object{"securityRules": []any{}}}
	check("error-412-etag.json", http.StatusPreconditionFailed, http.MethodPut, at(capzNSG), "invalid", empty)
	operation := check("group-put-200.json", http.StatusOK, http.MethodPut, at(capzNSG), "", empty).Get("Azure-AsyncOperation")
	check("operation-succeeded-200.json", http.StatusOK, http.MethodGet, operation, "", nil)
	check("group-get-200.json", http.StatusOK, http.MethodGet, at(capzNSG), "", nil)
	check("error-404-group.json", http.StatusNotFound, http.MethodGet, at(nsgID("prod", "other")), "", nil)
	check("error-404-resource-group.json", http.StatusNotFound, http.MethodGet, at(nsgID("other", "other")), "", nil)

	t.Log("the plugin reads real groups, and writes their rules back as they were")
	for _, name := range []string{"list-200-mixed-spellings.json", "list-200-allow-deny.json"} {
		for _, group := range recorded(name)["value"].([]any) {
			body, _ := json.Marshal(group) // it was JSON
			a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
				if c.Write {
					return answer(c, http.StatusForbidden, "")
				}
				if !strings.HasSuffix(c.URL.Path, capzNSG) {
					return c.Forward()
				}
				return &faultproxy.Reply{Status: http.StatusOK, Body: body}
			})
			a.sync(2, strings.ReplaceAll(capzSpec(both(office)), "name: allow_", "name: our_")).says("injected")
			var sent struct{ Properties struct{ SecurityRules []any } }
			calls := a.proxy.Calls()
			must(t, json.Unmarshal(calls[len(calls)-1].Payload, &sent))
			theirs := group.(object)["properties"].(object)["securityRules"].([]any)
			equal(t, "their rules", sent.Properties.SecurityRules[:len(theirs)], theirs)
		}
	}
}
