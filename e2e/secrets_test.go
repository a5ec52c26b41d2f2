package e2e

import (
	"strings"
	"testing"
)

func TestSecretsInURLs(t *testing.T) {
	t.Parallel()
	const closed = "127.0.0.1:1"
	u := newUser(t, awsEnv("http://"+closed)...)
	u = u.with("OS_AUTH_URL=http://"+closed, "OS_USERNAME=a", "OS_PASSWORD=b", "OS_PROJECT_NAME=c", "AZURE_SUBSCRIPTION_ID=d")
	u.write("aws.yaml", awsSpec(both(office)))
	u.write("azure.yaml", capzSpec(both(office)))
	u.write("openstack.yaml", public(both(office)))

	for _, form := range []string{"id:hunter2@HOST", "id:1/hunter2@HOST", "HOST/a?key=hunter2"} {
		for _, scheme := range []string{"s3", "azureblob", "https"} {
			location := scheme + "://" + strings.Replace(form, "HOST", "bucket", 1)
			u.run(2, "diff", "--state", location).says("--state").omits("hunter2")
			u.with("KOPS_STATE_STORE="+location).run(2, "diff", "--all").says("KOPS_STATE_STORE").omits("hunter2")
			u.run(2, "history", "--journal", location).says("--journal").omits("hunter2")
		}

		endpoint := "=http://" + strings.Replace(form, "HOST", closed, 1)
		for variable, args := range map[string]string{
			"AWS_ENDPOINT_URL":                "diff -f aws.yaml",
			"AWS_ENDPOINT_URL_EC2":            "diff -f aws.yaml",
			"S3_ENDPOINT":                     "diff --all --state s3://bucket",
			"STORAGE_EMULATOR_HOST":           "diff --all --state gs://bucket",
			"AZURE_RESOURCE_MANAGER_ENDPOINT": "diff -f azure.yaml",
		} {
			u.with(variable+endpoint).run(2, strings.Fields(args)...).says(variable).omits("hunter2")
		}
		u.with("OS_AUTH_URL"+endpoint).run(2, "diff", "-f", "openstack.yaml").omits("hunter2")
	}
}
