package azure

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

type reference struct {
	ID string `json:"id"`
}

// networkResource holds what we read of a vnet, a NAT gateway, a load balancer, a public address or a public prefix.
type networkResource struct {
	Tags       map[string]string `json:"tags"`
	Properties struct {
		AddressSpace struct {
			Prefixes []string `json:"addressPrefixes"`
		} `json:"addressSpace"`
		Subnets []struct {
			Properties struct {
				Gateway reference `json:"natGateway"`
			} `json:"properties"`
		} `json:"subnets"`

		Addresses []reference `json:"publicIpAddresses"`
		Prefixes  []reference `json:"publicIpPrefixes"`
		Frontends []struct {
			Properties struct {
				Address reference `json:"publicIPAddress"`
				Prefix  reference `json:"publicIPPrefix"`
			} `json:"properties"`
		} `json:"frontendIPConfigurations"`

		Address string `json:"ipAddress"`
		Prefix  string `json:"ipPrefix"`
	} `json:"properties"`
}

// readResource returns nil if there is no such resource.
func (d *Driver) readResource(ctx context.Context, id string) (*networkResource, error) {
	body, _, err := d.get(ctx, id)
	var resource *networkResource
	if body != nil && err == nil {
		err = json.Unmarshal(body, &resource)
	}
	if err != nil {
		permission := "Microsoft.Network/" + path.Base(path.Dir(id)) + "/read"
		return nil, cloud.Needs(permission, fmt.Errorf("reading %s: %w", path.Base(id), err))
	}
	return resource, nil
}

func (d *Driver) readNetwork(ctx context.Context, name string) (*cloud.Network, error) {
	vnet, err := d.readResource(ctx, d.path(name))
	if vnet == nil {
		return nil, err
	}
	return &cloud.Network{Tags: vnet.Tags, Addresses: rule.LiveSet(vnet.Properties.AddressSpace.Prefixes...)}, nil
}

// outbound returns the public addresses by which traffic leaves a resource. A vnet leads to its NAT gateways, and a
// gateway or a load balancer to its addresses.
func (d *Driver) outbound(ctx context.Context, id string, depth int) (rule.Set, error) {
	const deepest = 2
	resource, err := d.readResource(ctx, id)
	if resource == nil {
		return rule.Set{}, err
	}
	p := &resource.Properties
	if p.Address != "" || p.Prefix != "" || depth == deepest {
		return rule.LiveSet(p.Address, p.Prefix), nil
	}

	next := slices.Concat(p.Addresses, p.Prefixes)
	for _, subnet := range p.Subnets {
		next = append(next, subnet.Properties.Gateway)
	}
	for _, frontend := range p.Frontends {
		next = append(next, frontend.Properties.Address, frontend.Properties.Prefix)
	}
	sets := make([]rule.Set, len(next))
	var g errgroup.Group
	g.SetLimit(maxReads)
	for i, ref := range next {
		if ref.ID != "" && !slices.Contains(next[:i], ref) {
			g.Go(func() (err error) {
				sets[i], err = d.outbound(ctx, ref.ID, depth+1)
				return err
			})
		}
	}
	err = g.Wait()
	return rule.Union(sets...), err
}
