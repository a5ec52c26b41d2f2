package openstack

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"gopkg.in/ini.v1"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
)

// Credentials say how to log in, and which endpoints to use then.
type Credentials struct {
	Auth      gophercloud.AuthOptions
	Region    string
	Interface gophercloud.Availability
	TLS       *tls.Config
}

// LoadCredentials finds the user's credentials: the account's clouds.yaml entry, else OS_CLOUD's, else the openrc
// variables, else kOps's own file.
func LoadCredentials(account cloud.Account) (c Credentials, err error) {
	switch name := cmp.Or(account.Profile, os.Getenv("OS_CLOUD")); {
	case name != "":
		c, err = fromCloudsYAML(name, account.Profile != "")
	case os.Getenv("OS_AUTH_URL") != "":
		c, err = fromEnvironment()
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

func fromCloudsYAML(name string, tied bool) (c Credentials, err error) {
	defer func() {
		if recover() != nil { // gophercloud dereferences the auth block unchecked
			err = fmt.Errorf("entry %q of clouds.yaml has no auth block", name)
		}
	}()
	options := []clouds.ParseOption{clouds.WithCloudName(name)}
	if tied { // an OS_REGION_NAME that is exported for some other cloud must not move this one
		options = append(options, clouds.WithRegion(""))
	}
	auth, endpoint, tlsConfig, err := clouds.Parse(options...)
	if err != nil {
		// The YAML library quotes what it cannot read, and that may be a password.
		reason, _, _ := strings.Cut(err.Error(), " `")
		return c, fmt.Errorf("reading entry %q of clouds.yaml: %s", name, reason)
	}
	if auth.TokenID == "" && auth.ApplicationCredentialSecret == "" {
		auth.Password = cmp.Or(auth.Password, os.Getenv("OS_PASSWORD")) // Horizon's clouds.yaml leaves it out
	}
	return Credentials{auth, cmp.Or(endpoint.Region, os.Getenv("OS_REGION_NAME")), endpoint.Availability, cmp.Or(tlsConfig, &tls.Config{})}, nil
}

func env(names ...string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

// fromEnvironment reads an openrc. gophercloud's own reader knows neither OS_USER_DOMAIN_NAME nor OS_CACERT.
func fromEnvironment() (Credentials, error) {
	return newCredentials(env("OS_REGION_NAME"), gophercloud.AuthOptions{
		IdentityEndpoint: env("OS_AUTH_URL"),
		UserID:           env("OS_USER_ID", "OS_USERID"), Username: env("OS_USERNAME"), Password: env("OS_PASSWORD"),
		DomainID: env("OS_USER_DOMAIN_ID", "OS_DOMAIN_ID"), DomainName: env("OS_USER_DOMAIN_NAME", "OS_DOMAIN_NAME"),
		ApplicationCredentialID: env("OS_APPLICATION_CREDENTIAL_ID"), ApplicationCredentialName: env("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("OS_APPLICATION_CREDENTIAL_SECRET"), TokenID: env("OS_TOKEN", "OS_AUTH_TOKEN"),
		Scope: &gophercloud.AuthScope{
			ProjectID: env("OS_PROJECT_ID", "OS_TENANT_ID"), ProjectName: env("OS_PROJECT_NAME", "OS_TENANT_NAME"),
			DomainID: env("OS_PROJECT_DOMAIN_ID"), DomainName: env("OS_PROJECT_DOMAIN_NAME"),
		},
	})
}

func fromKopsFile() (Credentials, error) {
	home, _ := os.UserHomeDir() // with no home there is no file, which is reported below
	path := cmp.Or(env("OPENSTACK_CREDENTIAL_FILE"), filepath.Join(home, ".openstack", "config"))
	file, err := ini.LoadSources(ini.LoadOptions{IgnoreInlineComment: true}, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Credentials{}, fmt.Errorf("no OpenStack credentials: source an openrc file, set OS_CLOUD or --os-cloud for clouds.yaml, or create %s", path)
	} else if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return Credentials{}, err
	} else if err != nil { // its text would quote the line, which may hold the password
		return Credentials{}, fmt.Errorf("%s is not an INI file of key = value lines", path)
	}
	key := func(name string) string { return file.Section("Default").Key(name).Value() }
	if key("identity") == "" {
		return Credentials{}, fmt.Errorf("%s has no identity in section [Default]", path)
	}
	return newCredentials(cmp.Or(env("OS_REGION_NAME"), file.Section("Global").Key("region").Value()), gophercloud.AuthOptions{
		IdentityEndpoint: key("identity"), UserID: key("user_id"), Username: key("user"), Password: key("password"),
		DomainID: key("domain_id"), DomainName: key("domain_name"),
		Scope: &gophercloud.AuthScope{ProjectID: key("tenant_id"), ProjectName: key("tenant_name")},
	})
}

// newCredentials adds the settings that only the environment has.
func newCredentials(region string, auth gophercloud.AuthOptions) (Credentials, error) {
	insecure, _ := strconv.ParseBool(env("OS_INSECURE"))
	c := Credentials{Auth: auth, Region: region, TLS: &tls.Config{InsecureSkipVerify: insecure},
		Interface: gophercloud.Availability(strings.TrimSuffix(env("OS_INTERFACE", "OS_ENDPOINT_TYPE"), "URL"))}
	if path := env("OS_CACERT"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return c, fmt.Errorf("reading OS_CACERT: %w", err)
		}
		if c.TLS.RootCAs = x509.NewCertPool(); !c.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return c, fmt.Errorf("OS_CACERT: %s holds no PEM certificate", path)
		}
	}
	if path := env("OS_CERT"); path != "" {
		pair, err := tls.LoadX509KeyPair(path, cmp.Or(env("OS_KEY"), path))
		if err != nil {
			return c, fmt.Errorf("reading OS_CERT and OS_KEY: %w", err)
		}
		c.TLS.Certificates = []tls.Certificate{pair}
	}
	return c, nil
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
