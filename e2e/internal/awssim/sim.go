// Package awssim simulates parts of EC2, Elastic Load Balancing and STS over HTTP, so that the real SDK can run
// against it. It follows AWS's API reference and shares no code with the plugin.
//
// It holds one account in one region, and every change shows at once. It refuses actions and filters that it does
// not know. It ignores optional parameters that it does not know, and it does not check signatures.
package awssim

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

const (
	// Account is the ID of the account that owns everything.
	Account = "123456789012"
	// Region is the region that everything is in.
	Region = "us-east-1"
)

// Cloud is a running simulator.
type Cloud struct {
	// URL is the endpoint of every service.
	URL string

	// mu is held for the whole of a call. The slices are in the order of creation.
	mu               sync.Mutex
	lastID           int
	vpcs             []*vpc
	subnets          []*subnet
	groups           []*group
	prefixLists      []*prefixList
	instances        []*instance
	balancers        []*balancer
	classicBalancers []*classicBalancer
}

// Start starts a simulator on loopback that stops with the test.
func Start(t testing.TB) *Cloud {
	c := &Cloud{}
	server := httptest.NewServer(c.handler())
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// services returns the services by API version. They share one endpoint, so the version tells them apart.
func (c *Cloud) services() map[string]service {
	return map[string]service{
		"2016-11-15": {ec2Dialect{}, map[string]action{
			"CreateVpc":                     withXML(c.createVPC),
			"CreateSubnet":                  withXML(c.createSubnet),
			"CreateSecurityGroup":           withXML(c.createGroup),
			"DeleteSecurityGroup":           withXML(c.deleteGroup),
			"DescribeSecurityGroups":        withXML(c.describeGroups),
			"DescribeSecurityGroupRules":    withXML(c.describeRules),
			"AuthorizeSecurityGroupIngress": withXML(c.authorizeIngress),
			"RevokeSecurityGroupIngress":    withXML(c.revokeIngress),

			"UpdateSecurityGroupRuleDescriptionsIngress": withXML(c.describeIngress),

			"CreateManagedPrefixList":     withXML(c.createPrefixList),
			"DescribeManagedPrefixLists":  withXML(c.describePrefixLists),
			"GetManagedPrefixListEntries": withXML(c.getPrefixListEntries),
			"RunInstances":                withXML(c.runInstances),
			"TerminateInstances":          withXML(c.terminateInstances),
			"DescribeInstances":           withXML(c.describeInstances),
		}},
		"2015-12-01": {queryDialect{}, map[string]action{
			"CreateLoadBalancer":    withXML(c.createBalancer),
			"DeleteLoadBalancer":    withXML(c.deleteBalancer),
			"SetSecurityGroups":     withXML(c.setBalancerGroups),
			"DescribeLoadBalancers": withXML(c.describeBalancers),
			"DescribeTags":          withXML(c.describeBalancerTags),
		}},
		"2012-06-01": {queryDialect{}, map[string]action{
			"CreateLoadBalancer":    withXML(c.createClassicBalancer),
			"DescribeLoadBalancers": withXML(c.describeClassicBalancers),
			"DescribeTags":          withXML(c.describeClassicTags),
		}},
		"2011-06-15": {queryDialect{}, map[string]action{
			"GetCallerIdentity": withXML(getCallerIdentity),
		}},
	}
}

func (c *Cloud) handler() http.HandlerFunc {
	services := c.services()
	return func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		p := newParams(r.Form)

		s, known := services[p["Version"]]
		if !known {
			writeError(w, ec2Dialect{}, refuse("NoSuchVersion", "The version %s does not exist", p["Version"]))
			return
		}

		c.mu.Lock()
		defer c.mu.Unlock()
		s.serve(w, p)
	}
}

// newID returns an ID in EC2's form, such as sg-0000000000000002a.
func (c *Cloud) newID(prefix string) string {
	c.lastID++
	return fmt.Sprintf("%s-%017x", prefix, c.lastID)
}

// find returns the first item that matches, or nil.
func find[Item any](items []*Item, matches func(*Item) bool) *Item {
	for _, item := range items {
		if matches(item) {
			return item
		}
	}
	return nil
}

// findEach looks up every key, and fails at the first that does not exist.
func findEach[Item any](keys []string, lookUp func(string) (Item, error)) ([]Item, error) {
	var items []Item
	for _, key := range keys {
		item, err := lookUp(key)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// namedOrAll returns what a Describe call starts from: the items that it names, or all of them if it names none.
func namedOrAll[Item any](keys []string, lookUp func(string) (Item, error), all []Item) ([]Item, error) {
	if len(keys) == 0 {
		return all, nil
	}
	return findEach(keys, lookUp)
}
