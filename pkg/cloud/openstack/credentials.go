package openstack

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
)

// Credentials say how to log in, and which endpoints to use then.
type Credentials struct {
	Auth   gophercloud.AuthOptions
	Region string
	// Endpoints holds the choices by service type.
	Endpoints map[string]EndpointChoice
	TLS       *tls.Config
}

// LoadCredentials finds the user's credentials: the account's clouds.yaml entry, else that of --os-cloud or OS_CLOUD,
// else the openrc variables, else kOps's own file.
func LoadCredentials(account cloud.Account, osCloud string) (c Credentials, err error) {
	name := cmp.Or(account.Profile, osCloud, os.Getenv("OS_CLOUD"))
	switch {
	case name != "":
		annotated := account.Profile != "" && account.Profile != osCloud
		if c, err = fromEntry(name, account.Region, annotated); err != nil {
			err = fmt.Errorf("entry %q of clouds.yaml: %w", name, err)
		}
	case os.Getenv("OS_AUTH_URL") != "":
		c, err = fromOpenRC()
	default:
		c, err = fromKopsFile()
	}
	if err != nil {
		return c, err
	}
	c.Region = cmp.Or(account.Region, c.Region)
	c.TLS.InsecureSkipVerify = c.TLS.InsecureSkipVerify || account.Insecure
	return c, nil
}

// fromEntry reads an entry of clouds.yaml. One run can use many entries that annotations name, so variables that were
// exported for some other cloud must not move those.
func fromEntry(name, specRegion string, annotated bool) (Credentials, error) {
	e, err := readEntry(name)
	if err != nil {
		return Credentials{}, err
	}
	region := os.Getenv("OS_REGION_NAME")
	if annotated && len(e.knownRegions()) > 0 {
		region = ""
	}
	if err := e.checkRegion(region); err != nil && specRegion == "" {
		return Credentials{}, err
	}
	s := e.inRegion(cmp.Or(specRegion, region))

	if annotated {
		maps.Copy(s, variables(connectionKeys...))
		if s.method() == unknownMethod || s.method() == byPassword {
			s.fill("password", os.Getenv("OS_PASSWORD")) // Horizon's clouds.yaml leaves it out.
		}
		return s.credentials()
	}
	if err := errors.Join(checkOverrideVariables(), s.addVariables(e)); err != nil {
		return Credentials{}, err
	}
	return s.credentials()
}

func fromOpenRC() (Credentials, error) {
	if err := checkOverrideVariables(); err != nil {
		return Credentials{}, err
	}
	s := loginVariables()
	maps.Copy(s, connectionVariables())
	s.fill("region_name", os.Getenv("OS_REGION_NAME"))
	// These are the names that kOps and other Go programs use.
	s.fill("user_id", os.Getenv("OS_USERID"))
	s.fill("token", os.Getenv("OS_AUTH_TOKEN"))
	return s.credentials()
}

// connectionVariables returns how to connect, for a login that has no entry to say so.
func connectionVariables() settings {
	s := variables(connectionKeys...)
	s.fill("interface", os.Getenv("OS_ENDPOINT_TYPE"))
	s.fill("insecure", os.Getenv("OS_INSECURE"))
	return s
}

// checkOverrideVariables refuses the variables that openstacksdk obeys and the CLI ignores: either choice could surprise.
func checkOverrideVariables() error {
	for _, serviceType := range serviceTypes {
		key := servicePrefix(serviceType) + "endpoint_override"
		if os.Getenv(variableOf(key)) != "" {
			return fmt.Errorf("%s is not supported; unset it, and put %s in a clouds.yaml entry", variableOf(key), key)
		}
	}
	return nil
}

func (s settings) credentials() (c Credentials, err error) {
	if c.Auth, err = s.authOptions(); err != nil {
		return c, err
	}
	if c.TLS, err = s.tlsConfig(); err != nil {
		return c, err
	}
	c.Region = s["region_name"]
	c.Endpoints = map[string]EndpointChoice{}
	for _, serviceType := range serviceTypes {
		if c.Endpoints[serviceType], err = s.endpointChoice(serviceType); err != nil {
			return c, err
		}
	}
	return c, nil
}

