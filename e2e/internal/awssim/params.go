package awssim

import (
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// params are the parameters of a call. The Query protocol flattens lists and structures into dotted names, such as
// Filter.1.Value.2.
type params map[string]string

func newParams(form url.Values) params {
	p := params{}
	for name := range form {
		p[name] = form.Get(name)
	}
	return p
}

// list returns the values of name.1, name.2 and so on.
func (p params) list(name string) []string {
	var values []string
	for i := 1; ; i++ {
		value, present := p[name+"."+strconv.Itoa(i)]
		if !present {
			return values
		}
		values = append(values, value)
	}
}

// structures returns the parameters below name.1, name.2 and so on, each without that prefix.
func (p params) structures(name string) []params {
	var structures []params
	for i := 1; ; i++ {
		prefix := name + "." + strconv.Itoa(i) + "."
		fields := params{}
		for key, value := range p {
			if field, below := strings.CutPrefix(key, prefix); below {
				fields[field] = value
			}
		}
		if len(fields) == 0 {
			return structures
		}
		structures = append(structures, fields)
	}
}

// require fails unless every one of the parameters has a value.
func (p params) require(names ...string) error {
	for _, name := range names {
		if p[name] == "" {
			return refuse("MissingParameter", "The request must contain the parameter %s", name)
		}
	}
	return nil
}

// number returns a required whole number.
func (p params) number(name string) (int, error) {
	if err := p.require(name); err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(p[name])
	if err != nil {
		return 0, refuse("InvalidParameterValue", "Invalid value '%s' for %s", p[name], name)
	}
	return n, nil
}

// cidr returns a required address range. Like EC2, it clears the host bits.
func (p params) cidr(name string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(p[name])
	if err != nil {
		return netip.Prefix{}, refuse("InvalidParameterValue", "CIDR block %s is malformed", p[name])
	}
	return prefix.Masked(), nil
}

// cidrIn returns a required address range of one family.
func (p params) cidrIn(family, name string) (netip.Prefix, error) {
	prefix, err := p.cidr(name)
	if err != nil {
		return netip.Prefix{}, err
	}
	if familyOf(prefix) != family {
		return netip.Prefix{}, refuse("InvalidParameterValue", "CIDR block %s is not an %s block", p[name], family)
	}
	return prefix, nil
}

// These are EC2's names for the address families.
const (
	ipv4 = "IPv4"
	ipv6 = "IPv6"
)

func familyOf(prefix netip.Prefix) string {
	if prefix.Addr().Is4() {
		return ipv4
	}
	return ipv6
}
