package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestPrefixListWeights(t *testing.T) {
	const entries = 7
	for _, c := range []struct {
		owner, name string
		maxEntries  int32
		want        int
	}{
		{"AWS", "com.amazonaws.global.cloudfront.origin-facing", 0, 55},
		{"AWS", "com.amazonaws.global.ipv6.cloudfront.origin-facing", 0, 55},
		{"AWS", "com.amazonaws.eu-west-1.s3", 0, 1},
		{"AWS", "com.amazonaws.eu-west-1.s3express", 0, 6},
		{"AWS", "com.amazonaws.eu-west-1.ipv6.route53-healthchecks", 0, 25},
		{"AWS", "com.amazonaws.eu-west-1.something-new", 0, entries},
		{"123456789012", "offices.s3", 20, 20},
	} {
		list := &types.ManagedPrefixList{OwnerId: &c.owner, PrefixListName: &c.name, MaxEntries: &c.maxEntries}
		if got := weightOf(list, entries); got != c.want {
			t.Errorf("%s weighs %d, want %d", c.name, got, c.want)
		}
	}
}
