//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

const (
	// kopsName is short because kOps cuts a long name in a way that moto refuses.
	kopsName = "k.example.com"
	// kopsPatience ends a run that is stuck. kOps itself retries a failed call for ten minutes.
	kopsPatience = 10 * time.Minute
)

// TestRealKops checks that kOps agrees with what sync writes. kOps builds a cluster on moto, the access lists are
// edited, and after our sync kOps must find no rule to create, change or delete.
//
// KOPS names the kops binary. kOps looks for things on the internet, so run the test where there is only loopback,
// such as under "unshare -n".
func TestRealKops(t *testing.T) {
	if os.Getenv("KOPS") == "" {
		t.Skip("KOPS does not name a kops binary")
	}
	const (
		keptSSH, oldSSH, newSSH       = "192.0.2.0/28", "192.0.2.16/28", "192.0.2.32/28"
		keptAPI, oldAPI, newAPI       = "198.51.100.0/28", "198.51.100.16/28", "198.51.100.32/28"
		keptPorts, oldPorts, newPorts = "203.0.113.0/28", "203.0.113.16/28", "203.0.113.32/28"
		oldAPIv6, newAPIv6            = "2001:db8:1::/48", "2001:db8:2::/48"
		mastersGroup, nodesGroup      = "masters." + kopsName, "nodes." + kopsName
		apiGroup, bastionGroup        = "api-elb." + kopsName, "bastion-elb." + kopsName
	)
	topologies := []struct {
		name     string
		flags    []string
		checkSSH func(*realKops)
	}{
		{
			name:  "public cluster behind an NLB",
			flags: []string{"--topology=public"},
			checkSSH: func(k *realKops) {
				k.admitsRanges(mastersGroup, "tcp/22", keptSSH, newSSH)
				k.admitsRanges(nodesGroup, "tcp/22", keptSSH, newSSH)
			},
		},
		{
			name:  "private cluster with a bastion",
			flags: []string{"--topology=private", "--bastion"},
			checkSSH: func(k *realKops) {
				// kOps admits the subnet of the bastion's load balancer by itself.
				subnet := k.utilitySubnet()
				k.admitsRanges(bastionGroup, "tcp/22", keptSSH, newSSH, subnet)
				k.admitsRanges(bastionGroup, "icmp/3:4", keptSSH, newSSH, subnet)
				k.admitsRanges(mastersGroup, "tcp/22")
				k.admitsRanges(nodesGroup, "tcp/22")
			},
		},
	}
	for _, topology := range topologies {
		t.Run(topology.name, func(t *testing.T) {
			k := newRealKops(t)
			k.create(append(topology.flags,
				"--ssh-access="+keptSSH+","+oldSSH,
				"--admin-access="+keptAPI+","+oldAPI+","+oldAPIv6,
				"--set=spec.nodePortAccess="+keptPorts,
				"--set=spec.nodePortAccess="+oldPorts,
			)...)
			equal(t, "what kOps would do to the rules that it has just made", k.pendingRules(), nil)
			k.run(0, "diff", kopsName)

			k.edit(oldSSH, newSSH, oldAPI, newAPI, oldAPIv6, newAPIv6, oldPorts, newPorts)

			// This is the control: it shows that pendingRules can see a difference.
			pending := k.pendingRules()
			t.Logf("before the sync, kOps would:\n%s", strings.Join(pending, "\n"))
			for _, verb := range []string{"create", "delete"} {
				if !slices.ContainsFunc(pending, func(change string) bool { return strings.HasPrefix(change, verb) }) {
					t.Fatalf("kOps finds no rule to %s after the edit", verb)
				}
			}

			t.Log(k.run(0, "sync", "--yes", kopsName))

			topology.checkSSH(k)
			k.admitsRanges(apiGroup, "tcp/443", keptAPI, newAPI, newAPIv6)
			k.admitsRanges(apiGroup, "icmp/3:4", keptAPI, newAPI)
			k.admitsRanges(apiGroup, "icmpv6", newAPIv6)
			k.admitsRanges(mastersGroup, "tcp/443")
			k.admitsRanges(nodesGroup, "tcp/30000:32767", keptPorts, newPorts)
			k.admitsRanges(nodesGroup, "udp/30000:32767", keptPorts, newPorts)
			equal(t, "what kOps would do to the rules after the sync", k.pendingRules(), nil)
		})
	}
}

// realKops is a user who has kOps, a state store in their home folder, and a moto of their own.
type realKops struct {
	*amazon
	// downloads is the URL that stands in for the download sites.
	downloads string
}

func newRealKops(t *testing.T) *realKops {
	// Unlike startMoto's, this moto has its built-in images, since kOps needs one.
	port := freePort(t)
	newUser(t).serve(port, "moto_server", "-H", "127.0.0.1", "-p", port)
	a := connectAWS(t, "http://127.0.0.1:"+port)
	a.proxy.Set(completeSubnets)

	downloads := httptest.NewServer(http.HandlerFunc(serveHashes))
	t.Cleanup(downloads.Close)

	store := filepath.Join(a.home, "store")
	must(t, os.Mkdir(store, 0o755))
	a.user = a.with(
		"KOPS_STATE_STORE=file://"+store,
		"KOPS_BASE_URL="+downloads.URL,
		"HTTP_PROXY=http://127.0.0.1:1", // This port is closed. Requests to loopback do not use a proxy.
	)
	return &realKops{amazon: a, downloads: downloads.URL}
}

