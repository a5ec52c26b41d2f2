//go:build e2e

package e2e

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// loginShape is one way in which people have their OpenStack login. Its texts may use the $NAMES of loginLab.
type loginShape struct {
	name string
	// entry is the inside of the entry "c" of clouds.yaml, which OS_CLOUD then names.
	entry string
	files map[string]string
	// env holds variables, with spaces between them.
	env string
	// want is the project, region and interface in which both programs end.
	want string
	// refusal is the setting that we name instead.
	refusal string
	// onlyOurs marks a login that the CLI does not have.
	onlyOurs bool
}

const (
	inFirst     = "first RegionOne public"
	inSecond    = "second RegionOne public"
	inRegionTwo = "first RegionTwo public"
	onInternal  = "first RegionOne internal"
	atOverride  = "first override"

	authDomains = "user_domain_name: Default, project_domain_name: Default"
	authUser    = "auth_url: '$URL', username: $FIRST, password: $PASSWORD, "
	usualAuth   = "auth: {" + authUser + "project_name: $FIRST, " + authDomains + "}"
	usualEntry  = "region_name: RegionOne, " + usualAuth
	usualClouds = "clouds: {c: {" + usualEntry + "}}"
	// horizonEntry has no password.
	horizonEntry = "region_name: RegionOne, interface: public, identity_api_version: 3, auth: {auth_url: '$URL', " +
		"username: $FIRST, project_id: $FIRST_ID, project_name: $FIRST, user_domain_name: Default}"
	tlsEntry = "region_name: RegionOne, auth: {auth_url: '$TLS_URL', username: $FIRST, password: $PASSWORD, " +
		"project_id: $FIRST_ID, user_domain_id: default}"
	securePassword = "clouds: {c: {auth: {password: $PASSWORD}}}"

	rcCloud = "OS_AUTH_URL=$URL OS_REGION_NAME=RegionOne "
	rcUser  = rcCloud + "OS_USERNAME=$FIRST OS_PASSWORD=$PASSWORD "
	usualRC = rcUser + "OS_PROJECT_NAME=$FIRST OS_USER_DOMAIN_NAME=Default OS_PROJECT_DOMAIN_NAME=Default "
	// rcApplication is an application credential for the second project.
	rcApplication = "OS_APPLICATION_CREDENTIAL_ID=$APP_ID OS_APPLICATION_CREDENTIAL_SECRET=$APP_SECRET "

	kopsLogin = "[Default]\nidentity=$URL\nuser=$FIRST\npassword=$PASSWORD\ndomain_name=Default\n"
)

type files = map[string]string

