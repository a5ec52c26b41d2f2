package awssim_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/e2e/internal/awssim"
)

// account is a simulator with a VPC, a subnet and a group named "web".
type account struct {
	t                        *testing.T
	config                   aws.Config
	ec2                      *ec2.Client
	vpcID, subnetID, groupID string
}

func newAccount(t *testing.T) *account {
	config := aws.Config{
		Region:       awssim.Region,
		BaseEndpoint: &awssim.Start(t).URL,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	a := &account{t: t, config: config, ec2: ec2.NewFromConfig(config)}

	vpc, err := a.ec2.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	must(t, err)
	a.vpcID = *vpc.Vpc.VpcId

	subnet, err := a.ec2.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{
		VpcId:     &a.vpcID,
		CidrBlock: new("10.0.0.0/24"),
	})
	must(t, err)
	a.subnetID = *subnet.Subnet.SubnetId

	a.groupID = a.addGroup("web")
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func refused(t *testing.T, err error, code string) {
	t.Helper()
	if api, ok := errors.AsType[smithy.APIError](err); !ok || api.ErrorCode() != code {
		t.Errorf("got the error %v, want the code %s", err, code)
	}
}

func (a *account) addGroup(name string) string {
	group, err := a.ec2.CreateSecurityGroup(a.t.Context(), &ec2.CreateSecurityGroupInput{
		GroupName:   &name,
		Description: &name,
		VpcId:       &a.vpcID,
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeSecurityGroup,
			Tags:         []types.Tag{{Key: new("Name"), Value: &name}},
		}},
	})
	must(a.t, err)
	return *group.GroupId
}

func ssh(cidrs ...string) types.IpPermission {
	p := types.IpPermission{IpProtocol: new("tcp"), FromPort: aws.Int32(22), ToPort: aws.Int32(22)}
	for _, cidr := range cidrs {
		p.IpRanges = append(p.IpRanges, types.IpRange{CidrIp: &cidr})
	}
	return p
}

func (a *account) authorize(permissions ...types.IpPermission) (*ec2.AuthorizeSecurityGroupIngressOutput, error) {
	in := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &a.groupID, IpPermissions: permissions}
	return a.ec2.AuthorizeSecurityGroupIngress(a.t.Context(), in)
}

// permissions returns the inbound and the outbound permissions of the group "web", one line each.
func (a *account) permissions() (ingress, egress []string) {
	in := &ec2.DescribeSecurityGroupsInput{GroupIds: []string{a.groupID}}
	out, err := a.ec2.DescribeSecurityGroups(a.t.Context(), in)
	must(a.t, err)
	group := out.SecurityGroups[0]
	return permissionLines(group.IpPermissions), permissionLines(group.IpPermissionsEgress)
}

func permissionLines(permissions []types.IpPermission) (lines []string) {
	for _, p := range permissions {
		line := *p.IpProtocol
		if p.FromPort != nil {
			line += fmt.Sprintf("/%d:%d", *p.FromPort, *p.ToPort)
		}
		for _, r := range p.IpRanges {
			line += " " + *r.CidrIp
		}
		for _, r := range p.Ipv6Ranges {
			line += " " + *r.CidrIpv6
		}
		for _, pair := range p.UserIdGroupPairs {
			line += " " + *pair.GroupId
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPermissionsGatherRulesByTraffic(t *testing.T) {
	a := newAccount(t)
	byNumber := ssh()
	byNumber.IpProtocol = new("6")
	byNumber.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: new("2001:db8::/32")}}
	everything := types.IpPermission{IpProtocol: new("-1")}
	everything.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &a.groupID}}
	_, err := a.authorize(ssh("192.0.2.7/24"), everything, byNumber)
	must(t, err)

	ingress, egress := a.permissions()
	equal(t, "ingress", ingress, []string{"tcp/22:22 192.0.2.0/24 2001:db8::/32", "-1 " + a.groupID})
	equal(t, "egress", egress, []string{"-1 0.0.0.0/0"})
}

