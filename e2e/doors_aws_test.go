package e2e

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

const (
	// vpcRange is the networkCIDR of kopsSpec.
	vpcRange      = "10.0.0.0/16"
	utilitySubnet = "10.0.4.0/22"
	bastionHosts  = "bastion." + prod
	bastionELB    = "bastion-elb." + prod
	pathMTU       = "icmp/3:4"
)

// awsCluster is a kOps cluster that a test builds step by step. Each step admits the office.
type awsCluster struct {
	*amazon
	name                      string
	mastersID, nodesID, apiID string
}

// addCluster makes the groups that every layout has, with no rule from an access list yet.
func (a *amazon) addCluster(name string) *awsCluster {
	c := &awsCluster{
		amazon:    a,
		name:      name,
		mastersID: a.addGroup("masters."+name, name),
		nodesID:   a.addGroup("nodes."+name, name),
		apiID:     a.addGroup("api-elb."+name, name),
	}
	a.allow(c.mastersID, "-1", c.mastersID)
	a.allow(c.nodesID, "-1", c.mastersID)
	c.addHost("control-plane", c.mastersID)
	c.addHost("node", c.nodesID)
	return c
}

func (c *awsCluster) addHost(role string, groupIDs ...string) {
	c.t.Helper()
	tags := map[string]string{"KubernetesCluster": c.name, "k8s.io/role/" + role: "1", "kops.k8s.io/instancegroup": role}
	c.addInstances(1, tags, groupIDs...)
}

// tagsFor returns the tags of the cluster's "api" or "bastion" load balancer.
func (c *awsCluster) tagsFor(balancer string) map[string]string {
	return map[string]string{"KubernetesCluster": c.name, "Name": balancer + "." + c.name}
}

// shortName returns a name for a load balancer, which has to be short and can have no dot.
func (c *awsCluster) shortName(prefix string) string {
	first, _, _ := strings.Cut(c.name, ".")
	return prefix + "-" + first
}

// allowWithPathMTU adds the two rules that kOps makes for each source of a load balancer.
func (c *awsCluster) allowWithPathMTU(groupID, traffic string, ranges ...string) {
	c.t.Helper()
	for _, source := range ranges {
		c.allow(groupID, traffic, source)
		c.allow(groupID, pathMTU, source)
	}
}

func (c *awsCluster) addDirectSSH() {
	c.allow(c.mastersID, "tcp/22", office)
	c.allow(c.nodesID, "tcp/22", office)
}

// addOldAPI makes the NLB of kOps 1.28, and returns its ARN. It has no group, so the list is on the control plane.
func (c *awsCluster) addOldAPI() string {
	c.allowWithPathMTU(c.mastersID, "tcp/443", office)
	c.allow(c.mastersID, "tcp/443", vpcRange)
	return c.addNLB(c.shortName("old-api"), c.tagsFor("api"))
}

// addCurrentAPI makes the NLB of kOps 1.29 and later, which has a group of its own.
func (c *awsCluster) addCurrentAPI(moreGroupIDs ...string) {
	c.allowWithPathMTU(c.apiID, "tcp/443", office)
	c.allow(c.mastersID, "tcp/443", c.apiID)
	c.addNLB(c.shortName("api"), c.tagsFor("api"), append(moreGroupIDs, c.apiID)...)
}

// addBastionHost starts a bastion in a group, from which the other hosts then admit SSH.
func (c *awsCluster) addBastionHost(groupID string) {
	c.allow(c.mastersID, "tcp/22", groupID)
	c.allow(c.nodesID, "tcp/22", groupID)
	c.addHost("bastion", groupID)
}

// addOldBastion makes the bastion of kOps 1.26 to 1.28. Its NLB has no group, so the list is on the host.
func (c *awsCluster) addOldBastion() (groupID string) {
	groupID = c.addGroup("bastion."+c.name, c.name)
	c.addBastionHost(groupID)
	c.allowWithPathMTU(groupID, "tcp/22", office, utilitySubnet)
	c.addNLB(c.shortName("old-bastion"), c.tagsFor("bastion"))
	return groupID
}

