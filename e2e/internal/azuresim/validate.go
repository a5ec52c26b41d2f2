package azuresim

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	validName = regexp.MustCompile(`^\w([\w.-]{0,78}\w)?$`)
	word      = regexp.MustCompile(`^(\*|[A-Za-z][\w.]*)$`)
)

// Strings returns what the singular and the plural form of a rule's field hold.
func Strings(properties Object, singular, plural string) (texts []string) {
	if text, _ := properties[singular].(string); text != "" {
		texts = append(texts, text)
	}
	list, _ := properties[plural].([]any)
	for _, text := range list {
		texts = append(texts, text.(string))
	}
	return texts
}

// validate returns the code with which Azure refuses the rules, or "".
func validate(rules []Object) string {
	taken, sources := map[string]bool{}, 0
	for _, rule := range rules {
		p := rule["properties"].(Object)
		name, _ := rule["name"].(string)
		priority, _ := p["priority"].(float64)
		rank := fmt.Sprint(p["direction"], " ", priority)
		switch {
		case !validName.MatchString(name) || taken[strings.ToLower(name)]:
			return "InvalidResourceName"
		case priority < 100 || priority > 4096:
			return "SecurityRuleInvalidPriority"
		case taken[rank]:
			return "SecurityRuleConflict"
		case Strings(p, "sourcePortRange", "sourcePortRanges") == nil || Strings(p, "destinationPortRange", "destinationPortRanges") == nil || p["protocol"] == "":
			return "SecurityRuleParametersMissing"
		}
		taken[strings.ToLower(name)], taken[rank] = true, true
		families := map[bool]bool{}
		for _, end := range []string{"source", "destination"} {
			if code := validateEnd(p, end, families); code != "" {
				return code
			}
		}
		if len(families) > 1 {
			return "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies"
		}
		sources += len(Strings(p, "sourceAddressPrefix", "sourceAddressPrefixes"))
	}
	if len(rules) > 2000 || sources > 6000 {
		return "SecurityRuleLimitReached"
	}
	return ""
}

func validateEnd(p Object, end string, families map[bool]bool) string {
	singular, plural := Strings(p, end+"AddressPrefix", ""), Strings(p, "", end+"AddressPrefixes")
	if (singular == nil) == (plural == nil) && p[end+"ApplicationSecurityGroups"] == nil {
		return "SecurityRuleParametersMissing"
	}
	var prefixes []netip.Prefix
	for _, text := range slices.Concat(singular, plural) {
		prefix, err := netip.ParsePrefix(text)
		if address, errAddress := netip.ParseAddr(text); errAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		switch {
		case word.MatchString(text) && plural != nil:
			return "SecurityRuleParameterContainsUnsupportedValue"
		case word.MatchString(text):
			continue
		case err != nil || prefix != prefix.Masked():
			return "SecurityRuleInvalidAddressPrefix"
		case slices.ContainsFunc(prefixes, prefix.Overlaps):
			return "OverlappingSubnetsNotPermittedInSecurityRule"
		}
		prefixes, families[prefix.Addr().Is4()] = append(prefixes, prefix), true
	}
	return ""
}
