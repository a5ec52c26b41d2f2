package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	awscloud "secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
)

// amazon sets a VPC up, in the simulator or in moto, and reads it back. Its user reaches it through the proxy.
type amazon struct {
	*user
	proxy *faultproxy.Proxy
	ec2   *ec2.Client
	elb   *elb.Client
	elbv2 *elbv2.Client
	vpc   string
	// subnetID is empty until something needs a subnet in the VPC.
	subnetID string
	// moto is set if the cloud is moto, which departs from AWS's documentation in places.
	moto bool
}

const awsRegion = "us-east-1"

// awsConfig is for a test's own calls. None is retried, since a second try would make a twin or hide the first error.
func awsConfig(endpoint string) aws.Config {
	return aws.Config{
		Region:           awsRegion,
		BaseEndpoint:     &endpoint,
		Credentials:      credentials.NewStaticCredentialsProvider("test", "aws-secret-key", ""),
		HTTPClient:       awscloud.SteadyClient{HTTPClient: awshttp.NewBuildableClient()},
		RetryMaxAttempts: 1,
	}
}

func awsEnv(endpoint string) []string {
	return []string{"AWS_ENDPOINT_URL=" + endpoint, "AWS_REGION=" + awsRegion, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=aws-secret-key"}
}

// connectAWS makes a VPC and a user for the cloud at an endpoint.
func connectAWS(t testing.TB, endpoint string) *amazon {
	config := awsConfig(endpoint)
	a := &amazon{
		proxy: faultproxy.New(t),
		ec2:   ec2.NewFromConfig(config),
		elb:   elb.NewFromConfig(config),
		elbv2: elbv2.NewFromConfig(config),
	}
	a.user = newUser(t, awsEnv(a.proxy.Front(endpoint))...)
	a.addVPC()
	return a
}

func (a *amazon) addVPC() {
	vpc, err := a.ec2.CreateVpc(a.t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	must(a.t, err)
	a.vpc = *vpc.Vpc.VpcId
	a.subnetID = ""
}

// subnet returns the ID of the VPC's one subnet, which it makes on first use.
func (a *amazon) subnet() string {
	a.t.Helper()
	if a.subnetID == "" {
		out, err := a.ec2.CreateSubnet(a.t.Context(), &ec2.CreateSubnetInput{
			VpcId:            &a.vpc,
			CidrBlock:        new("10.0.0.0/20"),
			AvailabilityZone: new(awsRegion + "a"),
		})
		must(a.t, err)
		a.subnetID = *out.Subnet.SubnetId
	}
	return a.subnetID
}

// addInstances starts n instances in the groups, and returns their IDs.
func (a *amazon) addInstances(n int, tags map[string]string, groupIDs ...string) []string {
	a.t.Helper()
	in := &ec2.RunInstancesInput{
		ImageId:          new("ami-12345678"),
		MinCount:         new(int32(n)),
		MaxCount:         new(int32(n)),
		SubnetId:         new(a.subnet()),
		SecurityGroupIds: groupIDs,
	}
	if len(tags) > 0 {
		spec := types.TagSpecification{ResourceType: types.ResourceTypeInstance}
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			spec.Tags = append(spec.Tags, types.Tag{Key: &key, Value: new(tags[key])})
		}
		in.TagSpecifications = []types.TagSpecification{spec}
	}
	out, err := a.ec2.RunInstances(a.t.Context(), in)
	must(a.t, err)

	var ids []string
	for _, instance := range out.Instances {
		ids = append(ids, *instance.InstanceId)
	}
	return ids
}

// addNLB makes an internet-facing Network Load Balancer, which may have no group, and returns its ARN.
// Its name can have at most 32 letters, digits and hyphens.
func (a *amazon) addNLB(name string, tags map[string]string, groupIDs ...string) string {
	a.t.Helper()
	in := &elbv2.CreateLoadBalancerInput{
		Name:           &name,
		Type:           elbv2types.LoadBalancerTypeEnumNetwork,
		Scheme:         elbv2types.LoadBalancerSchemeEnumInternetFacing,
		Subnets:        []string{a.subnet()},
		SecurityGroups: groupIDs,
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		in.Tags = append(in.Tags, elbv2types.Tag{Key: &key, Value: new(tags[key])})
	}
	out, err := a.elbv2.CreateLoadBalancer(a.t.Context(), in)
	must(a.t, err)
	return *out.LoadBalancers[0].LoadBalancerArn
}

func (a *amazon) deleteNLB(arn string) {
	a.t.Helper()
	_, err := a.elbv2.DeleteLoadBalancer(a.t.Context(), &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &arn})
	must(a.t, err)
}