// addLeftoverBastionGroup makes the group that stays, unattached, after an upgrade from kOps 1.25.
func (c *awsCluster) addLeftoverBastionGroup(bastionID string) {
	leftoverID := c.addGroup("bastion-elb."+c.name, c.name)
	c.allow(leftoverID, "tcp/22", office)
	c.allow(bastionID, "tcp/22", leftoverID)
}

func (c *awsCluster) spec(l lists, more ...string) string {
	const (
		api     = "  api: {loadBalancer: {class: Network, type: Public}}\n"
		subnets = "  subnets: [{name: a, zone: us-east-1a, type: Utility, cidr: " + utilitySubnet + "}]\n"
	)
	return kopsSpec(c.name, "aws", l, api, subnets, strings.Join(more, ""))
}

func (c *awsCluster) specWithBastion(l lists) string {
	return c.spec(l, instanceGroup(c.name, "Master"), instanceGroup(c.name, "Node"), instanceGroup(c.name, "Bastion"))
}

// bareCluster starts a parallel test with a cluster that lets no one in yet.
func bareCluster(t *testing.T) *awsCluster {
	t.Parallel()
	return newAWS(t).addCluster(prod)
}

// currentCluster starts a parallel test with a cluster of the newest kOps, which matches a spec for the office.
func currentCluster(t *testing.T) *awsCluster {
	c := bareCluster(t)
	c.addDirectSSH()
	c.addCurrentAPI()
	return c
}

// denying returns a hook that refuses some actions, each in the words of its own service.
func denying(actions ...string) faultproxy.Hook {
	return func(c *faultproxy.Call) *faultproxy.Reply {
		switch {
		case !slices.Contains(actions, c.Action):
			return c.Forward()
		case c.Action == "DescribeLoadBalancers" || c.Action == "DescribeTags":
			const body = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
			return &faultproxy.Reply{Status: http.StatusForbidden, Body: []byte(body)}
		default:
			return answer(c, http.StatusForbidden, "UnauthorizedOperation")
		}
	}
}

func TestAWSFleetOfThreeLayouts(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	current := a.addCluster("current.example.com")
	current.addCurrentAPI()
	extraID := a.addGroup("debugging", "")
	a.allow(extraID, "tcp/22", stranger)
	current.addHost("node", current.nodesID, extraID)

	old := a.addCluster("old.example.com")
	old.addOldAPI()

	upgrading := a.addCluster("upgrading.example.com")
	upgrading.addOldAPI()
	upgrading.addCurrentAPI()

	var specs []string
	for _, c := range []*awsCluster{current, old, upgrading} {
		c.addDirectSSH()
		specs = append(specs, c.spec(both(branch)))
	}
	fleet := strings.Join(specs, "---\n")
	a.onSpec("sync", fleet, "--all").exits(3).endsIn("still-open", "in-sync", "in-sync")

	for _, c := range []*awsCluster{current, old, upgrading} {
		a.admits("masters."+c.name, "tcp/22", branch)
		a.admits("nodes."+c.name, "tcp/22", branch)
	}
	a.admits("api-elb."+current.name, "tcp/443", branch)
	a.admits("masters."+current.name, "tcp/443", "api-elb."+current.name+"(group)")
	a.admits("debugging", "tcp/22", stranger)
	a.admits("api-elb."+old.name, "tcp/443")
	a.admits("masters."+old.name, "tcp/443", branch, vpcRange)
	a.admits("api-elb."+upgrading.name, "tcp/443", branch)
	a.admits("masters."+upgrading.name, "tcp/443", branch, vpcRange, "api-elb."+upgrading.name+"(group)")

	t.Log("each has its own exit code, and nothing is left to write")
	unchanged(t, a.proxy, func() {
		a.onSpec("sync", fleet, current.name).exits(3).finds("bypassed", "debugging")
		a.onSpec("sync", fleet, old.name).exits(0)
		a.onSpec("sync", fleet, upgrading.name).exits(0)
	})
}