// serveHashes stands in for the download sites. kOps asks for the hash of each file that a host would download.
func serveHashes(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, ".sha256") {
		http.NotFound(w, r)
		return
	}
	fmt.Fprint(w, strings.Repeat("0", 64))
}

// completeSubnets adds a field to each subnet that EC2 has and moto lacks. Without it, kOps panics on its second run.
func completeSubnets(call *faultproxy.Call) *faultproxy.Reply {
	const (
		anchor  = "<subnetId>"
		missing = "<privateDnsNameOptionsOnLaunch><hostnameType>resource-name</hostnameType>" +
			"</privateDnsNameOptionsOnLaunch>"
	)
	reply := call.Forward()
	if reply != nil && call.Action == "DescribeSubnets" {
		reply.Body = bytes.ReplaceAll(reply.Body, []byte(anchor), []byte(missing+anchor))
	}
	return reply
}

// kops runs kOps on the cluster and returns its standard output. It ends the test if kOps fails.
func (k *realKops) kops(args ...string) string {
	k.t.Helper()
	process := k.start(os.Getenv("KOPS"), append(args, "--name="+kopsName)...)
	timer := time.AfterFunc(kopsPatience, func() {
		_ = process.cmd.Process.Kill() // It fails only if kOps has just ended.
	})
	defer timer.Stop()
	return process.wait().exits(0).stdout.String()
}

// create has kOps write a spec and build the cluster. Afterwards, state reads the rules of the cluster's VPC.
func (k *realKops) create(flags ...string) {
	k.t.Helper()
	k.kops(append([]string{
		"create", "cluster",
		// Without --yes, kOps asks for the warm pool of a group that does not exist yet, and moto answers with 500.
		"--yes",
		"--cloud=aws",
		"--zones=" + awsRegion + "a",
		"--api-loadbalancer-type=public",
		"--kubernetes-version=1.34.0",
		"--channel=none",
		"--dns=none",
		"--image=" + k.anyImage(),
		"--control-plane-size=m5.large",
		"--node-size=m5.large",
		"--set=spec.assets.fileRepository=" + k.downloads,
	}, flags...)...)

	found, err := k.ec2.DescribeVpcs(k.t.Context(), &ec2.DescribeVpcsInput{Filters: ec2Filter("tag:Name", kopsName)})
	must(k.t, err)
	if len(found.Vpcs) != 1 {
		k.t.Fatalf("kOps made %d VPCs, want 1", len(found.Vpcs))
	}
	k.vpc = *found.Vpcs[0].VpcId
}

// edit replaces texts in the cluster's spec, given as pairs of old and new, and has kOps store the result.
func (k *realKops) edit(pairs ...string) {
	k.t.Helper()
	spec := k.kops("get", "cluster", "-o", "yaml")
	for pair := range slices.Chunk(pairs, 2) {
		spec = replace(k.t, spec, pair[0], pair[1])
	}
	k.kops("replace", "-f", k.write("edited.yaml", spec))
}

// A dry run of kOps prints a heading for each verb, and under it an indented line for each resource.
var (
	kopsHeading  = regexp.MustCompile(`^(?:Will|Items will be) (create|modify|delete)`)
	kopsRuleLine = regexp.MustCompile(`^\s+SecurityGroupRule\b`)
)

// pendingRules returns a line for each security group rule that kOps would create, modify or delete.
// Changes to other resources are left out.
func (k *realKops) pendingRules() []string {
	k.t.Helper()
	var changes []string
	var verb string
	for text := range strings.Lines(k.kops("update", "cluster", "--prune")) {
		if heading := kopsHeading.FindStringSubmatch(text); heading != nil {
			verb = heading[1]
		}
		if kopsRuleLine.MatchString(text) {
			changes = append(changes, verb+" "+strings.Join(strings.Fields(text), " "))
		}
	}
	return changes
}

// admitsRanges checks the address ranges that a group admits. Sources that are groups are kOps's own business.
func (k *realKops) admitsRanges(group, traffic string, want ...string) {
	k.t.Helper()
	isGroup := func(source string) bool { return strings.HasSuffix(source, "(group)") }
	got := slices.DeleteFunc(sources(k.state(), group, traffic), isGroup)
	equal(k.t, group+" "+traffic, got, slices.Sorted(slices.Values(want)))
}

// anyImage returns the ID of one of moto's images that suits the cluster's machines.
func (k *realKops) anyImage() string {
	k.t.Helper()
	found, err := k.ec2.DescribeImages(k.t.Context(), &ec2.DescribeImagesInput{Filters: ec2Filter("name", "ubuntu/*")})
	must(k.t, err)
	if len(found.Images) == 0 {
		k.t.Fatal("moto has no Ubuntu image")
	}
	return *found.Images[0].ImageId
}

// utilitySubnet returns the range that kOps chose for the public subnet of a private cluster.
func (k *realKops) utilitySubnet() string {
	k.t.Helper()
	filter := ec2Filter("tag:Name", "utility-"+awsRegion+"a."+kopsName)
	found, err := k.ec2.DescribeSubnets(k.t.Context(), &ec2.DescribeSubnetsInput{Filters: filter})
	must(k.t, err)
	if len(found.Subnets) != 1 {
		k.t.Fatalf("kOps made %d utility subnets, want 1", len(found.Subnets))
	}
	return *found.Subnets[0].CidrBlock
}

func ec2Filter(name, value string) []types.Filter {
	return []types.Filter{{Name: &name, Values: []string{value}}}
}
