// Package aws reads and writes EC2's security groups.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// DefaultRuleLimit is EC2's quota of inbound rules per group and address family, unless the account has had it raised.
const DefaultRuleLimit = 60

const (
	// maxBatch bounds the rules of one call. EC2 states no limit; this is well within what others send.
	maxBatch    = 100
	maxAttempts = 8
	// callerPatience bounds how long a write waits to learn who we are.
	callerPatience = 2 * time.Second
)

// Driver implements cloud.Driver for one account and region.
type Driver struct {
	ec2       *ec2Calls
	sts       *sts.Client
	elb       currentCalls
	classic   classicCalls
	region    string
	ruleLimit int

	callerOnce sync.Once
	caller     string

	// groupIDs holds the IDs that were last seen under each name. It only says which rules to ask for early.
	groupIDs memory[[]string]
	// balancerTags holds the tags of load balancers by ID, until the next fresh read.
	balancerTags memory[map[string]string]

	mu    sync.Mutex
	lists map[string]prefixList
}

// Connect returns the driver for an account. Like kOps, it assumes KOPS_AWS_ROLE_ARN if that is set.
func Connect(ctx context.Context, login Login, ruleLimit int) (*Driver, error) {
	cfg, err := login.Config(ctx)
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS region: the spec has no subnet with a zone; add one, or set AWS_REGION")
	}
	if role := os.Getenv("KOPS_AWS_ROLE_ARN"); role != "" {
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role))
	}
	client := ec2.NewFromConfig(cfg, func(o *ec2.Options) { o.Retryer = renewing{o.Retryer, cfg.Credentials} })
	current := elb.NewFromConfig(cfg, func(o *elb.Options) { o.Retryer = renewing{o.Retryer, cfg.Credentials} })
	old := classic.NewFromConfig(cfg, func(o *classic.Options) { o.Retryer = renewing{o.Retryer, cfg.Credentials} })
	return &Driver{
		ec2:       callsOf(client),
		sts:       sts.NewFromConfig(cfg, func(o *sts.Options) { o.Retryer = aws.NopRetryer{} }),
		elb:       currentCalls{current.DescribeLoadBalancers, current.DescribeTags},
		classic:   classicCalls{old.DescribeLoadBalancers, old.DescribeTags},
		region:    cfg.Region,
		ruleLimit: cmp.Or(ruleLimit, DefaultRuleLimit),
		lists:     map[string]prefixList{},
	}, nil
}

// renewing also retries a call whose session has expired, with new credentials. The SDK renews them only by the clock.
type renewing struct {
	aws.Retryer
	credentials aws.CredentialsProvider
}

func (r renewing) IsErrorRetryable(err error) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok || api.ErrorCode() != "RequestExpired" && api.ErrorCode() != "ExpiredToken" {
		return r.Retryer.IsErrorRetryable(err)
	}
	if cache, ok := r.credentials.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
	return true
}

// Batches implements cloud.Driver. Tags are given per call, so only rules with equal tags can be added together.
func (*Driver) Batches(step plan.Step) []plan.Step {
	byTags := map[string][]plan.Change{}
	for _, c := range step.Changes {
		key := ""
		if c.After != nil {
			key = fmt.Sprintf("%q", c.After.Tags)
		}
		byTags[key] = append(byTags[key], c)
	}
	var batches []plan.Step
	for _, key := range slices.Sorted(maps.Keys(byTags)) {
		// By source, so that a port and its ICMP rule go in one call: in a shared group only the port marks the two.
		slices.SortStableFunc(byTags[key], func(a, b plan.Change) int { return a.Rule().Source().Compare(b.Rule().Source()) })
		for changes := range slices.Chunk(byTags[key], maxBatch) {
			batches = append(batches, step.With(changes))
		}
	}
	return batches
}

// Write implements cloud.Driver. It writes only ingress rules.
func (d *Driver) Write(ctx context.Context, batch plan.Step) error {
	egress := slices.ContainsFunc(batch.Changes, func(c plan.Change) bool { return c.Kind.OfRule() && c.Rule().Egress })
	switch {
	case batch.Op == plan.OpAddRules && !egress:
		return explain(d.authorize(ctx, batch))
	case batch.Op == plan.OpDescribeRules && !egress:
		return explain(d.describe(ctx, batch))
	case batch.Op == plan.OpRemoveRules && !egress:
		return explain(d.revoke(ctx, batch))
	}
	return cloud.ErrUnsupported
}

func (d *Driver) authorize(ctx context.Context, batch plan.Step) error {
	in := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &batch.Target.ID}
	for _, c := range batch.Changes {
		in.IpPermissions = append(in.IpPermissions, permission(c.After))
	}
	if tags := wireTags(batch.Changes[0].After.Tags); len(tags) > 0 {
		in.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroupRule, Tags: tags}}
	}
	_, err := d.ec2.authorize(ctx, in)
	return err
}

func (d *Driver) describe(ctx context.Context, batch plan.Step) error {
	in := &ec2.UpdateSecurityGroupRuleDescriptionsIngressInput{GroupId: &batch.Target.ID}
	for _, c := range batch.Changes {
		in.IpPermissions = append(in.IpPermissions, permission(c.After))
	}
	_, err := d.ec2.describe(ctx, in)
	return err
}

func (d *Driver) revoke(ctx context.Context, batch plan.Step) error {
	in := &ec2.RevokeSecurityGroupIngressInput{GroupId: &batch.Target.ID}
	for _, c := range batch.Changes {
		in.SecurityGroupRuleIds = append(in.SecurityGroupRuleIds, c.Before.ID)
	}
	_, err := d.ec2.revoke(ctx, in)
	return err
}

// Caller implements cloud.Driver. STS needs no permission, but a network may not reach it, so it gets one short try.
func (d *Driver) Caller(ctx context.Context) string {
	d.callerOnce.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, callerPatience)
		defer cancel()
		if reply, err := d.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}); err == nil {
			d.caller = aws.ToString(reply.Arn)
		}
	})
	return d.caller
}

// explain reduces the SDK's error to EC2's own words, and tells a race from a refusal.
func explain(err error) error {
	api, ok := errors.AsType[smithy.APIError](err)
	reply, answered := errors.AsType[*awshttp.ResponseError](err)
	if !ok || !answered {
		return err
	}
	code := api.ErrorCode()
	text := fmt.Sprintf("%s: %.400s", code, api.ErrorMessage())
	switch {
	case code == "InvalidGroup.NotFound":
		return fmt.Errorf("%w: %s", cloud.ErrObstructed, text)
	case code == "InvalidPermission.Duplicate", code == "InvalidPermission.NotFound",
		strings.HasPrefix(code, "InvalidSecurityGroupRuleId.NotFound"):
		return fmt.Errorf("%w: %s", cloud.ErrConflict, text)
	case reply.HTTPStatusCode() < http.StatusInternalServerError:
		return fmt.Errorf("%w: %s", cloud.ErrRefused, text)
	}
	return errors.New(text)
}
