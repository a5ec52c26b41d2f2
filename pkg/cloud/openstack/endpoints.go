package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
)

var (
	// serviceTypes are the services that we call.
	serviceTypes = []string{"network", "load-balancer", "object-store"}
	// serviceKeys are the settings that clouds.yaml has for each service, after its prefix.
	serviceKeys = []string{
		"endpoint_override", "endpoint", "interface", "endpoint_type", "region_name", "service_type", "service_name",
	}
)

func servicePrefix(serviceType string) string { return strings.ReplaceAll(serviceType, "-", "_") + "_" }

// EndpointChoice says which endpoint of a service to use. The zero value picks the public one in the login's region.
type EndpointChoice struct {
	// Override is a URL to use in place of the catalog's.
	Override  string
	Interface string
	Region    string
	// Type and Name pick the service, if the catalog has it under another type or has several.
	Type, Name string
}

func (s settings) endpointChoice(serviceType string) (EndpointChoice, error) {
	prefix := servicePrefix(serviceType)
	face := cmp.Or(s[prefix+"endpoint_type"], s[prefix+"interface"], s["endpoint_type"], s["interface"])
	overrideKey := prefix + "endpoint_override"
	if s[overrideKey] == "" {
		overrideKey = prefix + "endpoint"
	}
	override, err := s.url(overrideKey)
	return EndpointChoice{
		Override:  override,
		Interface: strings.TrimSuffix(face, "URL"),
		Region:    s[prefix+"region_name"],
		Type:      s[prefix+"service_type"],
		Name:      s[prefix+"service_name"],
	}, err
}

var errNoEndpoint = errors.New("no endpoint")

// Endpoint returns a service's URL. The first call settles the session's region. gophercloud's locator would take the
// first of several regions, and probe the service.
func (s *Session) Endpoint(serviceType string) (string, error) {
	choice := s.choices[serviceType]
	face := cmp.Or(choice.Interface, "public")
	urls := s.urlsByRegion(cmp.Or(choice.Type, serviceType), choice.Name, face)
	regions := slices.Sorted(maps.Keys(urls))

	region := cmp.Or(choice.Region, s.region, s.identity.Region)
	if region == "" && len(regions) > 1 {
		return "", fmt.Errorf("the cloud has %s in regions %s; choose one with OS_REGION_NAME",
			serviceType, strings.Join(regions, ", "))
	}
	if region == "" && len(regions) == 1 {
		region = regions[0]
	}
	s.identity.Region = cmp.Or(s.identity.Region, region)

	override := strings.ReplaceAll(choice.Override, projectPlaceholder, s.identity.ID)
	if url := cmp.Or(override, urls[region]); url != "" {
		return gophercloud.NormalizeURL(url), nil
	}
	if choice.Type != "" || choice.Name != "" {
		return "", fmt.Errorf("the catalog has no such service in region %q; check %sservice_type and %[2]sservice_name",
			region, servicePrefix(serviceType))
	}
	return "", fmt.Errorf("%w for %s with interface %q in region %q (regions that have one: %s); "+
		"check OS_REGION_NAME and OS_INTERFACE",
		errNoEndpoint, serviceType, face, region, cmp.Or(strings.Join(regions, ", "), "none"))
}

func (s *Session) urlsByRegion(serviceType, name, face string) map[string]string {
	urls := map[string]string{}
	for _, service := range s.catalog {
		if service.Type != serviceType || name != "" && service.Name != name {
			continue
		}
		for _, e := range service.Endpoints {
			region := cmp.Or(e.RegionID, e.Region)
			if e.Interface == face && urls[region] == "" {
				urls[region] = e.URL
			}
		}
	}
	return urls
}