func TestAWSGroupsBeyondTheInstallers(t *testing.T) {
	t.Parallel()
	// Each case builds the API, attaches the extra group, and returns the spec.
	for name, attach := range map[string]func(c *awsCluster, extraID string) string{
		"named for the load balancer": func(c *awsCluster, extraID string) string {
			c.addCurrentAPI(extraID)
			return replace(c.t, c.spec(both(office)), "Public", "Public, additionalSecurityGroups: ["+extraID+"]")
		},
		"named in an InstanceGroup that has no host": func(c *awsCluster, extraID string) string {
			c.addCurrentAPI()
			workers := instanceGroup(prod, "Node", "  additionalSecurityGroups: ["+extraID+"]\n")
			return c.spec(both(office), instanceGroup(prod, "Master"), workers)
		},
		"attached to the load balancer by hand": func(c *awsCluster, extraID string) string {
			c.addCurrentAPI(extraID)
			return c.spec(both(office))
		},
		"attached to a host by hand": func(c *awsCluster, extraID string) string {
			c.addCurrentAPI()
			c.addHost("control-plane", c.mastersID, extraID)
			return c.spec(both(office))
		},
		"attached to a host that has lost its tags": func(c *awsCluster, extraID string) string {
			c.addCurrentAPI()
			c.addInstances(1, nil, c.nodesID, extraID)
			return c.spec(both(office))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := bareCluster(t)
			c.addDirectSSH()
			extraID := c.addGroup("debugging", "")
			spec := attach(c, extraID)

			t.Log("rules within the lists do no harm")
			c.allow(extraID, "tcp/443", office)
			c.onSpec("sync", spec).exits(0).endsIn("in-sync")

			c.allow(extraID, "tcp/22", anyone)
			c.allow(extraID, "tcp/443", anyone)
			c.onSpec("audit", spec, "--from", stranger).exits(1).says("debugging")
			unchanged(t, c.proxy, func() {
				c.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", "debugging")
			})
		})
	}
}

func TestAWSNLBWithNoGroup(t *testing.T) {
	c := bareCluster(t)
	c.addDirectSSH()
	c.addOldAPI()
	c.allowWithPathMTU(c.mastersID, "tcp/443", laptop)

	c.onSpec("sync", c.spec(both(office, vpn))).exits(0).endsIn("in-sync")
	c.admits(masters, "tcp/443", office, vpn, vpcRange)
	c.admits(masters, pathMTU, office, vpn)
	c.admits(apiELB, "tcp/443")
}

func TestAWSHalfwayThroughAnUpgrade(t *testing.T) {
	c := currentCluster(t)
	oldNLB := c.addOldAPI()
	unchanged(t, c.proxy, func() { c.onSpec("sync", c.spec(both(office)), "--require-access", office).exits(0) })

	spec := c.spec(both(branch))
	c.onSpec("sync", spec).exits(0).endsIn("in-sync")
	c.admits(apiELB, "tcp/443", branch)
	c.admits(masters, "tcp/443", branch, vpcRange, apiELB+"(group)")
	c.admits(masters, pathMTU, branch)

	t.Log("once the old load balancer is gone, the list leaves the control plane")
	c.deleteNLB(oldNLB)
	c.onSpec("sync", spec).exits(0).endsIn("in-sync")
	c.admits(apiELB, "tcp/443", branch)
	equal(t, "the control plane admits the list", slices.Contains(sources(c.state(), masters, "tcp/443"), branch), false)
}

