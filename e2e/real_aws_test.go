//go:build e2e

package e2e

import "testing"

// startMoto returns the endpoint of a moto that stops with the test.
func startMoto(t testing.TB) string {
	port := freePort(t)
	newUser(t, "MOTO_EC2_LOAD_DEFAULT_AMIS=false").serve(port, "moto_server", "-H", "127.0.0.1", "-p", port)
	return "http://127.0.0.1:" + port
}
