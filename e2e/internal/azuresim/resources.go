package azuresim

import (
	"fmt"
	"net/http"
	"strings"
)

// Resource is a network resource other than a security group, such as a virtual network or a NAT gateway.
type Resource struct {
	Subscription, ResourceGroup string
	// Kind is the collection in the resource's ID, such as "virtualNetworks".
	Kind, Name       string
	Tags, Properties Object
}

func networkPath(subscription, resourceGroup, kind, name string) string {
	const format = "/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/%s/%s"
	return fmt.Sprintf(format, subscription, resourceGroup, kind, name)
}

// Add creates or replaces a resource, and returns its ID.
func (c *Cloud) Add(r Resource) string {
	id := networkPath(r.Subscription, r.ResourceGroup, r.Kind, r.Name)
	body := clone(Object{
		"id":         id,
		"name":       r.Name,
		"type":       "Microsoft.Network/" + r.Kind,
		"etag":       newETag(),
		"location":   "eastus",
		"properties": r.Properties,
	})
	body["properties"].(Object)["provisioningState"] = "Succeeded"
	if len(r.Tags) > 0 {
		body["tags"] = clone(r.Tags)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.resources[strings.ToLower(id)] = body
	return id
}

func (c *Cloud) getResource(w http.ResponseWriter, r *http.Request) {
	body, found := c.resources[strings.ToLower(r.URL.Path)]
	if !found {
		refuse(w, http.StatusNotFound, "ResourceNotFound")
		return
	}
	reply(w, http.StatusOK, body)
}
