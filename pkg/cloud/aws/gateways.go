package aws

import (
	"context"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// readOutbound returns the public addresses of a VPC's NAT gateways.
func (d *Driver) readOutbound(ctx context.Context, vpc string) (rule.Set, error) {
	var addresses []netip.Prefix
	p := ec2.NewDescribeNatGatewaysPaginator(d.ec2, &ec2.DescribeNatGatewaysInput{Filter: filter("vpc-id", []string{vpc})})
	err := pages(ctx, "NAT gateways", p, func(page *ec2.DescribeNatGatewaysOutput) error {
		for _, gateway := range page.NatGateways {
			if gateway.State != types.NatGatewayStateAvailable && gateway.State != types.NatGatewayStatePending {
				continue
			}
			for _, a := range gateway.NatGatewayAddresses {
				if address, err := rule.ParseLiveRange(aws.ToString(a.PublicIp)); err == nil { // A private gateway has none.
					addresses = append(addresses, address)
				}
			}
		}
		return nil
	})
	return rule.SetOf(addresses...), cloud.Needs("ec2:DescribeNatGateways", err)
}
