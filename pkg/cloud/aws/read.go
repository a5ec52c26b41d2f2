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

// Read implements cloud.Driver, in at most two round trips. A read after a write takes one.
func (d *Driver) Read(ctx context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	if q.BeforeWriting {
		go d.Caller(ctx)
	}
	if q.Fresh {
		d.balancerTags.clear()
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
		found.byID[id] = &rule.Target{Kind: rule.SecurityGroup, Name: id, ID: id}
	}
	return found.byID[id]
}

func (found *groups) targets() []*rule.Target {
	for _, t := range found.byID {
		slices.SortFunc(t.Rules, func(a, b rule.Rule) int { return a.Compare(&b) })
	}
	return slices.Collect(maps.Values(found.byID))
}

// readGroups reads groups and their rules, since only that second call gives rule IDs and tags. It finds rules only by
// a group's ID, so it has to wait for the groups whose IDs we do not know yet.
func (d *Driver) readGroups(ctx context.Context, names, ids []string) (groups, error) {
	known := map[string]bool{}
	for _, id := range ids {
		known[id] = true
	}
	for _, name := range names {
		earlier, _ := d.groupIDs.get(name)
		for _, id := range earlier {
			known[id] = true
		}
	}

	var named, unnamed []types.SecurityGroup
	var rules, moreRules []types.SecurityGroupRule
	var calls errgroup.Group
	calls.Go(func() (err error) {
		if named, err = d.describeGroups(ctx, "group-name", names); err != nil {
			return err
		}
		unknown := slices.DeleteFunc(d.rememberIDs(named), func(id string) bool { return known[id] })
		moreRules, err = d.describeRules(ctx, unknown)
		return err
	})
	calls.Go(func() (err error) {
		unnamed, err = d.describeGroups(ctx, "group-id", ids)
		return err
	})
	calls.Go(func() (err error) {
		rules, err = d.describeRules(ctx, slices.Sorted(maps.Keys(known)))
		return err
	})
	found := groups{byID: map[string]*rule.Target{}}
	if err := calls.Wait(); err != nil {
		return found, err
	}

	for _, g := range slices.Concat(named, unnamed) {
		t := found.group(aws.ToString(g.GroupId), g.OwnerId)
		t.Tags = tagsOf(g.Tags)
		t.Network = aws.ToString(g.VpcId)
		t.Name = aws.ToString(g.GroupName)
	}
	for _, in := range slices.Concat(rules, moreRules) {
		if id := aws.ToString(in.GroupId); found.byID[id] == nil && !slices.Contains(ids, id) {
			continue // The group had the name once, and is being deleted.
		}
		model, err := modelRule(in)
		if err != nil {
			return found, fmt.Errorf("reading rule %s: %w", aws.ToString(in.SecurityGroupRuleId), err)
		}
		t := found.group(aws.ToString(in.GroupId), in.GroupOwnerId)
		t.Rules = append(t.Rules, model)
	}
	return found, nil
}

// rememberIDs returns the groups' IDs, and notes them for the next read. EC2 cannot rename a group.
func (d *Driver) rememberIDs(named []types.SecurityGroup) []string {
	var all []string
	byName := map[string][]string{}
	for _, g := range named {
		name, id := aws.ToString(g.GroupName), aws.ToString(g.GroupId)
		all = append(all, id)
		byName[name] = append(byName[name], id)
	}
	for name, ids := range byName {
		d.groupIDs.set(name, ids)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// inChunks spreads a filter's values over as many calls as EC2 needs, and makes them side by side.
func inChunks[T any](values []string, call func(some []string) ([]T, error)) ([]T, error) {
	chunks := slices.Collect(slices.Chunk(values, maxFilterValues))
	found := make([][]T, len(chunks))
	var g errgroup.Group
	g.SetLimit(maxReads)
	for i, some := range chunks {
		g.Go(func() (err error) {
			found[i], err = call(some)
			return err
		})
	}
	err := g.Wait()
	return slices.Concat(found...), err
}

func (d *Driver) describeGroups(ctx context.Context, by string, values []string) ([]types.SecurityGroup, error) {
	return inChunks(values, func(some []string) (all []types.SecurityGroup, err error) {
		p := ec2.NewDescribeSecurityGroupsPaginator(d.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filter(by, some)})
		err = pages(ctx, "security groups", p, func(page *ec2.DescribeSecurityGroupsOutput) error {
			all = append(all, page.SecurityGroups...)
			return nil
		})
		return all, err
	})
}

func (d *Driver) describeRules(ctx context.Context, groupIDs []string) ([]types.SecurityGroupRule, error) {
	return inChunks(groupIDs, func(some []string) (all []types.SecurityGroupRule, err error) {
		p := ec2.NewDescribeSecurityGroupRulesPaginator(d.ec2, &ec2.DescribeSecurityGroupRulesInput{Filters: filter("group-id", some)})
		err = pages(ctx, "security group rules", p, func(page *ec2.DescribeSecurityGroupRulesOutput) error {
			all = append(all, page.SecurityGroupRules...)
			return nil
		})
		return all, err
	})
}
