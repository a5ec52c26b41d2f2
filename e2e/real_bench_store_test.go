//go:build e2e

package e2e

import (
	"fmt"
	"testing"
)

// BenchmarkStore counts the round trips for a cluster on AWS that has many InstanceGroups in S3.
func BenchmarkStore(b *testing.B) {
	const instanceGroups = 40
	f := awsFleet(b, 1)
	name := fleetName(0)
	put, bucket := startS3(b)
	put("kops/"+name+"/config", f.spec(0, both(office)))
	for i := range instanceGroups {
		put(fmt.Sprint("kops/", name, "/instancegroup/nodes", i), replace(b, instanceGroup(name, "Node"), "name: node", fmt.Sprint("name: nodes", i)))
	}
	u := f.with("AWS_ENDPOINT_URL_S3="+f.proxy.Front(remembered(b, bucket)), "KOPS_STATE_STORE=s3://state/kops")
	u.run(0, "sync", "--yes", name)

	var runs samples
	for range rounds {
		runs = append(runs, u.measure(f.proxy, 0, "sync", "--yes", name))
	}
	got := runs.median()
	header("InstanceGroups in S3", "`sync`, no change", "Calls", "Round trips")
	row(instanceGroups, got.took, got.calls, got.trips)
	atMost(b, "round trips", got.trips, 6)
}