// addClassicELB makes an internet-facing Classic Load Balancer that listens on port 443.
// Its name can have at most 32 letters, digits and hyphens.
func (a *amazon) addClassicELB(name string, tags map[string]string, groupIDs ...string) {
	a.t.Helper()
	in := &elb.CreateLoadBalancerInput{
		LoadBalancerName: &name,
		Scheme:           new("internet-facing"),
		Listeners:        []elbtypes.Listener{{Protocol: new("TCP"), LoadBalancerPort: 443, InstancePort: aws.Int32(443)}},
		Subnets:          []string{a.subnet()},
		SecurityGroups:   groupIDs,
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		in.Tags = append(in.Tags, elbtypes.Tag{Key: &key, Value: new(tags[key])})
	}
	_, err := a.elb.CreateLoadBalancer(a.t.Context(), in)
	must(a.t, err)
}

// addGroup makes a group, with kOps's tags if it is given a cluster.
func (a *amazon) addGroup(name, cluster string) string {
	in := &ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: &a.vpc}
	if cluster != "" {
		in.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup,
			Tags: []types.Tag{{Key: new("Name"), Value: &name}, {Key: new("KubernetesCluster"), Value: &cluster}}}}
	}
	group, err := a.ec2.CreateSecurityGroup(a.t.Context(), in)
	must(a.t, err)
	return *group.GroupId
}

func (a *amazon) addPrefixList(size int32, entry string) string {
	list, err := a.ec2.CreateManagedPrefixList(a.t.Context(), &ec2.CreateManagedPrefixListInput{PrefixListName: new("list"),
		AddressFamily: new("IPv4"), MaxEntries: &size, Entries: []types.AddPrefixListEntry{{Cidr: &entry}}})
	must(a.t, err)
	return *list.PrefixList.PrefixListId
}

// allow adds a rule for traffic like "tcp/22" or "icmp/3:4". A note is its description, or with "Name=" that tag.
func (a *amazon) allow(groupID, traffic, source string, note ...string) {
	a.t.Helper()
	protocol, ports, _ := strings.Cut(traffic, "/")
	first, last, _ := strings.Cut(cmp.Or(ports, "-1"), ":")
	from, _ := strconv.Atoi(first) // a test's own literal
	to, _ := strconv.Atoi(cmp.Or(last, first))
	p := types.IpPermission{IpProtocol: &protocol, FromPort: new(int32(from)), ToPort: new(int32(to))}
	in := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &groupID}
	var description *string
	if name, isTag := strings.CutPrefix(strings.Join(note, ""), "Name="); isTag {
		in.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroupRule, Tags: []types.Tag{{Key: new("Name"), Value: &name}}}}
	} else if note != nil {
		description = &name
	}
	switch {
	case strings.HasPrefix(source, "sg-"):
		p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &source}}
	case strings.HasPrefix(source, "pl-"):
		p.PrefixListIds = []types.PrefixListId{{PrefixListId: &source}}
	case strings.Contains(source, ":"):
		p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &source, Description: description}}
	default:
		p.IpRanges = []types.IpRange{{CidrIp: &source, Description: description}}
	}
	in.IpPermissions = []types.IpPermission{p}
	_, err := a.ec2.AuthorizeSecurityGroupIngress(a.t.Context(), in)
	must(a.t, err)
}

func awsTraffic(protocol, from, to string) string {
	if from == to {
		return strings.TrimSuffix(protocol+"/"+from, "/-1")
	}
	return protocol + "/" + from + ":" + to
}