var loginShapes = []loginShape{
	// Finding the files.
	{name: "clouds.yml", files: files{"clouds.yml": usualClouds}, env: "OS_CLOUD=c", want: inFirst},
	{name: "clouds.json in the home folder", env: "OS_CLOUD=c", want: inFirst, files: files{
		".config/openstack/clouds.json": "{\n\t\"clouds\": {\"c\": {\"region_name\": \"RegionOne\", \"auth\": {\n" +
			`"auth_url": "$URL", "user_id": "$USER_ID", "password": "$PASSWORD", "project_id": "$FIRST_ID"}}}}`}},
	{name: "XDG_CONFIG_HOME", files: files{"x/openstack/clouds.yaml": usualClouds},
		env: "OS_CLOUD=c XDG_CONFIG_HOME=$HOME/x", want: inFirst},
	{name: "secure.yaml in another folder", entry: horizonEntry,
		files: files{".config/openstack/secure.yaml": securePassword}, want: inFirst},
	{name: "OS_CLIENT_SECURE_FILE", entry: horizonEntry, files: files{"x/s.yaml": securePassword},
		env: "OS_CLIENT_SECURE_FILE=x/s.yaml", want: inFirst},
	{name: "secure.yaml changes the project", entry: usualEntry,
		files: files{"secure.yml": "clouds: {c: {auth: {project_name: $SECOND}}}"}, want: inSecond},
	{name: "secure.yaml where the CLI does not look", env: "OS_CLOUD=c OS_CLIENT_CONFIG_FILE=x/clouds.yaml",
		files:   files{"x/clouds.yaml": "clouds: {c: {" + horizonEntry + "}}", "x/secure.yaml": securePassword},
		refusal: "OS_CLIENT_SECURE_FILE"},
	{name: "OS_CLIENT_CONFIG_FILE is missing", entry: usualEntry, env: "OS_CLIENT_CONFIG_FILE=typo",
		refusal: "OS_CLIENT_CONFIG_FILE"},

	// Reading an entry.
	{name: "other entries are broken", env: "OS_CLOUD=c", want: inFirst, files: files{"clouds.yaml": "clouds:\n" +
		"  a: {verify: maybe, regions: 3}\n  a: {auth: [x]}\n  b:\n  c: {" + usualEntry + "}\n"}},
	{name: "merges", env: "OS_CLOUD=c", want: inSecond, files: files{"clouds.yaml": "clouds:\n" +
		"  a: &a {region_name: RegionTwo, auth: &login {" + authUser + "project_name: $FIRST, " + authDomains + "}}\n" +
		"  c: {region_name: RegionOne, <<: *a, auth: {project_name: $SECOND, <<: [*login]}}\n"}},
	{name: "tenant_name", want: inSecond,
		entry: "region_name: RegionOne, auth: {" + authUser + "tenant_name: $SECOND, " + authDomains + "}"},
	{name: "dashes, and keys outside auth", want: inSecond,
		entry: "region_name: RegionOne, project-name: $SECOND, auth: {" + authUser + "domain-name: Default}"},
	{name: "a password that starts with a star", refusal: "in quotes",
		entry: "auth: {auth_url: '$URL', password: *$PASSWORD}"},
	{name: "a template", entry: "auth: {" + authUser + "project_name: {{ project }}}", refusal: "project_name"},
	{name: "a profile in clouds-public.yaml", want: inRegionTwo,
		entry: "profile: p, auth: {username: $FIRST, password: $PASSWORD, project_name: $FIRST}",
		files: files{"clouds-public.yaml": "public-clouds: {p: {regions: [RegionTwo, RegionOne], " +
			"auth: {auth_url: '$URL', " + authDomains + "}}}"}},
	{name: "a built-in profile beside a URL and a region", entry: "profile: ovh, " + usualEntry, want: inFirst},
	{name: "a built-in profile alone", entry: "profile: ovh, auth: {username: $FIRST}", refusal: "profile"},

	// Regions and endpoints.
	{name: "regions", entry: "regions: [RegionTwo], " + usualAuth, want: inRegionTwo},
	{name: "regions beside region_name", entry: "regions: [RegionTwo, RegionOne], " + usualEntry, want: inRegionTwo},
	{name: "OS_REGION_NAME picks a region with values", env: "OS_REGION_NAME=RegionTwo", want: "second RegionTwo internal",
		entry: "regions: [RegionOne, {name: RegionTwo, values: {interface: internal, auth: {project_name: $SECOND}}}], " +
			usualAuth},
	{name: "OS_REGION_NAME fills in", entry: usualAuth, env: "OS_REGION_NAME=RegionTwo", want: inRegionTwo},
	{name: "OS_REGION_NAME against the entry", entry: usualEntry, env: "OS_REGION_NAME=RegionTwo", refusal: "OS_REGION_NAME"},
	{name: "no region", entry: usualAuth, refusal: "OS_REGION_NAME"},
	{name: "OS_INTERFACE against the entry", entry: horizonEntry, env: "OS_INTERFACE=internal OS_PASSWORD=$PASSWORD",
		want: onInternal},
	{name: "endpoint_type", entry: "endpoint_type: internalURL, interface: public, " + usualEntry, want: onInternal},
	{name: "network_interface", entry: "network_interface: internal, " + usualEntry, want: onInternal},
	{name: "network_region_name", entry: "network_region_name: RegionTwo, " + usualEntry, want: inRegionTwo},
	{name: "network_endpoint_override", entry: "network_endpoint_override: '$OVERRIDE', " + usualEntry, want: atOverride},
	{name: "network_service_name", entry: "network_service_name: typo, " + usualEntry, refusal: "network_service_name"},
	{name: "a list of interfaces", entry: "interface: [internal, public], " + usualEntry, refusal: "interface"},
	{name: "OS_NETWORK_ENDPOINT_OVERRIDE", env: usualRC + "OS_NETWORK_ENDPOINT_OVERRIDE=$OVERRIDE",
		refusal: "OS_NETWORK_ENDPOINT_OVERRIDE"},

	// Certificates.
	{name: "insecure", entry: "insecure: true, " + tlsEntry, want: inFirst},
	{name: "verify", entry: "verify: no, " + tlsEntry, want: inFirst},
	{name: "cacert under the home folder", entry: "cacert: ~/ca.pem, " + tlsEntry, files: files{"ca.pem": "$CA"}, want: inFirst},
	{name: "an unknown authority", entry: "insecure: false, " + tlsEntry, refusal: "unknown authority"},

	// Variables beside OS_CLOUD.
	{name: "the entry's own openrc", entry: horizonEntry, env: usualRC, want: inFirst},
	{name: "OS_PASSWORD against the entry", env: "OS_PASSWORD=$PASSWORD", want: inFirst,
		entry: strings.Replace(usualEntry, "$PASSWORD", "wrong-password", 1)},
	{name: "OS_PROJECT_NAME against the entry", entry: usualEntry, env: "OS_PROJECT_NAME=$SECOND", want: inFirst},
	{name: "OS_PROJECT_NAME fills in", entry: "region_name: RegionOne, auth: {" + authUser + authDomains + "}",
		env: "OS_PROJECT_NAME=$SECOND", want: inSecond},
	{name: "OS_PROJECT_ID against the entry", entry: usualEntry, env: "OS_PROJECT_ID=$SECOND_ID", refusal: "OS_PROJECT_ID"},
	{name: "OS_USERNAME against the entry", entry: usualEntry, env: "OS_USERNAME=$SECOND", refusal: "OS_USERNAME"},
	{name: "OS_AUTH_URL against the entry", entry: usualEntry, env: "OS_AUTH_URL=$TLS_URL", refusal: "OS_AUTH_URL"},
	{name: "OS_AUTH_TYPE against the entry", entry: usualEntry,
		env: rcApplication + "OS_AUTH_TYPE=v3applicationcredential", refusal: "OS_AUTH_TYPE"},

	// Ways to log in.
	{name: "an openrc with tenants", env: rcUser + "OS_TENANT_NAME=$SECOND OS_DOMAIN_NAME=Default", want: inSecond},
	{name: "a URL without a version", env: usualRC + "OS_AUTH_URL=$BARE_URL", want: inFirst},
	{name: "the default domain", want: inFirst,
		env: rcUser + "OS_USERNAME=guest OS_USER_DOMAIN_NAME=$DOMAIN OS_PROJECT_NAME=$FIRST OS_IDENTITY_API_VERSION=3"},
	{name: "a password beside an application credential", env: usualRC + rcApplication, want: inFirst},
	{name: "OS_AUTH_TYPE=password", env: usualRC + rcApplication + "OS_AUTH_TYPE=password", want: inFirst},
	{name: "an application credential", env: rcCloud + rcApplication + "OS_AUTH_TYPE=v3applicationcredential", want: inSecond},
	{name: "an application credential beside another project", refusal: "OS_PROJECT_NAME",
		env: usualRC + rcApplication + "OS_AUTH_TYPE=v3applicationcredential"},
	{name: "a token", env: rcCloud + "OS_AUTH_TYPE=v3token OS_TOKEN=$TOKEN OS_PROJECT_ID=$SECOND_ID", want: inSecond},
	{name: "single sign-on", entry: "auth_type: v3oidcpassword, " + usualEntry, refusal: "openstack token issue"},
	{name: "single sign-on in an openrc", env: usualRC + "OS_AUTH_TYPE=v3oidcpassword", refusal: "OS_AUTH_TYPE"},
	{name: "single sign-on with a token", entry: "auth_type: v3oidcpassword, " + usualEntry,
		env: "OS_AUTH_TYPE=v3token OS_TOKEN=$TOKEN", want: inFirst, onlyOurs: true},
	{name: "a system scope", env: rcUser + "OS_SYSTEM_SCOPE=all", refusal: "OS_SYSTEM_SCOPE"},
	{name: "a service provider", env: usualRC + "OS_SERVICE_PROVIDER=elsewhere", refusal: "OS_SERVICE_PROVIDER"},

	// kOps's own file.
	{name: "kOps's file with comments", want: "second RegionTwo public", onlyOurs: true, files: files{
		".openstack/config": kopsLogin + "tenant_name=$SECOND # prod\n[Global]\nregion = \"RegionTwo\" ; east\n"}},
	{name: "kOps's file without a project", files: files{".openstack/config": kopsLogin}, refusal: "tenant_name"},
}

