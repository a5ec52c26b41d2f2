//go:build e2e

package e2e

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// startMoto returns the endpoint of a moto that stops with the test.
func startMoto(t testing.TB) string {
	port := freePort(t)
	newUser(t, "MOTO_EC2_LOAD_DEFAULT_AMIS=false").serve(port, "moto_server", "-H", "127.0.0.1", "-p", port)
	endpoint := "http://127.0.0.1:" + port

	// moto loads a service at its first call, which can take longer than the plugin waits for STS.
	_, err := sts.NewFromConfig(awsConfig(endpoint)).GetCallerIdentity(t.Context(), &sts.GetCallerIdentityInput{})
	must(t, err)
	return endpoint
}