// state returns the ingress rules by group name. It is safe for any goroutine.
func (a *amazon) state() (lines []line) {
	groups, errGroups := a.ec2.DescribeSecurityGroups(a.t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: []types.Filter{{Name: new("vpc-id"), Values: []string{a.vpc}}}})
	rules, errRules := a.ec2.DescribeSecurityGroupRules(a.t.Context(), &ec2.DescribeSecurityGroupRulesInput{})
	if err := cmp.Or(errGroups, errRules); err != nil {
		a.t.Error(err)
		return nil
	}
	names := map[string]string{}
	for _, g := range groups.SecurityGroups {
		names[*g.GroupId] = *g.GroupName
	}
	for _, r := range rules.SecurityGroupRules {
		source := cmp.Or(aws.ToString(r.CidrIpv4), aws.ToString(r.CidrIpv6), aws.ToString(r.PrefixListId))
		if r.ReferencedGroupInfo != nil {
			source = names[*r.ReferencedGroupInfo.GroupId] + "(group)"
		}
		var tags []string
		for _, tag := range r.Tags {
			tags = append(tags, *tag.Key+"="+*tag.Value)
		}
		if !*r.IsEgress && names[*r.GroupId] != "" {
			lines = append(lines, line{names[*r.GroupId], awsTraffic(*r.IpProtocol, fmt.Sprint(*r.FromPort), fmt.Sprint(*r.ToPort)), source,
				strings.Join(append([]string{aws.ToString(r.Description)}, slices.Sorted(slices.Values(tags))...), " | ")})
		}
	}
	return sorted(lines)
}

func (a *amazon) admits(target, traffic string, want ...string) {
	a.t.Helper()
	equal(a.t, target+" "+traffic, sources(a.state(), target, traffic), slices.Sorted(slices.Values(want)))
}

func (a *amazon) refuses(spec string, flags ...string) (r *result) {
	a.t.Helper()
	unchanged(a.t, a.proxy, func() { r = a.sync(2, spec, flags...) })
	return r
}

const apiELB = "api-elb." + prod

// addBalancedCluster makes a cluster whose API is behind a load balancer.
func (a *amazon) addBalancedCluster() (mastersID, nodesID, balancerID string) {
	mastersID, nodesID, balancerID = a.addGroup(masters, prod), a.addGroup(nodes, prod), a.addGroup(apiELB, prod)
	a.allow(mastersID, "tcp/443", balancerID)
	a.allow(balancerID, "icmp/3:4", mastersID)
	a.allow(nodesID, "tcp/30000:32767", "10.0.0.0/16", "kubernetes.io/rule/nlb/health=abc")
	a.allow(nodesID, "tcp/9100", office, "monitoring")
	return mastersID, nodesID, balancerID
}

func awsSpec(l lists, more ...string) string {
	return kopsSpec(prod, "aws", l, append([]string{balancedAPI}, more...)...)
}

var kopsAWSWorld = worldMaker{"kops-aws", func(t testing.TB) *world {
	a := newAWS(t)
	mastersID, _, _ := a.addBalancedCluster()
	return &world{user: a.user, proxy: a.proxy, state: a.state, spec: func(l lists) string { return awsSpec(l) },
		tamper: func(source string) { a.allow(mastersID, "tcp/22", source, "by hand") },
		ssh:    []place{{masters, "tcp/22", ""}, {nodes, "tcp/22", ""}},
		api:    []place{{apiELB, "tcp/443", ""}, {apiELB, "icmp/3:4", "4"}, {apiELB, "icmpv6", "6"}}}
}}

