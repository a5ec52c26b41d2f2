package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// ec2Calls holds the calls that we make, and not their client. Once a client can be reached from an interface, the
// linker keeps every one of EC2's many hundreds of calls, which adds 30 MB to the plugin.
type ec2Calls struct {
	instances   call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	gateways    call[ec2.DescribeNatGatewaysInput, ec2.DescribeNatGatewaysOutput]
	groups      call[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput]
	rules       call[ec2.DescribeSecurityGroupRulesInput, ec2.DescribeSecurityGroupRulesOutput]
	prefixLists call[ec2.DescribeManagedPrefixListsInput, ec2.DescribeManagedPrefixListsOutput]
	entries     call[ec2.GetManagedPrefixListEntriesInput, ec2.GetManagedPrefixListEntriesOutput]
	authorize   call[ec2.AuthorizeSecurityGroupIngressInput, ec2.AuthorizeSecurityGroupIngressOutput]
	revoke      call[ec2.RevokeSecurityGroupIngressInput, ec2.RevokeSecurityGroupIngressOutput]
	describe    call[ec2.UpdateSecurityGroupRuleDescriptionsIngressInput, ec2.UpdateSecurityGroupRuleDescriptionsIngressOutput]
}

type (
	call[In, Out any] = func(context.Context, *In, ...option) (*Out, error)
	option            = func(*ec2.Options)
)

func callsOf(client *ec2.Client) *ec2Calls {
	return &ec2Calls{
		instances:   client.DescribeInstances,
		gateways:    client.DescribeNatGateways,
		groups:      client.DescribeSecurityGroups,
		rules:       client.DescribeSecurityGroupRules,
		prefixLists: client.DescribeManagedPrefixLists,
		entries:     client.GetManagedPrefixListEntries,
		authorize:   client.AuthorizeSecurityGroupIngress,
		revoke:      client.RevokeSecurityGroupIngress,
		describe:    client.UpdateSecurityGroupRuleDescriptionsIngress,
	}
}

// The SDK's paginators need the following methods.

func (c *ec2Calls) DescribeInstances(
	ctx context.Context, in *ec2.DescribeInstancesInput, options ...option,
) (*ec2.DescribeInstancesOutput, error) {
	return c.instances(ctx, in, options...)
}

func (c *ec2Calls) DescribeNatGateways(
	ctx context.Context, in *ec2.DescribeNatGatewaysInput, options ...option,
) (*ec2.DescribeNatGatewaysOutput, error) {
	return c.gateways(ctx, in, options...)
}

func (c *ec2Calls) DescribeSecurityGroups(
	ctx context.Context, in *ec2.DescribeSecurityGroupsInput, options ...option,
) (*ec2.DescribeSecurityGroupsOutput, error) {
	return c.groups(ctx, in, options...)
}

func (c *ec2Calls) DescribeSecurityGroupRules(
	ctx context.Context, in *ec2.DescribeSecurityGroupRulesInput, options ...option,
) (*ec2.DescribeSecurityGroupRulesOutput, error) {
	return c.rules(ctx, in, options...)
}

func (c *ec2Calls) DescribeManagedPrefixLists(
	ctx context.Context, in *ec2.DescribeManagedPrefixListsInput, options ...option,
) (*ec2.DescribeManagedPrefixListsOutput, error) {
	return c.prefixLists(ctx, in, options...)
}

func (c *ec2Calls) GetManagedPrefixListEntries(
	ctx context.Context, in *ec2.GetManagedPrefixListEntriesInput, options ...option,
) (*ec2.GetManagedPrefixListEntriesOutput, error) {
	return c.entries(ctx, in, options...)
}

// balancerCalls does the same for either generation of load balancers.
type balancerCalls[In, Out, TagsIn, TagsOut, Options any] struct {
	list func(context.Context, *In, ...func(*Options)) (*Out, error)
	tags func(context.Context, *TagsIn, ...func(*Options)) (*TagsOut, error)
}

type (
	currentCalls = balancerCalls[elb.DescribeLoadBalancersInput, elb.DescribeLoadBalancersOutput,
		elb.DescribeTagsInput, elb.DescribeTagsOutput, elb.Options]
	classicCalls = balancerCalls[classic.DescribeLoadBalancersInput, classic.DescribeLoadBalancersOutput,
		classic.DescribeTagsInput, classic.DescribeTagsOutput, classic.Options]
)

func (c balancerCalls[In, Out, _, _, Options]) DescribeLoadBalancers(
	ctx context.Context, in *In, options ...func(*Options),
) (*Out, error) {
	return c.list(ctx, in, options...)
}