func TestAWSBastionBehindAnNLBWithNoGroup(t *testing.T) {
	c := bareCluster(t)
	c.addCurrentAPI()
	bastionID := c.addOldBastion()

	c.onSpec("sync", c.specWithBastion(both(branch))).exits(0).endsIn("in-sync")
	c.admits(bastionHosts, "tcp/22", branch, utilitySubnet)
	c.admits(bastionHosts, pathMTU, branch, utilitySubnet)
	c.admits(masters, "tcp/22", bastionHosts+"(group)")

	t.Log("a group that only has the right name is no door")
	c.addLeftoverBastionGroup(bastionID)
	spec := c.specWithBastion(both(vpn))
	c.onSpec("sync", spec).exits(0).endsIn("in-sync")
	c.admits(bastionHosts, "tcp/22", vpn, utilitySubnet, bastionELB+"(group)")
	c.onSpec("audit", spec, "--from", office).exits(0)
}

func TestAWSBastionWithALeftoverGroupKeepsItsRules(t *testing.T) {
	c := bareCluster(t)
	c.addCurrentAPI()
	c.addLeftoverBastionGroup(c.addOldBastion())

	c.onSpec("sync", c.spec(both(office, branch))).exits(0).endsIn("in-sync")
	c.admits(bastionHosts, "tcp/22", office, branch, utilitySubnet, bastionELB+"(group)")
}

// Up to 1.25, kOps puts a classic load balancer before the bastion.
func TestAWSBastionBehindAClassicBalancer(t *testing.T) {
	c := bareCluster(t)
	c.addCurrentAPI()
	bastionID := c.addGroup(bastionHosts, prod)
	c.addBastionHost(bastionID)
	balancerID := c.addGroup(bastionELB, prod)
	c.allow(balancerID, "tcp/22", office)
	c.allow(bastionID, "tcp/22", balancerID)
	extraID := c.addGroup("debugging", "")
	c.addClassicELB("bastion-prod", c.tagsFor("bastion"), balancerID, extraID)

	spec := c.specWithBastion(both(branch))
	c.onSpec("sync", spec).exits(0).endsIn("in-sync")
	c.admits(bastionELB, "tcp/22", branch)
	c.admits(bastionHosts, "tcp/22", bastionELB+"(group)")
	c.admits(masters, "tcp/22", bastionHosts+"(group)")

	t.Log("every group of the classic load balancer is read")
	c.allow(extraID, "tcp/22", stranger)
	c.onSpec("sync", spec).exits(3).finds("bypassed", "debugging")
}

func TestAWSBastionOverrideWithoutInstanceGroups(t *testing.T) {
	c := bareCluster(t)
	c.addCurrentAPI()
	overrideID := c.addGroup("own-bastion", "")
	c.addBastionHost(overrideID)
	balancerID := c.addGroup(bastionELB, prod)
	c.allowWithPathMTU(balancerID, "tcp/22", office, laptop, utilitySubnet)
	c.allow(overrideID, "tcp/22", balancerID)
	c.addNLB("bastion-prod", c.tagsFor("bastion"), balancerID)

	// Both a refusal and the result that the InstanceGroups would have given are right.
	if r := c.onSpec("sync", c.spec(both(office))).exitsOneOf(0, 2); r.code == 0 {
		c.admits(bastionELB, "tcp/22", office, utilitySubnet)
	} else {
		equal(t, "writes", c.proxy.Writes(), 0)
	}
	c.admits(masters, "tcp/22", "own-bastion(group)")
	c.admits(nodes, "tcp/22", "own-bastion(group)")
}

