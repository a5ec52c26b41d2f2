//go:build e2e

package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func TestCredentials(t *testing.T) {
	o, _, _ := kopsProject(t)
	spec := public(both(office))
	diff := func(code int, u *user, flags ...string) *result {
		t.Helper()
		return u.typing(spec).run(code, append([]string{"diff", "-f", "-"}, flags...)...)
	}
	works := func(u *user, flags ...string) {
		t.Helper()
		diff(0, u, flags...).says("project " + o.name + ", RegionOne")
	}
	diff(2, newUser(t)).says("no OpenStack credentials")
	diff(2, o.with("OS_PASSWORD=wrong-password")).says("logging in to OpenStack: 401")
	diff(2, o.with("OS_REGION_NAME=Elsewhere")).says("regions that have one: RegionOne")
	diff(2, o.with("OS_INTERFACE=admin")).says(`interface "admin"`)
	works(o.with("OS_INTERFACE=internal"))
	works(o.with("OS_INTERFACE=publicURL", "OS_REGION_NAME="))
	works(o.with("OS_PROJECT_ID="+o.project, "OS_PROJECT_DOMAIN_ID=default", "OS_USER_ID="+o.userID)) // Horizon's openrc gives IDs and names
	works(newUser(t, "OS_AUTH_URL="+o.authURL, "OS_TOKEN="+o.token, "OS_PROJECT_ID="+o.project))

	var created map[string]struct{ ID, Secret string }
	o.call(http.MethodPost, o.authURL+"/users/"+o.userID+"/application_credentials", object{"application_credential": object{"name": "ci"}}, &created)
	app := created["application_credential"]
	works(o.with("OS_PASSWORD=", "OS_APPLICATION_CREDENTIAL_ID="+app.ID, "OS_APPLICATION_CREDENTIAL_SECRET="+app.Secret))
	works(o.with("OS_PASSWORD=", "OS_APPLICATION_CREDENTIAL_NAME=ci", "OS_APPLICATION_CREDENTIAL_SECRET="+app.Secret))

	kops := newUser(t)
	kops.write(".openstack/config", fmt.Sprintf("[Default]\r\nidentity=%s\r\nuser=%s\r\npassword=%s\r\ndomain_name=Default\r\ntenant_name=%[2]s\r\n[Global]\r\nregion=RegionOne\r\n", o.authURL, o.name, o.password))
	works(kops)
	kops.write(".openstack/config", "[Default]\n"+o.password+"\n")
	diff(2, kops).says("not an INI file")

	t.Log("a Keystone with a private CA")
	keystone, err := url.Parse(o.authURL)
	must(t, err)
	secure := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: keystone.Host}))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	private := o.with("OS_AUTH_URL=" + secure.URL + "/v3")
	diff(2, private).says("unknown authority")
	works(private.with("OS_CACERT=" + o.write("ca.pem", ca)))

	u := newUser(t)
	u.write("ca.pem", ca)
	u.write("clouds.yaml", "clouds:\n"+cloudsEntry("password", o)+fmt.Sprintf(`  app:
    auth_type: v3applicationcredential
    cacert: ca.pem
    auth: {auth_url: %s/v3, application_credential_id: %s, application_credential_secret: %q}
  horizon:
    auth: {auth_url: %s, username: %s, project_id: %s, project_name: %[5]s, user_domain_name: Default}
`, secure.URL, app.ID, app.Secret, o.authURL, o.name, o.project))
	works(u, "--os-cloud", "password")
	works(u.with("OS_CLOUD=app"))
	diff(2, u, "--os-cloud", "horizon").says("set OS_PASSWORD")
	works(u.with("OS_PASSWORD="+o.password), "--os-cloud", "horizon")
	diff(2, u, "--os-cloud", "typo").says(`"typo"`)
}

func TestGroupsOfOtherProjects(t *testing.T) {
	o, _, _ := kopsProject(t)
	other := newOpenStack(t)
	theirs := other.addGroup(masters, ingress("tcp/22", anyone))
	other.admin.create(o.neutron+"/rbac-policies", "rbac_policy", object{"object_type": "security_group", "object_id": theirs, "action": "access_as_shared", "target_tenant": o.project})
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply { // as on a cloud that ignores the filter
		query := c.URL.Query()
		query.Del("project_id")
		c.URL.RawQuery = query.Encode()
		return c.Forward()
	})
	o.sync(0, public(both(branch)))
	o.admits(masters, "tcp/22", branch)
	other.admits(masters, "tcp/22", anyone)
}

func TestAuditResolvesAddressGroups(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	group := o.create(o.neutron+"/address-groups", "address_group", object{"name": "vpn", "addresses": []string{vpn}})
	o.create(o.neutron+"/security-group-rules", "security_group_rule", object{"security_group_id": mastersID, "direction": "ingress", "protocol": "tcp", "remote_address_group_id": group})
	o.sync(3, public(both(office))).says("address-group:" + group + " can still reach SSH")
	o.run(1, "audit", "-f", "cluster.yaml", "--from", "198.51.100.200").says(vpn)
}