// named returns both names of a setting, for a message.
func named(key string) string { return fmt.Sprintf("%s (%s)", key, variableOf(key)) }

const useAToken = "log in with the openstack CLI, and pass its token: " +
	"OS_AUTH_TYPE=v3token OS_TOKEN=$(openstack token issue -f value -c id) kubectl secgroups ..."

// checkSupported refuses the logins that we cannot make, before a secret is sent anywhere.
func (s settings) checkSupported() error {
	switch {
	case s["auth_type"] != "" && s.method() == unknownMethod:
		return fmt.Errorf("%s %q is not supported; %s", named("auth_type"), s["auth_type"], useAToken)
	case s["service_provider"] != "":
		return fmt.Errorf("%s is not supported; log in to that cloud itself", named("service_provider"))
	case strings.HasPrefix(s["identity_api_version"], "2"):
		return fmt.Errorf("%s 2 is not supported; use 3", named("identity_api_version"))
	case s["trust_id"] != "" && cmp.Or(s["project_id"], s["project_name"]) != "":
		return fmt.Errorf("%s and a project are both set; remove one", named("trust_id"))
	case s["auth_url"] == "":
		return fmt.Errorf("%s is not set", named("auth_url"))
	}
	if s.method() == byPassword && cmp.Or(s["project_id"], s["project_name"], s["trust_id"]) == "" {
		// Keystone would pick the user's default project, where the CLI has none.
		for _, key := range []string{"system_scope", "domain_id", "domain_name"} {
			if s[key] != "" {
				return fmt.Errorf("a login with %s and no project is not supported; set %s", named(key), named("project_name"))
			}
		}
	}
	key := cmp.Or(secretKeys[s.method()], "password")
	if s[key] == "" {
		return fmt.Errorf("the OpenStack credentials have no %s; set %s, or OS_CLIENT_SECURE_FILE if it is in a secure.yaml",
			key, variableOf(key))
	}
	if s.method() == unknownMethod {
		return fmt.Errorf("%s is not set", named("username"))
	}
	return nil
}

// authOptions returns the login, with the secret of one method only.
func (s settings) authOptions() (gophercloud.AuthOptions, error) {
	if err := s.checkSupported(); err != nil {
		return gophercloud.AuthOptions{}, err
	}
	authURL, err := s.url("auth_url")
	auth := gophercloud.AuthOptions{IdentityEndpoint: authURL, UserID: s["user_id"], Username: s["username"]}
	auth.DomainID, auth.DomainName = s.domainOf("user")
	auth.Scope = &gophercloud.AuthScope{ProjectID: s["project_id"], ProjectName: s["project_name"], TrustID: s["trust_id"]}
	auth.Scope.DomainID, auth.Scope.DomainName = s.domainOf("project")

	switch s.method() {
	case byApplicationCredential:
		auth.ApplicationCredentialID = s["application_credential_id"]
		auth.ApplicationCredentialName = s["application_credential_name"]
		auth.ApplicationCredentialSecret = s["application_credential_secret"]
	case byToken:
		auth.TokenID = s["token"]
	default:
		auth.Password = s["password"]
	}
	return auth, err
}

// domainOf returns the domain of the "user" or the "project". Both results are empty if the CLI would have none.
func (s settings) domainOf(owner string) (id, name string) {
	id = cmp.Or(s[owner+"_domain_id"], s["domain_id"])
	name = cmp.Or(s[owner+"_domain_name"], s["domain_name"])
	switch {
	case id != "" || name != "":
		return id, name
	case s["identity_api_version"] == "3" && s.method() == byPassword:
		return cmp.Or(s["default_domain"], "default"), ""
	}
	return cmp.Or(s["default_domain_id"], s["default_domain"]), s["default_domain_name"]
}

// projectPlaceholder stands for the project's ID in an endpoint override.
const projectPlaceholder = "%(project_id)s"

