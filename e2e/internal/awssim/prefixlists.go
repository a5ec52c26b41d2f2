package awssim

import (
	"fmt"
	"net/netip"
)

type prefixList struct {
	ID         string `xml:"prefixListId"`
	ARN        string `xml:"prefixListArn"`
	Name       string `xml:"prefixListName"`
	OwnerID    string `xml:"ownerId"`
	Family     string `xml:"addressFamily"`
	State      string `xml:"state"`
	MaxEntries int    `xml:"maxEntries"`
	Version    int    `xml:"version"`
	Tags       []tag  `xml:"tagSet>item"`

	entries []prefixListEntry
}

type prefixListEntry struct {
	CIDR        netip.Prefix `xml:"cidr"`
	Description string       `xml:"description,omitempty"`
}

func (c *Cloud) prefixList(id string) (*prefixList, error) {
	list := find(c.prefixLists, func(list *prefixList) bool { return list.ID == id })
	if list == nil {
		return nil, refuse("InvalidPrefixListID.NotFound", "The prefix list ID '%s' does not exist", id)
	}
	return list, nil
}

type createPrefixListResult struct {
	List *prefixList `xml:"prefixList"`
}

func (c *Cloud) createPrefixList(p params) (*createPrefixListResult, error) {
	if err := p.require("PrefixListName", "AddressFamily"); err != nil {
		return nil, err
	}
	family := p["AddressFamily"]
	if family != ipv4 && family != ipv6 {
		return nil, refuse("InvalidParameterValue", "Invalid value '%s' for AddressFamily", family)
	}
	maxEntries, err := p.number("MaxEntries")
	if err != nil {
		return nil, err
	}
	var entries []prefixListEntry
	for _, entry := range p.structures("Entry") {
		cidr, err := entry.cidrIn(family, "Cidr")
		if err != nil {
			return nil, err
		}
		entries = append(entries, prefixListEntry{cidr, entry["Description"]})
	}
	if len(entries) > maxEntries {
		return nil, refuse("InvalidParameterValue", "The number of entries exceeds the maximum of %d", maxEntries)
	}
	tags, err := ec2Tags(p, "prefix-list")
	if err != nil {
		return nil, err
	}

	id := c.newID("pl")
	list := &prefixList{
		ID:         id,
		ARN:        fmt.Sprintf("arn:aws:ec2:%s:%s:prefix-list/%s", Region, Account, id),
		Name:       p["PrefixListName"],
		OwnerID:    Account,
		Family:     family,
		State:      "create-complete",
		MaxEntries: maxEntries,
		Version:    1,
		Tags:       tags,
		entries:    entries,
	}
	c.prefixLists = append(c.prefixLists, list)
	return &createPrefixListResult{list}, nil
}

var prefixListFilters = filters[*prefixList]{
	fields: map[string]func(*prefixList) []string{
		"prefix-list-id":   func(list *prefixList) []string { return []string{list.ID} },
		"prefix-list-name": func(list *prefixList) []string { return []string{list.Name} },
	},
	tags: func(list *prefixList) []tag { return list.Tags },
}

type describePrefixListsResult struct {
	Lists     []*prefixList `xml:"prefixListSet>item"`
	NextToken string        `xml:"nextToken,omitempty"`
}

func (c *Cloud) describePrefixLists(p params) (*describePrefixListsResult, error) {
	lists, err := namedOrAll(p.list("PrefixListId"), c.prefixList, c.prefixLists)
	if err != nil {
		return nil, err
	}
	lists, err = prefixListFilters.apply(p, lists)
	if err != nil {
		return nil, err
	}
	lists, nextToken, err := page(p, prefixListPaging, lists)
	if err != nil {
		return nil, err
	}
	return &describePrefixListsResult{Lists: lists, NextToken: nextToken}, nil
}

type prefixListEntriesResult struct {
	Entries   []prefixListEntry `xml:"entrySet>item"`
	NextToken string            `xml:"nextToken,omitempty"`
}

func (c *Cloud) getPrefixListEntries(p params) (*prefixListEntriesResult, error) {
	list, err := c.prefixList(p["PrefixListId"])
	if err != nil {
		return nil, err
	}
	entries, nextToken, err := page(p, prefixListPaging, list.entries)
	if err != nil {
		return nil, err
	}
	return &prefixListEntriesResult{Entries: entries, NextToken: nextToken}, nil
}