func TestAWSTagsAndPrefixLists(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	mastersID, nodesID, _ := a.addBalancedCluster()
	list := a.addPrefixList(5, vpn)
	spec := replace(t, awsSpec(lists{[]string{office}, []string{list}}, "  cloudLabels: {team: a}\n"), "type: Public", "class: Network, sslCertificate: arn")
	a.sync(0, spec)
	var got []string
	for _, l := range a.state() {
		if l.Source == list {
			got = append(got, l.Traffic+": "+l.Note)
		}
	}
	mark := ": managed by secgroups (" + prod + ")"
	if a.moto {
		mark = ": " // moto drops the description of a prefix list's rule.
	}
	const tags = " | KubernetesCluster=prod.example.com | Name=from-0.0.0.0/0-ingress-tcp-%[1]dto%[1]d-" + apiELB +
		" | kubernetes.io/cluster/prod.example.com=owned | team=a"
	equal(t, "the list's rules", got, []string{
		"icmp/3:4" + mark,
		"icmpv6" + mark,
		"tcp/443" + mark + fmt.Sprintf(tags, 443),
		"tcp/8443" + mark + fmt.Sprintf(tags, 8443),
	})
	equal(t, "our description was sent", slices.ContainsFunc(a.proxy.Calls(), func(c faultproxy.Call) bool {
		return strings.Contains(string(c.Payload), "PrefixListIds.1.Description=managed+by+secgroups")
	}), true)
	a.run(1, "audit", "-f", "cluster.yaml", "--from", "198.51.100.200").says(list + " (" + vpn + ")")

	a.addInstances(1, map[string]string{"KubernetesCluster": prod}, mastersID, nodesID)
	a.proxy.Set(nil)
	a.sync(0, spec)
	// STS is asked who we are beside the reads, and a run with nothing to write does not wait for it.
	reads := slices.DeleteFunc(a.proxy.Calls(), func(c faultproxy.Call) bool { return c.Action == "GetCallerIdentity" })
	equal(t, "reads of groups, rules, instances by tag and by group, and both kinds of load balancer", len(reads), 6)
	a.refuses(awsSpec(both(a.addPrefixList(1, anyone)))).says("--allow-world")
	a.refuses(awsSpec(both(a.addPrefixList(61, branch)))).says("the limit is 60")
}

func TestAWSRuleLimit(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	a.addBalancedCluster()
	a.refuses(awsSpec(lists{[]string{office}, hosts(31)})).says("needs 63 inbound IPv4 rules in "+apiELB, "the limit is 60")
	a.sync(0, awsSpec(lists{[]string{office}, hosts(29)}))
	a.refuses(awsSpec(lists{[]string{office}, hosts(30)[1:]})).says("--remove-first")
	a.sync(0, awsSpec(lists{[]string{office}, hosts(30)[1:]}), "--remove-first")
	a.run(1, "diff", "-f", a.write("cluster.yaml", awsSpec(lists{[]string{office}, hosts(31)})), "--aws-rule-limit=100").omits("limit")
}

func TestAWSOverride(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	mastersID, shared := a.addGroup(masters, prod), a.addGroup("shared", "")
	a.addGroup(nodes, prod)
	a.allow(mastersID, "tcp/443", shared)
	a.allow(shared, "tcp/443", laptop, "by hand")
	a.allow(shared, "tcp/443", branch, "Name=from-"+branch+"-ingress-tcp-443to443-"+apiELB)
	a.allow(shared, "icmp/3:4", branch)
	a.allow(shared, "icmp/3:4", vpn)
	a.sync(3, replace(t, awsSpec(both(office)), "type: Public", "securityGroupOverride: "+shared)).says(laptop + " can still reach the API")
	a.admits("shared", "tcp/443", office, laptop)
	a.admits("shared", "icmp/3:4", office, vpn)
}

func TestAWSTopology(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	a.addGroup(masters, "another.example.com")
	a.refuses(awsSpec(both(office))).says("does not exist")
	a.addVPC()
	first := a.addGroup(masters, prod)
	a.addVPC()
	second, _, _ := a.addBalancedCluster()
	a.refuses(awsSpec(both(office))).says(first, second)
	inVPC := "  networkID: " + a.vpc + "\n"
	a.refuses(kopsSpec(prod, "aws", both(office), inVPC, "  api: {dns: {}}\n")).says("the spec has no load balancer", "kOps has to run first")
	a.refuses(awsSpec(both(office), inVPC, instanceGroup(prod, "Master"), instanceGroup(prod, "Bastion"))).says("kOps has to run first")

	t.Log("with no api block and no InstanceGroups, the cloud says where the API is")
	a.sync(0, kopsSpec(prod, "aws", both(office), inVPC))
	a.admits(apiELB, "tcp/443", office)
	a.admits(masters, "tcp/443", apiELB+"(group)")

	const direct = "direct.example.com"
	a.allow(a.addGroup("masters."+direct, direct), "tcp/443", anyone)
	a.allow(a.addGroup("nodes."+direct, direct), "udp/30000:32767", anyone)
	a.sync(0, kopsSpec(direct, "aws", both(office, office6), "  api: {dns: {}}\n  nodePortAccess: [192.0.2.0/24]\n"))
	a.admits("masters."+direct, "tcp/443", office, office6)
	a.admits("nodes."+direct, "udp/30000:32767", office)
}

