package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"gopkg.in/ini.v1"
)

// fromKopsFile reads kOps's own credentials file with the library and the options that kOps uses.
func fromKopsFile() (Credentials, error) {
	path := cmp.Or(os.Getenv("OPENSTACK_CREDENTIAL_FILE"), expandHome("~/.openstack/config"))
	file, err := ini.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Credentials{}, fmt.Errorf("no OpenStack credentials: source an openrc file, set OS_CLOUD or --os-cloud "+
			"for clouds.yaml, or create %s", path)
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return Credentials{}, err
	}
	if err != nil { // Its text would quote the line, which may hold the password.
		return Credentials{}, fmt.Errorf("%s is not an INI file of key = value lines", path)
	}
	hasGlobal := file.HasSection("Global")
	value := func(section, key string) string { return file.Section(section).Key(key).String() }

	for _, key := range []string{"identity", "password"} {
		if value("Default", key) == "" {
			return Credentials{}, fmt.Errorf("%s has no %s in section [Default]", path, key)
		}
	}
	s := connectionVariables()
	for key, written := range map[string]string{
		"auth_url": "identity", "username": "user", "user_id": "user_id", "password": "password",
		"domain_id": "domain_id", "domain_name": "domain_name", "project_id": "tenant_id", "project_name": "tenant_name",
	} {
		s[key] = value("Default", written)
	}
	if s["project_id"] == "" && s["project_name"] == "" {
		return Credentials{}, fmt.Errorf("%s has no tenant_name or tenant_id in section [Default]", path)
	}
	exportedRegion := strings.Trim(os.Getenv("OS_REGION_NAME"), "'")
	s["region_name"] = cmp.Or(exportedRegion, value("Global", "region"))

	// kOps turns to this section for a state store when nothing else names a region.
	if exportedRegion == "" && !hasGlobal {
		s["object_store_region_name"] = value("Swift", "region")
		s["object_store_interface"] = value("Swift", "availability")
		s["object_store_service_type"] = value("Swift", "service_type")
		s["object_store_service_name"] = value("Swift", "service_name")
	}
	return s.credentials()
}
