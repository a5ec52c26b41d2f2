//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	labPassword = "lab-password"
	// patienceForServers allows for a small machine on which other tests run.
	patienceForServers = 3 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv("SECGROUPS_KEYSTONE") == "" {
		fmt.Fprintln(os.Stderr, `these tests need real servers; run them with "make e2e"`)
		os.Exit(2)
	}
	ctrllog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

var worlds = []worldMaker{kopsPublicWorld, kopsOctaviaWorld, setWorld, capoWorld, kopsAWSWorld}

// newOpenStack gives the test a project and a user of its own.
func newOpenStack(t testing.TB) *openStack {
	keystone := os.Getenv("SECGROUPS_KEYSTONE")
	admin := connectOpenStack(t, keystone, "admin", labPassword)
	name := "test-" + strings.ToLower(rand.Text()[:8])
	project := admin.create(keystone+"/projects", "project", object{"name": name, "domain_id": "default"})
	user := admin.create(keystone+"/users", "user", object{"name": name, "password": labPassword, "domain_id": "default"})
	var found struct{ Roles []struct{ ID, Name string } }
	admin.call(http.MethodGet, keystone+"/roles", nil, &found)
	for _, role := range found.Roles {
		if role.Name == "member" || role.Name == "load-balancer_member" {
			admin.call(http.MethodPut, fmt.Sprintf("%s/projects/%s/users/%s/roles/%s", keystone, project, user, role.ID), nil, nil)
		}
	}
	o := connectOpenStack(t, keystone, name, labPassword)
	o.admin, o.network = admin, sync.OnceValues(func() (networkID, subnetID string) {
		networkID = o.create(o.neutron+"/networks", "network", object{"name": "test"})
		return networkID, o.create(o.neutron+"/subnets", "subnet", object{"network_id": networkID, "cidr": "10.0.0.0/22", "ip_version": 4})
	})
	return o
}

// newAWS gives the test a moto of its own.
func newAWS(t testing.TB) *amazon {
	a := connectAWS(t, startMoto(t))
	a.moto = true
	return a
}