// TestLoginsAgreeWithTheCLI runs both programs on each shape, and sees with which token they reach which endpoint.
func TestLoginsAgreeWithTheCLI(t *testing.T) {
	t.Parallel()
	lab := newLoginLab(t)
	for _, shape := range loginShapes {
		t.Run(shape.name, func(t *testing.T) {
			t.Parallel()
			cloud := lab.newCloud(t)
			u := cloud.userWith(shape)
			diff := []string{"diff", "-f", u.write("cluster.yaml", public(both(office)))}
			if shape.refusal != "" {
				u.run(2, diff...).says(shape.refusal)
				equal(t, "where we went", cloud.visited(), "")
				return
			}
			result := u.run(0, diff...)
			equal(t, "where we went", cloud.visited(), shape.want)
			if region := strings.Fields(shape.want)[1]; region != "override" {
				result.says(", " + region)
			}
			if !shape.onlyOurs {
				u.start("openstack", "security", "group", "list", "-f", "value", "-c", "ID").wait().exits(0)
				equal(t, "where the CLI went", cloud.visited(), shape.want)
			}
		})
	}
}

// TestAnAnnotatedEntryStandsAlone has no judge: the CLI never uses several entries in one run.
func TestAnAnnotatedEntryStandsAlone(t *testing.T) {
	t.Parallel()
	cloud := newLoginLab(t).newCloud(t)
	u := cloud.userWith(loginShape{
		files: files{"clouds.yaml": usualClouds},
		env:   "OS_AUTH_URL=$TLS_URL OS_PASSWORD=wrong-password OS_PROJECT_ID=$SECOND_ID OS_REGION_NAME=RegionTwo",
	})
	u.typing(annotated(t, public(both(office)), "secgroups.dev/cloud", "c")).run(0, "diff", "-f", "-")
	equal(t, "where we went", cloud.visited(), inFirst)
}

