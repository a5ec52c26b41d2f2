package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// gatherHosts reads the instances that the query asks for, with one call for each field and tag key.
func (d *Driver) gatherHosts(ctx context.Context, g *cloud.Gatherer, q cloud.Query, s *cloud.Snapshot) {
	gather := func(by cloud.HostField, name, prefix string, values []string) {
		for some := range slices.Chunk(values, maxFilterValues) {
			asked := make([]string, len(some))
			for i, value := range some {
				asked[i] = prefix + value
			}
			cloud.Try(g, func() ([]*cloud.Door, error) { return d.readInstances(ctx, filter(name, some)) }, func(hosts []*cloud.Door, err error) {
				s.SetHosts(by, asked, hosts, cloud.Needs("ec2:DescribeInstances", err))
			})
		}
	}
	byKey := map[string][]string{}
	for _, tag := range q.HostValues(cloud.ByTag) {
		key, value, _ := strings.Cut(tag, "=")
		byKey[key] = append(byKey[key], value)
	}
	for key, values := range byKey {
		gather(cloud.ByTag, "tag:"+key, key+"=", values)
	}
	gather(cloud.ByGroup, "instance.group-id", "", q.HostValues(cloud.ByGroup))
	gather(cloud.ByGroupName, "instance.group-name", "", q.HostValues(cloud.ByGroupName))
}

// readInstances counts a stopped instance, which can be started, and leaves out one that is going for good.
func (d *Driver) readInstances(ctx context.Context, filters []types.Filter) ([]*cloud.Door, error) {
	gone := []types.InstanceStateName{types.InstanceStateNameTerminated, types.InstanceStateNameShuttingDown}
	var hosts []*cloud.Door
	p := ec2.NewDescribeInstancesPaginator(d.ec2, &ec2.DescribeInstancesInput{Filters: filters})
	err := pages(ctx, "instances", p, func(page *ec2.DescribeInstancesOutput) error {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				if in := &reservation.Instances[i]; in.State == nil || !slices.Contains(gone, in.State.Name) {
					hosts = append(hosts, modelInstance(in))
				}
			}
		}
		return nil
	})
	return hosts, err
}

// modelInstance takes the groups of every interface, except those that belong to a pod: its groups filter only that pod.
func modelInstance(in *types.Instance) *cloud.Door {
	groups := slices.Clone(in.SecurityGroups)
	for _, nic := range in.NetworkInterfaces {
		if aws.ToString(nic.InterfaceType) != "branch" {
			groups = append(groups, nic.Groups...)
		}
	}
	host := &cloud.Door{Kind: "instance", ID: aws.ToString(in.InstanceId), Tags: tagsOf(in.Tags), Network: aws.ToString(in.VpcId)}
	if address, err := rule.ParseLiveRange(aws.ToString(in.PublicIpAddress)); err == nil {
		host.Public = rule.SetOf(address)
	}
	for _, group := range groups {
		host.Groups = append(host.Groups, aws.ToString(group.GroupId))
		host.GroupNames = append(host.GroupNames, aws.ToString(group.GroupName))
	}
	slices.Sort(host.Groups)
	host.Groups = slices.Compact(host.Groups)
	return host
}
