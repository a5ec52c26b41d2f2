package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// maxFilterValues is what EC2 takes in the filters of one call.
const maxFilterValues = 200

type pager[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*ec2.Options)) (Page, error)
}

// pages calls visit with every page, or fails.
func pages[Page any](ctx context.Context, what string, p pager[Page], visit func(Page) error) error {
	for p.HasMorePages() {
		page, err := p.NextPage(ctx)
		if err == nil {
			err = visit(page)
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", what, explain(err))
		}
	}
	return nil
}

func filter(name string, values []string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// reading is one Read under way.
type reading struct {
	*Driver
	account string
	groups  map[string]*rule.Target
}

// Read implements cloud.Driver, in two calls: the groups, and then their rules, since only that call gives rule IDs
// and tags. A group that is asked for by ID shows through its rules, and is named by its ID.
func (d *Driver) Read(ctx context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	if q.BeforeWriting {
		go d.Caller(ctx)
		d.mu.Lock()
		clear(d.lists)
		d.mu.Unlock()
	}
	r := reading{Driver: d, groups: map[string]*rule.Target{}}
	if err := r.readGroups(ctx, "group-name", q.Names(rule.SecurityGroup)); err != nil {
		return nil, err
	}
	ids := slices.Concat(slices.Collect(maps.Keys(r.groups)), q.UnnamedIDs())
	if err := r.readRules(ctx, slices.Compact(slices.Sorted(slices.Values(ids)))); err != nil {
		return nil, err
	}
	if err := r.readGroups(ctx, "group-id", slices.DeleteFunc(q.UnnamedIDs(), func(id string) bool { return r.groups[id] != nil })); err != nil {
		return nil, err
	}
	for _, t := range r.groups {
		slices.SortFunc(t.Rules, func(a, b rule.Rule) int { return a.Compare(&b) })
	}
	snapshot := cloud.NewSnapshot(cloud.Identity{Cloud: cloud.AWS, ID: r.account, Region: d.region}, slices.Collect(maps.Values(r.groups))...)
	for _, source := range q.Lists {
		list, err := d.prefixList(ctx, source.ID)
		if err != nil {
			return nil, err
		}
		snapshot.Lists[source.ID] = list.addresses
	}
	return snapshot, nil
}

func (r *reading) readGroups(ctx context.Context, by string, values []string) error {
	for some := range slices.Chunk(values, maxFilterValues) {
		p := ec2.NewDescribeSecurityGroupsPaginator(r.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filter(by, some)})
		err := pages(ctx, "security groups", p, func(page *ec2.DescribeSecurityGroupsOutput) error {
			for _, g := range page.SecurityGroups {
				t := r.group(aws.ToString(g.GroupId), g.OwnerId)
				if t.Tags, t.Network = tagsOf(g.Tags), aws.ToString(g.VpcId); by == "group-name" {
					t.Name = aws.ToString(g.GroupName)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) group(id string, owner *string) *rule.Target {
	if r.account = cmp.Or(r.account, aws.ToString(owner)); r.groups[id] == nil {
		r.groups[id] = &rule.Target{Ref: rule.Ref{Kind: rule.SecurityGroup, Name: id, ID: id}}
	}
	return r.groups[id]
}

func (r *reading) readRules(ctx context.Context, groupIDs []string) error {
	for some := range slices.Chunk(groupIDs, maxFilterValues) {
		p := ec2.NewDescribeSecurityGroupRulesPaginator(r.ec2, &ec2.DescribeSecurityGroupRulesInput{Filters: filter("group-id", some)})
		err := pages(ctx, "security group rules", p, func(page *ec2.DescribeSecurityGroupRulesOutput) error {
			for _, in := range page.SecurityGroupRules {
				model, err := modelRule(in)
				if err != nil {
					return fmt.Errorf("rule %s: %w", aws.ToString(in.SecurityGroupRuleId), err)
				}
				t := r.group(aws.ToString(in.GroupId), in.GroupOwnerId)
				t.Rules = append(t.Rules, model)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