// url returns a setting that is a URL or empty. Its errors never quote it, since it may hold a password.
func (s settings) url(key string) (string, error) {
	text := strings.ReplaceAll(s[key], "{region_name}", s["region_name"])
	if text == "" {
		return "", nil
	}
	parsed, err := url.Parse(strings.ReplaceAll(text, projectPlaceholder, "id"))
	valid := err == nil && parsed.Host != "" && slices.Contains([]string{"http", "https"}, parsed.Scheme)
	// After a slash in a password, a part of the password passes for the host, which errors do show.
	if !valid || strings.ContainsAny(parsed.Path, "@{") || parsed.RawQuery != "" || parsed.Fragment != "" {
		return "", fmt.Errorf("%s is not a URL like https://cloud.example.com/path, with no query", named(key))
	}
	return text, nil
}

// parseBool reads the words that YAML 1.1 and shell scripts have for true and false.
func parseBool(text string) (value, ok bool) {
	text = strings.ToLower(text)
	value = slices.Contains([]string{"true", "t", "yes", "on", "1"}, text)
	return value, value || slices.Contains([]string{"false", "f", "no", "off", "0"}, text)
}

func (s settings) tlsConfig() (*tls.Config, error) {
	insecure, _ := parseBool(s["insecure"])
	verify, isBool := parseBool(s["verify"])
	config := &tls.Config{InsecureSkipVerify: insecure || isBool && !verify}

	authorities := s["cacert"]
	if !isBool {
		authorities = cmp.Or(authorities, s["verify"]) // The CLI takes any other text for a path.
	}
	if authorities != "" && !config.InsecureSkipVerify {
		pem, err := os.ReadFile(expandHome(authorities))
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", named("cacert"), withoutPEM(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", named("cacert"), authorities)
		}
	}
	if cert := s["cert"]; cert != "" {
		pair, err := tls.LoadX509KeyPair(expandHome(cert), expandHome(cmp.Or(s["key"], cert)))
		if err != nil {
			return nil, fmt.Errorf("reading %s and %s: %w", named("cert"), named("key"), withoutPEM(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// withoutPEM replaces an error that quotes a key which was given in place of its path.
func withoutPEM(err error) error {
	if strings.Contains(err.Error(), "-----BEGIN") {
		return errors.New("give the path of a file, not its content")
	}
	return err
}

// exactly returns the options with one value for each thing. People's files give both the ID and the name, or a
// project beside an application credential, and gophercloud or Keystone refuses each of those.
func exactly(a gophercloud.AuthOptions) gophercloud.AuthOptions {
	scope := *cmp.Or(a.Scope, &gophercloud.AuthScope{})
	if scope.DomainID == "" && scope.DomainName == "" {
		scope.DomainID, scope.DomainName = a.DomainID, a.DomainName
	} else if a.DomainID == "" && a.DomainName == "" {
		a.DomainID, a.DomainName = scope.DomainID, scope.DomainName
	}
	one := func(id, name *string) {
		if *id == "" && *name == "" {
			*id = "default"
		}
		if *id != "" {
			*name = ""
		}
	}
	one(&a.DomainID, &a.DomainName)
	one(&scope.DomainID, &scope.DomainName)

	if a.ApplicationCredentialSecret != "" {
		a.Password, scope = "", gophercloud.AuthScope{}
	} else if scope.ProjectID != "" || scope.ProjectName == "" {
		scope = gophercloud.AuthScope{ProjectID: scope.ProjectID, TrustID: scope.TrustID}
	}
	token := a.Password == "" && a.ApplicationCredentialSecret == ""
	if token || a.ApplicationCredentialID != "" {
		a.UserID, a.Username = "", ""
	}
	if a.UserID != "" || a.Username == "" {
		a.Username, a.DomainID, a.DomainName = "", "", ""
	}
	if !token {
		a.TokenID = ""
	}
	a.Scope, a.TenantID, a.TenantName, a.AllowReauth = &scope, "", "", !token
	return a
}
