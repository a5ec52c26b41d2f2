package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/ec2group"
)

// maxTagged is how many load balancers one call for tags may name.
const maxTagged = 20

// forService matches the names that Kubernetes' controllers give the load balancers of Services and Ingresses. A region
// may have hundreds, none of which is an installer's, so their tags are not read.
var forService = regexp.MustCompile(`^(a[0-9a-f]{31}|k8s-.*-[0-9a-f]{10})$`)

// readBalancers lists the load balancers of both APIs. Neither can filter by tag, so the tags take a second call.
func (d *Driver) readBalancers(ctx context.Context) ([]*cloud.Door, error) {
	var current, old []*cloud.Door
	var g errgroup.Group
	g.Go(func() (err error) {
		current, err = d.withTags(ctx, d.listCurrent, d.tagCurrent)
		return err
	})
	g.Go(func() (err error) {
		old, err = d.withTags(ctx, d.listClassic, d.tagClassic)
		return err
	})
	err := g.Wait()
	return append(current, old...), cloud.Needs("elasticloadbalancing:DescribeLoadBalancers and elasticloadbalancing:DescribeTags", err)
}

// lister returns the load balancers of one API, without their tags.
type lister func(context.Context) ([]*cloud.Door, error)

// tagger fills in the tags of load balancers, which it is given by ID.
type tagger func(context.Context, map[string]*cloud.Door) error

// withTags starts over if a load balancer is deleted between the two calls, since that fails the call for all in it.
func (d *Driver) withTags(ctx context.Context, list lister, tag tagger) ([]*cloud.Door, error) {
	const tries = 3
	for try := 1; ; try++ {
		balancers, err := list(ctx)
		if err != nil {
			return nil, err
		}
		balancers = slices.DeleteFunc(balancers, func(b *cloud.Door) bool { return forService.MatchString(b.Name) })
		err = d.fillTags(ctx, balancers, tag)
		if err == nil {
			return balancers, nil
		}
		if api, ok := errors.AsType[smithy.APIError](err); !ok || api.ErrorCode() != "LoadBalancerNotFound" || try == tries {
			return nil, fmt.Errorf("reading the tags of load balancers: %w", explain(err))
		}
	}
}

// fillTags asks only for the tags that this run has not read yet.
func (d *Driver) fillTags(ctx context.Context, balancers []*cloud.Door, tag tagger) error {
	var unread []*cloud.Door
	for _, b := range balancers {
		if tags, ok := d.balancerTags.get(b.ID); ok {
			b.Tags = tags
		} else {
			unread = append(unread, b)
		}
	}

	var g errgroup.Group
	g.SetLimit(maxReads)
	for some := range slices.Chunk(unread, maxTagged) {
		byID := map[string]*cloud.Door{}
		for _, b := range some {
			byID[b.ID] = b
		}
		g.Go(func() error { return tag(ctx, byID) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for _, b := range unread {
		d.balancerTags.set(b.ID, b.Tags)
	}
	return nil
}

func newBalancer(id, name, network *string, groups []string) *cloud.Door {
	return &cloud.Door{
		Kind:    "load balancer",
		ID:      aws.ToString(id),
		Name:    aws.ToString(name),
		Network: aws.ToString(network),
		Groups:  groups,
		Tags:    map[string]string{},
	}
}

func (d *Driver) listCurrent(ctx context.Context) (all []*cloud.Door, err error) {
	p := elb.NewDescribeLoadBalancersPaginator(d.elb, &elb.DescribeLoadBalancersInput{})
	err = pages(ctx, "load balancers", p, func(page *elb.DescribeLoadBalancersOutput) error {
		for _, b := range page.LoadBalancers {
			all = append(all, newBalancer(b.LoadBalancerArn, b.LoadBalancerName, b.VpcId, b.SecurityGroups))
		}
		return nil
	})
	return all, err
}

func (d *Driver) tagCurrent(ctx context.Context, byID map[string]*cloud.Door) error {
	reply, err := d.elb.tags(ctx, &elb.DescribeTagsInput{ResourceArns: slices.Sorted(maps.Keys(byID))})
	if err != nil {
		return err
	}
	for _, described := range reply.TagDescriptions {
		if b := byID[aws.ToString(described.ResourceArn)]; b != nil {
			for _, tag := range described.Tags {
				b.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
	}
	return nil
}

func (d *Driver) listClassic(ctx context.Context) (all []*cloud.Door, err error) {
	p := classic.NewDescribeLoadBalancersPaginator(d.classic, &classic.DescribeLoadBalancersInput{})
	err = pages(ctx, "classic load balancers", p, func(page *classic.DescribeLoadBalancersOutput) error {
		for _, b := range page.LoadBalancerDescriptions {
			balancer := newBalancer(b.LoadBalancerName, b.LoadBalancerName, b.VPCId, b.SecurityGroups)
			balancer.Kind = ec2group.ClassicBalancer
			all = append(all, balancer)
		}
		return nil
	})
	return all, err
}

func (d *Driver) tagClassic(ctx context.Context, byID map[string]*cloud.Door) error {
	reply, err := d.classic.tags(ctx, &classic.DescribeTagsInput{LoadBalancerNames: slices.Sorted(maps.Keys(byID))})
	if err != nil {
		return err
	}
	for _, described := range reply.TagDescriptions {
		if b := byID[aws.ToString(described.LoadBalancerName)]; b != nil {
			for _, tag := range described.Tags {
				b.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
	}
	return nil
}
