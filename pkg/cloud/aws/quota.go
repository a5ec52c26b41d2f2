package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

type prefixList struct {
	addresses rule.Set
	family    rule.Family
	// weight is how many rules it counts as: its greatest size, or for one of AWS's own, which has none, its size now.
	weight int
}

// prefixList reads a list once per run. One that does not exist is empty: EC2 refuses it when it is added.
func (d *Driver) prefixList(ctx context.Context, id string) (prefixList, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	list, known := d.lists[id]
	if known {
		return list, nil
	}
	found, err := d.ec2.DescribeManagedPrefixLists(ctx, &ec2.DescribeManagedPrefixListsInput{Filters: filter("prefix-list-id", []string{id})})
	if err != nil {
		return list, fmt.Errorf("reading prefix list %s: %w", id, explain(err))
	}
	for _, l := range found.PrefixLists {
		if aws.ToString(l.PrefixListId) != id {
			continue
		}
		var prefixes []netip.Prefix
		p := ec2.NewGetManagedPrefixListEntriesPaginator(d.ec2, &ec2.GetManagedPrefixListEntriesInput{PrefixListId: &id})
		err := pages(ctx, "the entries of "+id, p, func(page *ec2.GetManagedPrefixListEntriesOutput) error {
			for _, entry := range page.Entries {
				prefix, err := rule.ParseLiveRange(aws.ToString(entry.Cidr))
				if err != nil {
					return err
				}
				prefixes = append(prefixes, prefix)
			}
			return nil
		})
		if err != nil {
			return list, err
		}
		list = prefixList{addresses: rule.SetOf(prefixes...), weight: cmp.Or(int(aws.ToInt32(l.MaxEntries)), len(prefixes))}
		list.family, _ = rule.ParseFamily(aws.ToString(l.AddressFamily)) // if it is unknown, the list counts in both
	}
	d.lists[id] = list
	return list, nil
}

// Quotas implements cloud.Driver. Each group has a limit for each family, and a rule for a group counts in both.
func (d *Driver) Quotas(_ context.Context, p plan.Plan) []cloud.Quota {
	d.mu.Lock()
	defer d.mu.Unlock()
	var quotas []cloud.Quota
	for i := range p {
		for _, family := range rule.Families {
			weight := func(r *rule.Rule) int {
				if r == nil || r.Egress {
					return 0
				}
				list := d.lists[r.Source().ID]
				if cmp.Or(r.Source().Family, list.family, family) != family {
					return 0
				}
				return max(1, list.weight)
			}
			q := cloud.Quota{What: fmt.Sprintf("inbound %s rules in %s", family, p[i].Target.Name), Limit: d.ruleLimit,
				Raise: "use fewer ranges, or have the quota raised and pass --aws-rule-limit"}
			for j := range p[i].Before.Rules {
				q.Used += weight(&p[i].Before.Rules[j])
			}
			for _, c := range p[i].Changes {
				q.Adds, q.Removes = q.Adds+weight(c.After), q.Removes+weight(c.Before)
			}
			quotas = append(quotas, q)
		}
	}
	return quotas
}
