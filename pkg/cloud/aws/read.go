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
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// maxFilterValues is what EC2 takes in the filters of one call.
const maxFilterValues = 200

// maxReads bounds the reads in flight.
const maxReads = 16

type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// pages calls visit with every page, or fails.
func pages[Page, Options any](ctx context.Context, what string, p pager[Page, Options], visit func(Page) error) error {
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

// Read implements cloud.Driver, in at most two round trips.
func (d *Driver) Read(ctx context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	if q.BeforeWriting {
		go d.Caller(ctx)
	}
	s := cloud.NewSnapshot(cloud.Identity{Cloud: cloud.AWS, Region: d.region})
	var own, attached []*rule.Target
	g, ctx := cloud.NewGatherer(ctx, maxReads)
	cloud.Require(g, func() (groups, error) { return d.readGroups(ctx, q.Names(rule.SecurityGroup), q.UnnamedIDs()) }, func(found groups) {
		own = found.targets()
		// A group that a spec gives by ID goes by that in plans and in the record.
		for _, id := range q.UnnamedIDs() {
			if t := found.byID[id]; t != nil && !slices.Contains(q.Names(rule.SecurityGroup), t.Name) {
				t.Name = id
			}
		}
		s.Identity.ID = found.account
	})
	cloud.Try(g, func() (groups, error) { return d.readGroups(ctx, nil, q.Attached) }, func(found groups, err error) {
		for _, id := range q.Attached {
			s.Unread[id] = cloud.Needs("ec2:DescribeSecurityGroupRules", err)
		}
		if err == nil {
			attached = found.targets()
		}
	})
	d.gatherHosts(ctx, g, q, s)
	if q.Balancers {
		cloud.Try(g, func() ([]*cloud.Door, error) { return d.readBalancers(ctx) }, s.SetBalancers)
	}
	for _, source := range q.Lists {
		read := d.readPrefixList
		if source.Kind == rule.Outbound {
			read = d.readOutbound
		}
		cloud.Try(g, func() (rule.Set, error) { return read(ctx, source.ID) }, func(addresses rule.Set, err error) {
			s.Lists[source.ID] = addresses
			s.Unread[source.ID] = err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	s.Add(own...)
	s.AddAttached(attached...)
	return s, nil
}

// groups is the answer to the calls for some groups.
type groups struct {
	account string
	byID    map[string]*rule.Target
}

func (found *groups) group(id string, owner *string) *rule.Target {
	found.account = cmp.Or(found.account, aws.ToString(owner))
	if found.byID[id] == nil {
		found.byID[id] = &rule.Target{Ref: rule.Ref{Kind: rule.SecurityGroup, Name: id, ID: id}}
	}
	return found.byID[id]
}

func (found *groups) targets() []*rule.Target {
	for _, t := range found.byID {
		slices.SortFunc(t.Rules, func(a, b rule.Rule) int { return a.Compare(&b) })
	}
	return slices.Collect(maps.Values(found.byID))
}

// readGroups reads groups, and then their rules, since only that call gives rule IDs and tags. A group that is asked for
// by ID is read beside the rules.
func (d *Driver) readGroups(ctx context.Context, names, ids []string) (groups, error) {
	found := groups{byID: map[string]*rule.Target{}}
	named, err := d.describeGroups(ctx, "group-name", names)
	if err != nil {
		return found, err
	}
	all := slices.Clone(ids)
	for _, g := range named {
		all = append(all, aws.ToString(g.GroupId))
	}

	var unnamed []types.SecurityGroup
	var rules []types.SecurityGroupRule
	var both errgroup.Group
	both.Go(func() (err error) {
		unnamed, err = d.describeGroups(ctx, "group-id", ids)
		return err
	})
	both.Go(func() (err error) {
		rules, err = d.describeRules(ctx, slices.Compact(slices.Sorted(slices.Values(all))))
		return err
	})
	if err := both.Wait(); err != nil {
		return found, err
	}

	for _, g := range slices.Concat(named, unnamed) {
		t := found.group(aws.ToString(g.GroupId), g.OwnerId)
		t.Tags = tagsOf(g.Tags)
		t.Network = aws.ToString(g.VpcId)
		t.Name = aws.ToString(g.GroupName)
	}
	for _, in := range rules {
		model, err := modelRule(in)
		if err != nil {
			return found, fmt.Errorf("reading rule %s: %w", aws.ToString(in.SecurityGroupRuleId), err)
		}
		t := found.group(aws.ToString(in.GroupId), in.GroupOwnerId)
		t.Rules = append(t.Rules, model)
	}
	return found, nil
}

func (d *Driver) describeGroups(ctx context.Context, by string, values []string) (all []types.SecurityGroup, err error) {
	for some := range slices.Chunk(values, maxFilterValues) {
		p := ec2.NewDescribeSecurityGroupsPaginator(d.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filter(by, some)})
		err := pages(ctx, "security groups", p, func(page *ec2.DescribeSecurityGroupsOutput) error {
			all = append(all, page.SecurityGroups...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (d *Driver) describeRules(ctx context.Context, groupIDs []string) (all []types.SecurityGroupRule, err error) {
	for some := range slices.Chunk(groupIDs, maxFilterValues) {
		p := ec2.NewDescribeSecurityGroupRulesPaginator(d.ec2, &ec2.DescribeSecurityGroupRulesInput{Filters: filter("group-id", some)})
		err := pages(ctx, "security group rules", p, func(page *ec2.DescribeSecurityGroupRulesOutput) error {
			all = append(all, page.SecurityGroupRules...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