func TestAWSBastionSubnetInTheList(t *testing.T) {
	t.Parallel()
	const subnet = "172.20.4.0/22"
	a := newAWS(t)
	a.addGroup(nodes, prod)
	a.allow(a.addGroup(masters, prod), "tcp/22", a.addGroup("bastion."+prod, prod))
	a.allow(a.addGroup("bastion-elb."+prod, prod), "tcp/22", subnet)
	spec := func(ssh ...string) string {
		return kopsSpec(prod, "aws", lists{ssh, []string{office}}, "  api: {dns: {}}\n  subnets: [{name: a, type: Utility, cidr: "+subnet+"}]\n")
	}
	a.sync(0, spec(office, subnet)).says("spec.sshAccess[1]: kOps admits the bastion's subnet", "[ignored-field]")
	a.sync(0, spec(office))
	a.admits("bastion-elb."+prod, "tcp/22", office, subnet)
}

func TestAWSReadsLagAndPage(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	a.addBalancedCluster()
	a.sync(0, awsSpec(both(office)))
	var mu sync.Mutex
	var replies []*faultproxy.Reply
	a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Action != "DescribeSecurityGroupRules" {
			return c.Forward()
		}
		// An empty first page, which EC2 may send, and then the rules as they were three reads ago.
		if form, _ := url.ParseQuery(string(c.Payload)); !form.Has("NextToken") {
			return &faultproxy.Reply{Status: http.StatusOK, Body: []byte("<DescribeSecurityGroupRulesResponse><securityGroupRuleSet/><nextToken>more</nextToken></DescribeSecurityGroupRulesResponse>")}
		}
		mu.Lock()
		defer mu.Unlock()
		c.Payload = []byte(strings.Replace(string(c.Payload), "&NextToken=more", "", 1))
		replies = append(replies, c.Forward())
		return replies[max(0, len(replies)-4)]
	})
	a.sync(0, awsSpec(both(branch)))
	a.admits(apiELB, "tcp/443", branch)
	a.admits(nodes, "tcp/22", branch)
}