func TestAWSHostsShowThatAnOverrideIsShared(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	sharedID := a.addGroup("shared", "")
	first := a.addCluster("first.example.com")
	second := a.addCluster("second.example.com")
	for _, c := range []*awsCluster{first, second} {
		c.addCurrentAPI()
		c.addHost("node", sharedID)
	}
	spec := func(c *awsCluster, l lists) string {
		workers := instanceGroup(c.name, "Node", "  securityGroupOverride: "+sharedID+"\n")
		return c.spec(l, instanceGroup(c.name, "Master"), workers)
	}
	// Only the first cluster marks any rule, so nothing but its hosts gives the second away.
	a.onSpec("sync", spec(first, both(office, branch))).exits(0)

	a.onSpec("sync", spec(first, both(office))).exits(3).says(second.name)
	a.admits("shared", "tcp/22", office, branch)
	a.admits("masters."+first.name, "tcp/22", office)

	t.Log("the range goes when both are synced together, and neither lists it")
	a.onSpec("sync", spec(first, both(office))+"---\n"+spec(second, both(office)), "--all").exits(0)
	a.admits("shared", "tcp/22", office)
}

func TestAWSAServiceHidesNoOtherNodePort(t *testing.T) {
	c := currentCluster(t)
	spec := c.spec(both(office), "  nodePortAccess: ["+office+"]\n")
	c.allow(c.nodesID, "tcp/30443", anyone, "kubernetes.io/rule/nlb/client=abc")
	c.onSpec("sync", spec).exits(0).endsIn("in-sync")

	c.allow(c.nodesID, "tcp/31000:32000", branch, "by hand")
	c.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", branch)
	c.admits(nodes, "tcp/30443", anyone)
}