// loginLab has a user who is a member of two projects, and a guest from another domain.
type loginLab struct {
	first *openStack
	names map[string]string
}

func newLoginLab(t *testing.T) *loginLab {
	keystone := os.Getenv("SECGROUPS_KEYSTONE")
	first, second := newOpenStack(t), newOpenStack(t)
	admin := first.admin
	for _, o := range []*openStack{first, second} {
		o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", office))
		o.addGroup(nodes, ingress("tcp/22", office))
	}
	domain := admin.create(keystone+"/domains", "domain", object{"name": first.name})
	guest := admin.create(keystone+"/users", "user", object{"name": "guest", "password": labPassword, "domain_id": domain})
	var found struct{ Roles []struct{ ID string } }
	admin.call(http.MethodGet, keystone+"/roles?name=member", nil, &found)
	for project, user := range map[string]string{second.project: first.userID, first.project: guest} {
		admin.call(http.MethodPut, keystone+"/projects/"+project+"/users/"+user+"/roles/"+found.Roles[0].ID, nil, nil)
	}
	const applicationSecret = "demo-password"
	application := second.create(keystone+"/users/"+second.userID+"/application_credentials", "application_credential",
		object{"name": "ci", "secret": applicationSecret})

	return &loginLab{first, map[string]string{
		"FIRST": first.name, "FIRST_ID": first.project, "SECOND": second.name, "SECOND_ID": second.project,
		"USER_ID": first.userID, "PASSWORD": labPassword, "TOKEN": first.token, "DOMAIN": first.name,
		"APP_ID": application, "APP_SECRET": applicationSecret,
	}}
}

