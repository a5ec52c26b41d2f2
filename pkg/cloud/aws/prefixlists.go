package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// prefixList is what a list costs in a group's quota.
type prefixList struct {
	family rule.Family
	// weight is how many rules it counts as.
	weight int
}

// fixedWeights are those of AWS's own lists, by the end of their names. The API does not tell them; they are from
// "AWS-managed prefix lists" in the Amazon VPC User Guide.
var fixedWeights = map[string]int{
	".cloudfront.origin-facing": 55,
	".dynamodb":                 1,
	".ec2-instance-connect":     2,
	".groundstation":            5,
	".route53-healthchecks":     25,
	".s3":                       1,
	".s3express":                6,
	".secretsmanager-managed-external-secrets": 20,
	".vpc-lattice": 10,
}

// weightOf returns a list's fixed weight, else its greatest size, else the number of its entries.
func weightOf(list *types.ManagedPrefixList, entries int) int {
	for suffix, weight := range fixedWeights {
		if aws.ToString(list.OwnerId) == "AWS" && strings.HasSuffix(aws.ToString(list.PrefixListName), suffix) {
			return weight
		}
	}
	return cmp.Or(int(aws.ToInt32(list.MaxEntries)), entries)
}

// readPrefixList returns a list's addresses, and remembers its cost. One that is not found is unknown, never empty.
func (d *Driver) readPrefixList(ctx context.Context, id string) (rule.Set, error) {
	var found *types.ManagedPrefixList
	lists := ec2.NewDescribeManagedPrefixListsPaginator(d.ec2, &ec2.DescribeManagedPrefixListsInput{Filters: filter("prefix-list-id", []string{id})})
	err := pages(ctx, "prefix lists", lists, func(page *ec2.DescribeManagedPrefixListsOutput) error {
		for i, l := range page.PrefixLists {
			if aws.ToString(l.PrefixListId) == id {
				found = &page.PrefixLists[i]
			}
		}
		return nil
	})
	if err != nil {
		return rule.Set{}, cloud.Needs("ec2:DescribeManagedPrefixLists", err)
	}
	if found == nil {
		return rule.Set{}, fmt.Errorf("no such prefix list was found in %s", d.region)
	}

	var prefixes []netip.Prefix
	entries := ec2.NewGetManagedPrefixListEntriesPaginator(d.ec2, &ec2.GetManagedPrefixListEntriesInput{PrefixListId: &id})
	err = pages(ctx, "the entries of "+id, entries, func(page *ec2.GetManagedPrefixListEntriesOutput) error {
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
		return rule.Set{}, cloud.Needs("ec2:GetManagedPrefixListEntries", err)
	}

	cost := prefixList{weight: weightOf(found, len(prefixes))}
	cost.family, _ = rule.ParseFamily(aws.ToString(found.AddressFamily)) // If it is unknown, the list counts in both.
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lists[id] = cost
	return rule.SetOf(prefixes...), nil
}
