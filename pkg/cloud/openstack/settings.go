package openstack

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// settings are the values of a login, under the names that clouds.yaml gives them. Most have a variable too.
type settings map[string]string

var (
	// scopeKeys are the settings for which the CLI lets an auth block beat a variable. For the others, the variable wins.
	scopeKeys = []string{
		"project_id", "project_name", "project_domain_id", "project_domain_name",
		"user_domain_id", "user_domain_name", "domain_id", "domain_name", "token",
	}
	identityKeys = []string{
		"auth_type", "auth_url", "username", "user_id", "password", "trust_id", "system_scope",
		"application_credential_id", "application_credential_name", "application_credential_secret",
		"default_domain", "default_domain_id", "default_domain_name", "identity_api_version", "service_provider",
	}
	connectionKeys = []string{"interface", "cacert", "cert", "key"}

	// olderNames maps the names that the CLI still accepts to today's.
	olderNames = map[string]string{
		"tenant_id": "project_id", "tenant_name": "project_name", "auth_token": "token",
		"user_name": "username", "auth_plugin": "auth_type",
	}
)

// bearsOnLogin reports whether we would have to understand a key of clouds.yaml.
func bearsOnLogin(key string) bool {
	for _, serviceType := range serviceTypes {
		if name, found := strings.CutPrefix(key, servicePrefix(serviceType)); found {
			return slices.Contains(serviceKeys, name)
		}
	}
	others := []string{"profile", "region_name", "endpoint_type", "verify", "insecure"}
	return olderNames[key] != "" || slices.Contains(slices.Concat(scopeKeys, identityKeys, connectionKeys, others), key)
}

func variableOf(key string) string { return "OS_" + strings.ToUpper(key) }

// variables returns the settings that the environment has for some keys.
func variables(keys ...string) settings {
	s := settings{}
	for _, key := range keys {
		s.fill(key, os.Getenv(variableOf(key)))
	}
	return s
}

// loginVariables returns the variables that the CLI reads.
func loginVariables() settings {
	s := variables(slices.Concat(scopeKeys, identityKeys, connectionKeys)...)
	s.fill("project_id", os.Getenv("OS_TENANT_ID"))
	s.fill("project_name", os.Getenv("OS_TENANT_NAME"))
	return s
}

// fill sets a key that has no value yet.
func (s settings) fill(key, value string) {
	if s[key] == "" && value != "" {
		s[key] = value
	}
}

// flat returns an entry's values under today's names, with the auth block merged in.
func (s settings) flat() settings {
	flat := settings{}
	for written := range s {
		key := strings.TrimPrefix(written, authPrefix)
		if slices.Contains(scopeKeys, cmp.Or(olderNames[key], key)) {
			flat.fill(key, s[authPrefix+key])
		}
		flat.fill(key, cmp.Or(s[key], s[authPrefix+key]))
	}
	for older, current := range olderNames {
		flat.fill(current, flat[older])
	}
	return flat
}

// inRegion returns an entry's settings for a region, or for its default region if the name is empty.
func (e entry) inRegion(name string) settings {
	values := maps.Clone(e.values)
	for _, r := range e.knownRegions() {
		if name == "" || r.name == name {
			name = r.name
			maps.Copy(values, r.values)
			break
		}
	}
	s := values.flat()
	s["region_name"] = name
	return s
}

// checkRegion refuses an OS_REGION_NAME that the entry does not list, as the CLI does.
func (e entry) checkRegion(name string) error {
	var names []string
	for _, r := range e.knownRegions() {
		names = append(names, r.name)
	}
	if name == "" || names == nil || slices.Contains(names, name) {
		return nil
	}
	return fmt.Errorf("OS_REGION_NAME is %q, but the entry has only %s; unset it, or list it under regions",
		name, strings.Join(names, ", "))
}

// addVariables lays the environment over the entry that the user chose, as the CLI does. Where the CLI would mix two
// logins, because another's openrc is still exported, it refuses.
func (s settings) addVariables(entry entry) error {
	exported := loginVariables()
	if key := s.contradictedBy(exported, entry); key != "" {
		return fmt.Errorf("%s is set, and belongs to another login than the entry; unset it, with the rest of its openrc",
			variableOf(key))
	}
	for key, value := range exported {
		if slices.Contains(scopeKeys, key) {
			s.fill(key, value)
		} else {
			s[key] = value
		}
	}
	return nil
}

// contradictedBy returns the key of a variable that would change the entry's cloud, user or project, or "".
func (s settings) contradictedBy(exported settings, entry entry) string {
	differs := func(key string) bool { return s[key] != "" && exported[key] != "" && s[key] != exported[key] }
	if differs("auth_url") && withoutVersion(s["auth_url"]) != withoutVersion(exported["auth_url"]) {
		return "auth_url"
	}
	whoKeys := []string{"username", "user_id", "trust_id", "application_credential_id", "application_credential_name"}
	for _, key := range whoKeys {
		if differs(key) {
			return key
		}
	}
	for _, key := range scopeKeys {
		if differs(key) && entry.values[authPrefix+key] == "" {
			return key
		}
	}
	// An ID beats a name, so an exported one is safe only beside the same name.
	for _, pair := range [][2]string{
		{"project_id", "project_name"}, {"user_id", "username"},
		{"application_credential_id", "application_credential_name"},
	} {
		id, name := pair[0], pair[1]
		if exported[id] != "" && s[id] == "" && s[name] != "" && exported[name] != s[name] {
			return id
		}
	}

	own := s.method()
	if cmp.Or(s["auth_type"], s["application_credential_name"]) == "" && s["username"] != "" && own == unknownMethod {
		own = byPassword // Horizon's entry has a user, and leaves the password out.
	}
	mixed := maps.Clone(s)
	maps.Copy(mixed, exported)
	if own == unknownMethod || mixed.method() == own {
		return ""
	}
	if mixed.method() == byToken && cmp.Or(mixed["project_id"], mixed["project_name"]) != "" {
		return "" // A token may stand in for any login that names its project.
	}
	if exported["auth_type"] != "" {
		return "auth_type"
	}
	return secretKeys[mixed.method()]
}

func withoutVersion(authURL string) string {
	return strings.TrimSuffix(strings.TrimSuffix(authURL, "/"), "/v3")
}

// method is a way to prove who one is.
type method int

const (
	unknownMethod method = iota
	byPassword
	byApplicationCredential
	byToken
)

var (
	authTypes = map[string]method{
		"password": byPassword, "v3password": byPassword, "token": byToken, "v3token": byToken,
		"v3applicationcredential": byApplicationCredential,
	}
	secretKeys = map[method]string{
		byPassword: "password", byToken: "token", byApplicationCredential: "application_credential_secret",
	}
)

// method returns the method that auth_type names, or else the one for which there is a secret.
func (s settings) method() method {
	switch {
	case s["auth_type"] != "":
		return authTypes[s["auth_type"]]
	case s["password"] != "" && cmp.Or(s["username"], s["user_id"]) != "":
		return byPassword
	case s["application_credential_secret"] != "":
		return byApplicationCredential
	case s["token"] != "":
		return byToken
	}
	return unknownMethod
}