// loginCloud shows the lab with two regions. Each endpoint of Neutron is a proxy of its own, which sees who calls.
type loginCloud struct {
	*loginLab
	t         *testing.T
	endpoints map[string]*faultproxy.Proxy
	urls      map[string]string
}

func (lab *loginLab) newCloud(t *testing.T) *loginCloud {
	c := &loginCloud{lab, t, map[string]*faultproxy.Proxy{}, map[string]string{}}
	front := func(place string) string {
		c.endpoints[place] = faultproxy.New(t)
		return c.endpoints[place].Front(strings.TrimSuffix(lab.first.neutron, "/v2.0"))
	}
	var endpoints []object
	for _, region := range []string{"RegionOne", "RegionTwo"} {
		for _, face := range []string{"public", "internal"} {
			address := front(region + " " + face)
			endpoints = append(endpoints, object{"region": region, "region_id": region, "interface": face, "url": address})
		}
	}

	keystone := faultproxy.New(t)
	bare := keystone.Front(strings.TrimSuffix(os.Getenv("SECGROUPS_KEYSTONE"), "/v3"))
	keystone.Set(func(call *faultproxy.Call) *faultproxy.Reply {
		reply := call.Forward()
		var body map[string]object
		if reply != nil && json.Unmarshal(reply.Body, &body) == nil && body["token"] != nil {
			body["token"]["catalog"] = []object{{"type": "network", "name": "neutron", "endpoints": endpoints}}
			reply.Body, _ = json.Marshal(body) // It has just been decoded.
		}
		return reply
	})

	target, err := url.Parse(bare)
	must(t, err)
	secure := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	c.urls = map[string]string{
		"URL": bare + "/v3", "BARE_URL": bare, "TLS_URL": secure.URL + "/v3", "OVERRIDE": front("override"),
		"CA": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
	}
	return c
}

func (c *loginCloud) userWith(shape loginShape) *user {
	u := newUser(c.t, "NO_PROXY=127.0.0.1")
	expand := func(text string) string {
		return os.Expand(text, func(name string) string {
			if name == "HOME" {
				return u.home
			}
			return c.names[name] + c.urls[name]
		})
	}
	if shape.entry != "" {
		u.write("clouds.yaml", expand("clouds: {c: {"+shape.entry+"}}"))
		u = u.with("OS_CLOUD=c")
	}
	for name, text := range shape.files {
		u.write(name, expand(text))
	}
	return u.with(strings.Fields(expand(shape.env))...)
}

// visited returns the projects and endpoints in which groups were listed since it was last called.
func (c *loginCloud) visited() string {
	projects := map[string]string{c.names["FIRST_ID"]: "first", c.names["SECOND_ID"]: "second"}
	var places []string
	for place, proxy := range c.endpoints {
		for _, call := range proxy.Calls() {
			if strings.HasSuffix(call.URL.Path, "/security-groups") {
				places = append(places, projects[c.projectOf(call.Header.Get("X-Auth-Token"))]+" "+place)
			}
		}
		proxy.Set(nil)
	}
	slices.Sort(places)
	return strings.Join(slices.Compact(places), " and ")
}

func (c *loginCloud) projectOf(token string) string {
	address := os.Getenv("SECGROUPS_KEYSTONE") + "/auth/tokens"
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, address, nil)
	must(c.t, err)
	request.Header = http.Header{"X-Auth-Token": {token}, "X-Subject-Token": {token}}
	reply, err := http.DefaultClient.Do(request)
	must(c.t, err)
	defer reply.Body.Close()
	var body struct {
		Token struct{ Project struct{ ID string } }
	}
	must(c.t, json.NewDecoder(reply.Body).Decode(&body))
	return body.Token.Project.ID
}