func TestRefusedAuthorizeAddsNothing(t *testing.T) {
	var sixtyHosts []string
	for i := range 60 {
		sixtyHosts = append(sixtyHosts, fmt.Sprintf("203.0.113.%d/32", i))
	}
	unknownGroup := ssh()
	unknownGroup.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: new("sg-0123456789abcdef0")}}
	unknownList := ssh()
	unknownList.PrefixListIds = []types.PrefixListId{{PrefixListId: new("pl-0123456789abcdef0")}}
	badDescription := ssh("203.0.113.0/24")
	badDescription.IpRanges[0].Description = new("Bob's laptop")

	tests := []struct {
		name, code string
		permission types.IpPermission
	}{
		{"a rule that exists", "InvalidPermission.Duplicate", ssh("192.0.2.0/24")},
		{"a rule twice in one call", "InvalidParameterValue", ssh("198.51.100.0/24")},
		{"an IPv6 range among the IPv4 ranges", "InvalidParameterValue", ssh("2001:db8::/32")},
		{"an apostrophe in a description", "InvalidParameterValue", badDescription},
		{"an unknown group", "InvalidGroup.NotFound", unknownGroup},
		{"an unknown prefix list", "InvalidPrefixListID.NotFound", unknownList},
		{"too many rules", "RulesPerSecurityGroupLimitExceeded", ssh(sixtyHosts...)},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			a := newAccount(t)
			_, err := a.authorize(ssh("192.0.2.0/24"))
			must(t, err)

			_, err = a.authorize(ssh("198.51.100.0/24"), test.permission)
			refused(t, err, test.code)
			ingress, _ := a.permissions()
			equal(t, "ingress", ingress, []string{"tcp/22:22 192.0.2.0/24"})
		})
	}
}

func TestRevokeRemovesAllOrNothing(t *testing.T) {
	a := newAccount(t)
	added, err := a.authorize(ssh("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"))
	must(t, err)
	firstID := *added.SecurityGroupRules[0].SecurityGroupRuleId
	revoke := func(groupID string, ruleIDs []string, permissions ...types.IpPermission) error {
		_, err := a.ec2.RevokeSecurityGroupIngress(t.Context(), &ec2.RevokeSecurityGroupIngressInput{
			GroupId:              &groupID,
			SecurityGroupRuleIds: ruleIDs,
			IpPermissions:        permissions,
		})
		return err
	}

	refused(t, revoke("sg-0123456789abcdef0", []string{firstID}), "InvalidGroup.NotFound")
	refused(t, revoke(a.addGroup("other"), []string{firstID}), "InvalidSecurityGroupRuleId.NotFound")
	refused(t, revoke(a.groupID, []string{firstID, "sgr-0123456789abcdef0"}), "InvalidSecurityGroupRuleId.NotFound")
	refused(t, revoke(a.groupID, nil, ssh("198.51.100.0/24", "198.51.100.0/25")), "InvalidPermission.NotFound")

	must(t, revoke(a.groupID, []string{firstID}))
	must(t, revoke(a.groupID, nil, ssh("198.51.100.0/24")))
	ingress, _ := a.permissions()
	equal(t, "ingress", ingress, []string{"tcp/22:22 203.0.113.0/24"})
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func TestFiltersAndPages(t *testing.T) {
	a := newAccount(t)
	for _, name := range []string{"a1", "a2", "a*", "b1"} {
		a.addGroup(name)
	}
	pagesOf := func(filters ...types.Filter) (pages [][]string) {
		in := &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(5)}
		for paginator := ec2.NewDescribeSecurityGroupsPaginator(a.ec2, in); paginator.HasMorePages(); {
			out, err := paginator.NextPage(t.Context())
			must(t, err)
			var names []string
			for _, g := range out.SecurityGroups {
				names = append(names, *g.GroupName)
			}
			pages = append(pages, names)
		}
		return pages
	}

	equal(t, "a VPC", pagesOf(filter("vpc-id", a.vpcID)), [][]string{{"default", "web", "a1", "a2", "a*"}, {"b1"}})
	equal(t, "two values", pagesOf(filter("group-name", "a1", "b1")), [][]string{{"a1", "b1"}})
	equal(t, "two filters", pagesOf(filter("group-name", "a*"), filter("tag:Name", "?1")), [][]string{{"a1"}})
	equal(t, "an escaped wildcard", pagesOf(filter("group-name", `a\*`)), [][]string{{"a*"}})
	equal(t, "an unknown ID", pagesOf(filter("group-id", "sg-0123456789abcdef0")), [][]string{nil})
}

