//go:build e2e

package e2e

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

const awsProfiles = `[profile keys]
aws_access_key_id = test
aws_secret_access_key = aws-secret-key
[profile role]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = keys
[profile web]
role_arn = arn:aws:iam::123456789012:role/admin
web_identity_token_file = token
[profile mfa]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = keys
mfa_serial = arn:aws:iam::123456789012:mfa/alice
[profile process]
credential_process = echo SecretAccessKey=aws-secret-key
[profile role-from-process]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = process
`

func TestAWSProfiles(t *testing.T) {
	t.Parallel()
	direct := startMoto(t)
	a := connectAWS(t, direct)
	a.moto = true
	a.addBalancedCluster()
	a.write(".aws/config", awsProfiles)
	a.write("token", "a web identity")
	a.sync(0, awsSpec(both(office)))
	as := func(profile string) *user {
		a.proxy.Set(nil)
		return a.with("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_PROFILE="+profile)
	}
	codesSent := func() (codes []string) {
		for _, call := range a.proxy.Calls() {
			if form, _ := url.ParseQuery(string(call.Payload)); strings.HasPrefix(call.Action, "AssumeRole") {
				codes = append(codes, form.Get("TokenCode"))
			}
		}
		return codes
	}

	for _, profile := range []string{"role", "web"} {
		as(profile).run(0, "diff", "-f", "cluster.yaml")
		equal(t, "calls to STS at the endpoint", codesSent(), []string{""})
	}
	for _, profile := range []string{"process", "role-from-process"} {
		as(profile).run(2, "diff", "-f", "cluster.yaml").says("credential_process did not print")
	}
	as("mfa").run(2, "diff", "-f", "cluster.yaml").says("mfa_serial", "no terminal")
	as("mfa").onTerminal("diff", "-f", "cluster.yaml").await("MFA code").press("hunter2\n").await("six digits").exits(2)
	as("mfa").onTerminal("diff", "-f", "cluster.yaml").await("MFA code").press("\x03").await("interrupted").exits(2)
	equal(t, "codes", codesSent(), nil)

	t.Log("the progress line leaves the question alone")
	term := as("mfa").onTerminal("diff", "-f", "cluster.yaml").await("mfa/alice: ")
	time.Sleep(1200 * time.Millisecond)
	term.press("1")
	for len(term.unread) == 0 {
		buffer := make([]byte, 100)
		n, err := term.pty.Read(buffer)
		must(t, err)
		term.unread = buffer[:n]
	}
	equal(t, "what follows the question", string(term.unread), "1")
	term.press("23456\n").exits(0)

	t.Log("a state store, a record and two regions share one code")
	buckets := s3.NewFromConfig(awsConfig(direct), func(o *s3.Options) { o.UsePathStyle = true })
	_, err := buckets.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("state")})
	must(t, err)
	for name, spec := range map[string]string{
		prod:              awsSpec(both(office, vpn)),
		"far.example.com": kopsSpec("far.example.com", "aws", both(office), "  subnets: [{name: a, zone: ap-south-1a}]\n"),
	} {
		file := &s3.PutObjectInput{Bucket: new("state"), Key: new("kops/" + name + "/config"), Body: strings.NewReader(spec)}
		_, err = buckets.PutObject(t.Context(), file)
		must(t, err)
	}
	term = as("mfa").onTerminal("sync", "--all", "--yes", "--state", "s3://state/kops", "--journal", "s3://state/record")
	term.await("MFA code").press("123456\n").await("--journal s3://state/record").exits(2) // The far cluster has no groups.
	equal(t, "codes", codesSent(), []string{"123456"})
	equal(t, "the far region was read", signedFor(a.proxy, "ap-south-1"), true)

	t.Log("the comparison with the state store waits for someone who is slow to type")
	term = as("mfa").with("KOPS_STATE_STORE=s3://state/kops").onTerminal("diff", "-f", "cluster.yaml").await("MFA code")
	time.Sleep(4 * time.Second)
	term.press("123456\n").await("s3://state/kops/" + prod + "/config").exits(1)
	equal(t, "codes", codesSent(), []string{"123456"})
}

func signedFor(proxy *faultproxy.Proxy, region string) bool {
	for _, call := range proxy.Calls() {
		if strings.Contains(call.Header.Get("Authorization"), "/"+region+"/") {
			return true
		}
	}
	return false
}