// TestUpstreamAWS builds the groups of kOps's own Terraform output, fills them with stale rules in place of the
// lists' own, and expects exactly the output's rules.
func TestUpstreamAWS(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"complex", "existing_sg", "privatecalico"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := upstream(t, "kops/"+name)
			terraform, spec := readFile(t, dir, "kubernetes.tf"), strings.ReplaceAll(readFile(t, dir, "in-v1alpha2.yaml"), "zone: us-test-1", "zone: "+awsRegion)
			a, ids, names := newAWS(t), map[string]string{}, map[string]string{}
			for _, g := range terraformBlocks(terraform, `resource "aws_security_group" `) {
				ref := "aws_security_group." + strings.ReplaceAll(g["name"], ".", "-") + ".id"
				ids[ref], names[ref] = a.addGroup(g["name"], g["KubernetesCluster"]), g["name"]
			}
			spec = regexp.MustCompile(`(Override: |- pl-|- sg-)[\w-]+`).ReplaceAllStringFunc(spec, func(match string) string {
				before, ref, _ := strings.Cut(match, " ")
				if strings.HasPrefix(ref, "pl-") {
					ids[ref] = a.addPrefixList(2, vpn)
				} else if ids[ref] == "" {
					ids[ref], names[ref] = a.addGroup("own-"+ref, ""), "own-"+ref
				}
				return before + " " + ids[ref]
			})

			var want []line
			stale := map[[2]string]bool{}
			for _, r := range terraformBlocks(terraform, `resource "aws_security_group_rule" `) {
				group, traffic := r["security_group_id"], awsTraffic(r["protocol"], r["from_port"], r["to_port"])
				source := cmp.Or(r["cidr_blocks"], r["ipv6_cidr_blocks"], ids[r["prefix_list_ids"]])
				switch {
				case r["type"] != "ingress":
					continue
				case source == "":
					a.allow(ids[group], traffic, ids[r["source_security_group_id"]])
					continue
				case strings.HasPrefix(source, "172.20."): // a bastion's subnet
					a.allow(ids[group], traffic, source)
				case !stale[[2]string{group, traffic}]:
					stale[[2]string{group, traffic}] = true
					old := map[bool]string{false: branch, true: office6}[traffic == "icmpv6"]
					tagged := map[string]string{"sg-elb": "api-elb.existingsg.example.com", "sg-nodes": ids[group] + "-Node"}[group]
					if r["protocol"] == "tcp" && strings.HasPrefix(group, "sg-") {
						a.allow(ids[group], traffic, old, fmt.Sprintf("Name=from-%s-ingress-tcp-%[2]sto%[2]s-%s", old, r["to_port"], cmp.Or(tagged, ids[group]+"-ControlPlane")))
					} else {
						a.allow(ids[group], traffic, old)
					}
				}
				want = append(want, line{names[group], traffic, source, ""})
			}
			fromGroups := func(l line) bool { return strings.HasSuffix(l.Source, "(group)") }
			want = append(want, slices.DeleteFunc(a.state(), func(l line) bool { return !fromGroups(l) })...)
			a.sync(0, spec, "--allow-world")
			equal(t, "rules", withoutNotes(a.state()), sorted(want))
			unchanged(t, a.proxy, func() { a.sync(0, spec) })
		})
	}
}

// TestAWSInstancesAndBalancers checks that the simulator and moto agree on what the helpers make.
func TestAWSInstancesAndBalancers(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	mastersID, nodesID, balancerID := a.addBalancedCluster()
	tags := map[string]string{"KubernetesCluster": prod, "team": "a"}

	t.Log("instances")
	controlPlane := a.addInstances(1, tags, mastersID, nodesID)
	workers := a.addInstances(2, tags, nodesID)
	untagged := a.addInstances(1, nil, nodesID)
	equal(t, "number of workers", len(workers), 2)
	equal(t, "instances by tag", a.instanceGroups("tag:KubernetesCluster", prod), map[string][]string{
		controlPlane[0]: {masters, nodes},
		workers[0]:      {nodes},
		workers[1]:      {nodes},
	})
	equal(t, "instances by group", a.instanceGroups("instance.group-id", mastersID), map[string][]string{
		controlPlane[0]: {masters, nodes},
	})
	_, err := a.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: workers})
	must(t, err)
	equal(t, "running instances", a.instanceGroups("instance-state-name", "running"), map[string][]string{
		controlPlane[0]: {masters, nodes},
		untagged[0]:     {nodes},
	})

	t.Log("network load balancers")
	a.addNLB("api", tags, balancerID)
	a.addNLB("bare", nil)
	a.deleteNLB(a.addNLB("deleted", tags, balancerID))
	equal(t, "network load balancers", a.nlbs(), map[string]awsBalancer{
		"api":  {VPC: a.vpc, Scheme: "internet-facing", GroupIDs: []string{balancerID}, Tags: tags},
		"bare": {VPC: a.vpc, Scheme: "internet-facing"},
	})

	t.Log("classic load balancers")
	a.addClassicELB("classic", tags, balancerID)
	equal(t, "classic load balancers", a.classicELBs(), map[string]awsBalancer{
		"classic": {VPC: a.vpc, Scheme: "internet-facing", GroupIDs: []string{balancerID}, Tags: tags},
	})
}