func TestUnknownActionsAndFilters(t *testing.T) {
	a := newAccount(t)
	_, err := a.ec2.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{})
	refused(t, err, "InvalidAction")
	_, err = elbv2.NewFromConfig(a.config).DescribeTargetGroups(t.Context(), &elbv2.DescribeTargetGroupsInput{})
	refused(t, err, "InvalidAction")
	unknown := []types.Filter{filter("color", "red")}
	_, err = a.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{Filters: unknown})
	refused(t, err, "InvalidParameterValue")
}

func TestTerminatedInstanceLosesItsGroups(t *testing.T) {
	a := newAccount(t)
	started, err := a.ec2.RunInstances(t.Context(), &ec2.RunInstancesInput{
		ImageId:  new("ami-12345678"),
		MinCount: aws.Int32(1),
		MaxCount: aws.Int32(1),
		SubnetId: &a.subnetID,
	})
	must(t, err)
	equal(t, "the group of an instance that names none", *started.Instances[0].SecurityGroups[0].GroupName, "default")

	ids := []string{*started.Instances[0].InstanceId}
	_, err = a.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})
	must(t, err)
	out, err := a.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: ids})
	must(t, err)
	instance := out.Reservations[0].Instances[0]
	equal(t, "state", instance.State.Name, types.InstanceStateNameTerminated)
	equal(t, "groups", len(instance.SecurityGroups), 0)
	equal(t, "interfaces", len(instance.NetworkInterfaces), 0)
}

func TestNetworkLoadBalancers(t *testing.T) {
	a := newAccount(t)
	client := elbv2.NewFromConfig(a.config)
	create := func(name string, groupIDs ...string) (arn string, err error) {
		in := &elbv2.CreateLoadBalancerInput{
			Name:           &name,
			Type:           "network",
			Subnets:        []string{a.subnetID},
			SecurityGroups: groupIDs,
		}
		out, err := client.CreateLoadBalancer(t.Context(), in)
		if err != nil {
			return "", err
		}
		return *out.LoadBalancers[0].LoadBalancerArn, nil
	}
	setGroup := func(arn, groupID string) error {
		in := &elbv2.SetSecurityGroupsInput{LoadBalancerArn: &arn, SecurityGroups: []string{groupID}}
		_, err := client.SetSecurityGroups(t.Context(), in)
		return err
	}

	bare, err := create("bare")
	must(t, err)
	again, err := create("bare")
	must(t, err)
	equal(t, "the ARN after the same call", again, bare)
	_, err = create("bare", a.groupID)
	refused(t, err, "DuplicateLoadBalancerName")
	_, err = create("api.example.com")
	refused(t, err, "ValidationError")
	refused(t, setGroup(bare, a.groupID), "InvalidConfigurationRequest")

	guarded, err := create("guarded", a.groupID)
	must(t, err)
	refused(t, setGroup(guarded, "sg-0123456789abcdef0"), "InvalidSecurityGroup")
	other := a.addGroup("other")
	must(t, setGroup(guarded, other))
	out, err := client.DescribeLoadBalancers(t.Context(), &elbv2.DescribeLoadBalancersInput{Names: []string{"guarded"}})
	must(t, err)
	equal(t, "groups", out.LoadBalancers[0].SecurityGroups, []string{other})
}

func TestDescribeTagsTakesAtMostTwenty(t *testing.T) {
	a := newAccount(t)
	for count, code := range map[int]string{20: "LoadBalancerNotFound", 21: "ValidationError"} {
		keys := slices.Repeat([]string{"gone"}, count)
		_, err := elbv2.NewFromConfig(a.config).DescribeTags(t.Context(), &elbv2.DescribeTagsInput{ResourceArns: keys})
		refused(t, err, code)
		_, err = elb.NewFromConfig(a.config).DescribeTags(t.Context(), &elb.DescribeTagsInput{LoadBalancerNames: keys})
		refused(t, err, code)
	}
}

func TestCallerIdentity(t *testing.T) {
	out, err := sts.NewFromConfig(newAccount(t).config).GetCallerIdentity(t.Context(), &sts.GetCallerIdentityInput{})
	must(t, err)
	equal(t, "account", *out.Account, awssim.Account)
}
