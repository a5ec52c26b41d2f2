//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func TestAGroupThatIsSharedWithAnotherProject(t *testing.T) {
	t.Parallel()
	o, other := newOpenStack(t), newOpenStack(t)
	const stays = "  groups:\n  - {name: a}\n"
	o.sync(0, setSpec("prod", lists{}, stays+"  - {name: lent}\n"))
	lent := o.group("prod_lent").ID
	o.create(o.neutron+"/rbac-policies", "rbac_policy",
		object{"object_type": "security_group", "object_id": lent, "action": "access_as_shared", "target_tenant": other.project})
	other.addGroup("theirs", ingress("tcp/80", lent))
	start := other.state()
	o.sync(0, setSpec("prod", lists{}, stays)).says("stays because it is used by project " + other.project)
	equal(t, "the other project's rules", other.state(), start)

	t.Log("if the share does not show, the other project's port is an error at once")
	other.addPort(lent)
	o.proxy.Set(rewriting("/rbac-policies", func(string) string { return `{"rbac_policies": []}` }))
	o.sync(2, setSpec("prod", lists{}, stays)).says("SecurityGroupInUse").omits("meanwhile")
	equal(t, "writes", o.proxy.Writes(), 1)
}

func TestARecordInS3(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	endpoint := startMoto(t)
	client := s3.NewFromConfig(awsConfig(endpoint), func(o *s3.Options) { o.UsePathStyle = true })
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("team")})
	must(t, err)
	approvedChange(o, mastersID, append(awsEnv(endpoint), "SECGROUPS_JOURNAL=s3://team/secgroups")...)

	t.Log("a sync reads no more of it than the cluster's last run")
	proxy := faultproxy.New(t)
	o.with(awsEnv(proxy.Front(endpoint))...).sync(0, public(both(vpn)), "--journal", "s3://team/secgroups").omits("is down")
	reads := slices.DeleteFunc(proxy.Calls(), func(c faultproxy.Call) bool { return c.Method != http.MethodGet })
	equal(t, "reads", len(reads), 1)
	equal(t, "it is in last/", strings.Contains(reads[0].URL.Path, "/secgroups/last/"), true)
}

func TestARecordInSwift(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.call(http.MethodPut, o.swift+"/team", nil, nil)
	approvedChange(o, mastersID, "SECGROUPS_JOURNAL=swift://team")
}