// instanceGroups returns the names of the groups of each instance that passes a filter, by the instance's ID.
// It also checks that each instance has one network interface, in the same groups.
func (a *amazon) instanceGroups(filter, value string) map[string][]string {
	a.t.Helper()
	in := &ec2.DescribeInstancesInput{Filters: []types.Filter{{Name: &filter, Values: []string{value}}}}
	out, err := a.ec2.DescribeInstances(a.t.Context(), in)
	must(a.t, err)

	found := map[string][]string{}
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			names := awsGroupNames(instance.SecurityGroups)
			found[*instance.InstanceId] = names

			var byInterface [][]string
			for _, networkInterface := range instance.NetworkInterfaces {
				byInterface = append(byInterface, awsGroupNames(networkInterface.Groups))
			}
			equal(a.t, "the groups of each interface", byInterface, [][]string{names})
		}
	}
	return found
}

func awsGroupNames(groups []types.GroupIdentifier) []string {
	var names []string
	for _, group := range groups {
		names = append(names, *group.GroupName)
	}
	slices.Sort(names)
	return names
}

// awsBalancer is a load balancer of either kind, as it is read back.
type awsBalancer struct {
	VPC, Scheme string
	GroupIDs    []string
	Tags        map[string]string
}

// nlbs returns the Network Load Balancers by name.
func (a *amazon) nlbs() map[string]awsBalancer {
	a.t.Helper()
	out, err := a.elbv2.DescribeLoadBalancers(a.t.Context(), &elbv2.DescribeLoadBalancersInput{})
	must(a.t, err)

	found := map[string]awsBalancer{}
	for _, b := range out.LoadBalancers {
		in := &elbv2.DescribeTagsInput{ResourceArns: []string{*b.LoadBalancerArn}}
		described, err := a.elbv2.DescribeTags(a.t.Context(), in)
		must(a.t, err)
		tags := map[string]string{}
		for _, tag := range described.TagDescriptions[0].Tags {
			tags[*tag.Key] = *tag.Value
		}
		found[*b.LoadBalancerName] = awsBalancer{*b.VpcId, string(b.Scheme), b.SecurityGroups, tags}
	}
	return found
}

// classicELBs returns the Classic Load Balancers by name.
func (a *amazon) classicELBs() map[string]awsBalancer {
	a.t.Helper()
	out, err := a.elb.DescribeLoadBalancers(a.t.Context(), &elb.DescribeLoadBalancersInput{})
	must(a.t, err)

	found := map[string]awsBalancer{}
	for _, b := range out.LoadBalancerDescriptions {
		in := &elb.DescribeTagsInput{LoadBalancerNames: []string{*b.LoadBalancerName}}
		described, err := a.elb.DescribeTags(a.t.Context(), in)
		must(a.t, err)
		tags := map[string]string{}
		for _, tag := range described.TagDescriptions[0].Tags {
			tags[*tag.Key] = *tag.Value
		}
		found[*b.LoadBalancerName] = awsBalancer{*b.VPCId, *b.Scheme, b.SecurityGroups, tags}
	}
	return found
}

func TestMissingAWSCredentials(t *testing.T) {
	t.Parallel()
	u := newUser(t, "AWS_REGION=us-east-1")
	u.sync(2, kopsSpec(prod, "aws", both(office))).says("no AWS credentials: set AWS_PROFILE").omits("IMDS")
}

func TestAWSFindsAGroupThatIsMadeAgainMidway(t *testing.T) {
	t.Parallel()
	a := newAWS(t)
	a.addGroup(masters, prod)
	oldID := a.addGroup(nodes, prod)
	spec := kopsSpec(prod, "aws", both(office))
	a.sync(0, spec)

	// Only the masters' group is written, so only the read afterwards can notice.
	var once sync.Once
	a.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			once.Do(func() {
				_, err := a.ec2.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupId: &oldID})
				equal(t, "the error of deleting the group", err, nil)
				a.allow(a.addGroup(nodes, prod), "tcp/22", laptop)
			})
		}
		return c.Forward()
	})
	a.sync(0, kopsSpec(prod, "aws", lists{[]string{office}, []string{office, branch}}))
	a.admits(nodes, "tcp/22", office)
}