func TestAWSLoadBalancerControllersRules(t *testing.T) {
	c := currentCluster(t)
	const description = "elbv2.k8s.aws/targetGroupBinding=shared"
	spec := c.spec(both(office))
	c.allow(c.nodesID, "tcp/31080", anyone, description)
	c.allow(c.nodesID, "tcp/22", utilitySubnet, description)
	unchanged(t, c.proxy, func() { c.onSpec("sync", spec).exits(0).endsIn("in-sync").findsNo("bypassed") })

	t.Log("a description can be forged, so it does not excuse a public source on SSH")
	c.allow(c.nodesID, "tcp/22", stranger, description)
	unchanged(t, c.proxy, func() { c.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", stranger) })
}

// noPrefixLists returns a page of DescribeManagedPrefixLists that has no list, and perhaps a token for the next page.
func noPrefixLists(nextToken string) *faultproxy.Reply {
	body := "<DescribeManagedPrefixListsResponse><prefixListSet/>"
	if nextToken != "" {
		body += "<nextToken>" + nextToken + "</nextToken>"
	}
	return &faultproxy.Reply{Status: http.StatusOK, Body: []byte(body + "</DescribeManagedPrefixListsResponse>")}
}

func TestAWSPrefixListOnALaterPage(t *testing.T) {
	c := currentCluster(t)
	list := c.addPrefixList(1, anyone)
	c.proxy.Set(func(call *faultproxy.Call) *faultproxy.Reply {
		if call.Action != "DescribeManagedPrefixLists" {
			return call.Forward()
		}
		form, _ := url.ParseQuery(string(call.Payload)) // The proxy has parsed it once already.
		if !form.Has("NextToken") {
			return noPrefixLists("more")
		}
		form.Del("NextToken")
		call.Payload = []byte(form.Encode())
		return call.Forward()
	})

	c.onSpec("sync", c.spec(lists{ssh: []string{office, list}, api: []string{office}})).stoppedBy("world-open")
	c.admits(nodes, "tcp/22", office)
}

func TestAWSPrefixListThatIsNotFound(t *testing.T) {
	c := currentCluster(t)
	list := c.addPrefixList(1, anyone)
	c.proxy.Set(func(call *faultproxy.Call) *faultproxy.Reply {
		if call.Action == "DescribeManagedPrefixLists" {
			return noPrefixLists("")
		}
		return call.Forward()
	})
	c.onSpec("sync", c.spec(lists{ssh: []string{office, list}, api: []string{office}})).exitsOneOf(2, 3).says(list)
	c.admits(nodes, "tcp/22", office)

	t.Log("nor does it pass for empty in a foreign rule")
	c.allow(c.nodesID, "tcp/20:30", list)
	c.onSpec("sync", c.spec(both(office))).exits(3).endsIn("unverified").finds("unverified", list)
}

func TestAWSPrefixListTouchesOneCluster(t *testing.T) {
	c := currentCluster(t)
	other := c.addCluster("staging.example.com")
	other.addDirectSSH()
	other.addCurrentAPI()
	c.allow(c.nodesID, "tcp/20:30", c.addPrefixList(1, stranger))
	c.proxy.Set(denying("DescribeManagedPrefixLists", "GetManagedPrefixListEntries"))

	r := c.onSpec("sync", c.spec(both(branch))+"---\n"+other.spec(both(branch)), "--all")
	r.exits(3).endsIn("unverified", "in-sync").says("ec2:DescribeManagedPrefixLists")
	c.admits(nodes, "tcp/22", branch)
	c.admits("nodes."+other.name, "tcp/22", branch)
}

// The first release asked for no permission to read instances or load balancers.
func TestAWSWithTheFirstReleasesPermissions(t *testing.T) {
	t.Parallel()
	const instances, balancers = "ec2:DescribeInstances", "elasticloadbalancing:DescribeLoadBalancers"
	syncBlind := func(c *awsCluster, spec string) {
		c.t.Helper()
		c.proxy.Set(denying("DescribeInstances", "DescribeLoadBalancers", "DescribeTags"))
		c.onSpec("sync", spec).exits(3).endsIn("unverified").finds("unverified", instances, balancers)
	}

	t.Run("a current cluster gets every change", func(t *testing.T) {
		c := currentCluster(t)
		spec := c.spec(both(branch))
		syncBlind(c, spec)
		c.admits(nodes, "tcp/22", branch)
		c.admits(apiELB, "tcp/443", branch)
		c.admits(masters, "tcp/443", apiELB+"(group)")
		c.onSpec("diff", spec).exits(3)
		c.onSpec("audit", spec).exits(3)
		c.onSpec("audit", spec, "--from", stranger).exits(3)
	})
	t.Run("an upgrading cluster loses only what no layout would keep", func(t *testing.T) {
		c := currentCluster(t)
		c.addOldAPI()
		c.allowWithPathMTU(c.mastersID, "tcp/443", laptop)
		syncBlind(c, c.spec(both(office)))
		c.admits(masters, "tcp/443", office, vpcRange, apiELB+"(group)")
		c.admits(masters, pathMTU, office)
	})
	t.Run("an old cluster keeps its API and gets its SSH change", func(t *testing.T) {
		c := bareCluster(t)
		c.addDirectSSH()
		c.addOldAPI()
		syncBlind(c, c.spec(lists{ssh: []string{branch}, api: []string{office}}))
		c.admits(nodes, "tcp/22", branch)
		c.admits(masters, "tcp/443", office, vpcRange)
	})
	t.Run("an old bastion keeps its list", func(t *testing.T) {
		c := bareCluster(t)
		c.addCurrentAPI()
		c.addLeftoverBastionGroup(c.addOldBastion())
		syncBlind(c, c.specWithBastion(both(office)))
		c.admits(bastionHosts, "tcp/22", office, utilitySubnet, bastionELB+"(group)")
	})
	t.Run("only the missing permission is named", func(t *testing.T) {
		c := currentCluster(t)
		c.proxy.Set(denying("DescribeInstances"))
		c.onSpec("sync", c.spec(both(office))).exits(3).finds("unverified", instances).omits(balancers)
	})
}

// terraformCloud is what a test has built from kOps's Terraform output.
type terraformCloud struct {
	*awsCluster
	terraform string
	// ids and names say what each reference to a group or a prefix list stands for.
	ids, names map[string]string
}

// addGroups makes the output's groups, and the groups and prefix lists that the spec only names.
// It returns the spec with their real IDs.
func (c *terraformCloud) addGroups(spec string) string {
	for _, g := range terraformBlocks(c.terraform, `resource "aws_security_group" `) {
		reference := "aws_security_group." + strings.ReplaceAll(g["name"], ".", "-") + ".id"
		c.ids[reference] = c.addGroup(g["name"], c.name)
		c.names[reference] = g["name"]
	}
	return regexp.MustCompile(`\b(sg|pl)-\w+`).ReplaceAllStringFunc(spec, func(reference string) string {
		if strings.HasPrefix(reference, "pl-") {
			c.ids[reference] = c.addPrefixList(2, vpn)
		} else {
			c.ids[reference] = c.addGroup("own-"+reference, "")
		}
		return c.ids[reference]
	})
}

// groupsOf returns the IDs of the groups that a launch template or a load balancer carries.
func (c *terraformCloud) groupsOf(block map[string]string) (groupIDs []string) {
	for _, reference := range regexp.MustCompile(`[\w.-]+`).FindAllString(block["security_groups"], -1) {
		groupIDs = append(groupIDs, c.ids[reference])
	}
	return groupIDs
}

// addDoors starts a host for each launch template, and makes each load balancer.
func (c *terraformCloud) addDoors() {
	for _, template := range terraformBlocks(c.terraform, `resource "aws_launch_template" `) {
		tags := map[string]string{}
		for key, value := range template {
			if key == "KubernetesCluster" || strings.Contains(key, "k8s.io/role/") || key == "kops.k8s.io/instancegroup" {
				tags[key] = value
			}
		}
		c.addInstances(1, tags, c.groupsOf(template)...)
	}
	for _, balancer := range terraformBlocks(c.terraform, `resource "aws_lb" `) {
		purpose, _, _ := strings.Cut(balancer["Name"], ".")
		c.addNLB(purpose, c.tagsFor(purpose), c.groupsOf(balancer)...)
	}
	for _, balancer := range terraformBlocks(c.terraform, `resource "aws_elb" `) {
		purpose, _, _ := strings.Cut(balancer["Name"], ".")
		c.addClassicELB(purpose, c.tagsFor(purpose), c.groupsOf(balancer)...)
	}
}

// addStaleRules makes kOps's own rules, and a stale one wherever a list belongs. It returns the output's rules.
func (c *terraformCloud) addStaleRules(networks []string) (want []line) {
	hasStale := map[string]bool{}
	for _, r := range terraformBlocks(c.terraform, `resource "aws_security_group_rule" `) {
		if r["type"] != "ingress" {
			continue
		}
		group := r["security_group_id"]
		traffic := awsTraffic(r["protocol"], r["from_port"], r["to_port"])
		source := cmp.Or(r["cidr_blocks"], r["ipv6_cidr_blocks"], c.ids[r["prefix_list_ids"]])
		switch {
		case source == "":
			c.allow(c.ids[group], traffic, c.ids[r["source_security_group_id"]])
			continue
		case slices.Contains(networks, source):
			c.allow(c.ids[group], traffic, source)
		case !hasStale[group+traffic]:
			hasStale[group+traffic] = true
			stale := branch
			if traffic == "icmpv6" {
				stale = office6
			}
			c.allow(c.ids[group], traffic, stale)
		}
		want = append(want, line{Target: c.names[group], Traffic: traffic, Source: source})
	}

	// Rules between groups have to stay as the cloud has just stored them.
	for _, l := range withoutNotes(c.state()) {
		if strings.HasSuffix(l.Source, "(group)") {
			want = append(want, l)
		}
	}
	return sorted(want)
}

// TestUpstreamAWSOfKops128 builds the groups, hosts and load balancers of kOps 1.28's Terraform output, with stale
// rules in place of the lists' own, and expects exactly the output's rules.
func TestUpstreamAWSOfKops128(t *testing.T) {
	t.Parallel()
	// The ranges are those of the cluster's own network that kOps admits beside the lists.
	for name, networks := range map[string][]string{
		"complex":       {"172.20.0.0/16", "10.1.0.0/16", "10.2.0.0/16"},
		"privatecalico": {"172.20.4.0/22"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := upstream(t, "kops-1.28/"+name)
			c := &terraformCloud{
				awsCluster: &awsCluster{amazon: newAWS(t), name: name + ".example.com"},
				terraform:  readFile(t, dir, "kubernetes.tf"),
				ids:        map[string]string{},
				names:      map[string]string{},
			}
			spec := strings.ReplaceAll(readFile(t, dir, "in-v1alpha2.yaml"), "zone: us-test-1", "zone: "+awsRegion)
			spec = c.addGroups(spec)
			c.addDoors()
			want := c.addStaleRules(networks)

			c.onSpec("sync", spec, "--allow-world").exits(0).endsIn("in-sync")
			equal(t, "rules", withoutNotes(c.state()), want)
			unchanged(t, c.proxy, func() { c.onSpec("sync", spec).exits(0) })
		})
	}
}

func TestAWSSecondBalancerInFrontOfTheAPI(t *testing.T) {
	c := currentCluster(t)
	groupID := c.addGroup("by-hand", "")
	c.allow(groupID, "tcp/443", stranger)
	c.allow(c.mastersID, "-1", c.nodesID)
	c.addNLB("for-the-nodes", nil, groupID, c.nodesID)
	c.onSpec("diff", c.spec(both(office))).exits(0)

	c.allow(c.mastersID, "tcp/443", groupID)
	c.onSpec("diff", c.spec(both(office))).exits(3).finds("bypassed", stranger)
	c.onSpec("audit", c.spec(both(office)), "--from", stranger).exits(1)
}

func TestAWSNLBWithNoGroupAndAWrongNetwork(t *testing.T) {
	c := bareCluster(t)
	c.addDirectSSH()
	c.addOldAPI()

	c.refuses(strings.Replace(c.spec(both(office)), vpcRange, "10.1.0.0/16", 1)).says("10.1.0.0/16", "could cut off the API")
}

// withNATGateway returns a hook that answers for a VPC whose one NAT gateway has the address.
func withNATGateway(address string) faultproxy.Hook {
	body := "<DescribeNatGatewaysResponse><natGatewaySet><item><state>available</state><natGatewayAddressSet><item><publicIp>" +
		address + "</publicIp></item></natGatewayAddressSet></item></natGatewaySet></DescribeNatGatewaysResponse>"
	return func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Action != "DescribeNatGateways" {
			return c.Forward()
		}
		return &faultproxy.Reply{Status: http.StatusOK, Body: []byte(body)}
	}
}

func TestAWSNarrowingKeepsTheNodesIn(t *testing.T) {
	const gateway = "203.0.113.240"
	c := currentCluster(t)
	c.allowWithPathMTU(c.apiID, "tcp/443", gateway+"/32")
	spec := func(more ...string) string {
		return strings.Replace(c.spec(both(office), more...), "type: Public}", "type: Public, useForInternalApi: true}", 1)
	}
	c.onSpec("check", spec()).exits(0).says("nodes-cut-off")

	c.proxy.Set(withNATGateway(gateway))
	c.onSpec("sync", spec()).stoppedBy("lockout", gateway)

	c.proxy.Set(denying("DescribeNatGateways"))
	c.onSpec("sync", spec()).exits(3).finds("unverified", "ec2:DescribeNatGateways")
	c.admits(apiELB, "tcp/443", office, gateway+"/32")

	t.Log("with no DNS, the nodes are given the load balancer's private addresses")
	c.onSpec("sync", spec("  topology: {dns: {type: None}}\n")).exits(0)
	c.admits(apiELB, "tcp/443", office)
}
