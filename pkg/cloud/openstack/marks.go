package openstack

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Neutron cannot edit a rule's description, and a listener's entries have none. So a tag on the group or the listener
// can stand in for one. Users' clouds store these tags, so every later release must read version 1:
//
//	secgroups-mark-1:RULE:DESCRIPTION
//
// RULE is a Neutron rule's ID, or a listener's range. The description is in base64url, since Neutron puts a tag in a URL.
const markTag = "secgroups-mark-1:"

// maxMarked is the longest description whose tag fits in 255 characters.
const maxMarked = 150

func tagFor(id, description string) string {
	description = strings.ToValidUTF8(description[:min(len(description), maxMarked)], "")
	return markTag + id + ":" + base64.RawURLEncoding.EncodeToString([]byte(description))
}

// readTag returns an empty ID for a tag that is not ours.
func readTag(tag string) (id, description string) {
	rest, ours := strings.CutPrefix(tag, markTag)
	id, encoded, _ := strings.Cut(rest, ":")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ours || err != nil {
		return "", ""
	}
	return id, string(text)
}

// setTags stores a target's tags, and gives its rules the descriptions that those stand for.
func setTags(t *rule.Target, tags []string) {
	if len(tags) == 0 {
		return
	}
	t.Tags = map[string]string{}
	marks := map[string][]string{}
	for _, tag := range tags {
		t.Tags[tag] = ""
		id, description := readTag(tag)
		marks[id] = append(marks[id], description)
	}
	for i := range t.Rules {
		// A run that was killed may have left two. Grants that differ only in their time sort by it.
		if r := &t.Rules[i]; marks[r.ID] != nil {
			r.Description = slices.Max(marks[r.ID])
		}
	}
}

// listenerTags returns the tags of a listener that is to hold some rules, or nil if they stay as they are.
func listenerTags(t *rule.Target, rules []rule.Rule) []string {
	had := slices.Sorted(maps.Keys(t.Tags))
	tags := slices.DeleteFunc(append([]string{}, had...), func(tag string) bool { return strings.HasPrefix(tag, markTag) })
	for i := range rules {
		if plan.IsGrantMark(rules[i].Description) {
			tags = append(tags, tagFor(rules[i].Source().String(), rules[i].Description))
		}
	}
	slices.Sort(tags)
	if slices.Equal(tags, had) {
		return nil
	}
	return tags
}

func tagPath(group *rule.Target, tag string) string {
	return groupsPath + "/" + url.PathEscape(group.ID) + "/tags/" + url.PathEscape(tag)
}

// describeRule adds the new tag before it removes the old, so that a grant which is extended has no gap.
func (d *Driver) describeRule(ctx context.Context, group *rule.Target, c plan.Change) error {
	tag := tagFor(c.Before.ID, c.After.Description)
	if err := d.neutron.call(ctx, http.MethodPut, tagPath(group, tag), nil, nil, nil); err != nil {
		return raced(err)
	}
	return d.removeTags(ctx, group, c.Before.ID, tag)
}

// removeTags removes a rule's tags but one, and those of rules that no longer exist: a group has room for few.
func (d *Driver) removeTags(ctx context.Context, group *rule.Target, ruleID, keep string) error {
	for tag := range group.Tags {
		id, _ := readTag(tag)
		exists := slices.ContainsFunc(group.Rules, func(r rule.Rule) bool { return r.ID == id })
		if id == "" || tag == keep || id != ruleID && (exists || keep == "") {
			continue
		}
		err := d.neutron.call(ctx, http.MethodDelete, tagPath(group, tag), nil, nil, nil)
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
	}
	return nil
}

func (d *Driver) removeRule(ctx context.Context, group *rule.Target, id string) error {
	if err := d.remove(ctx, rulesPath, id); err != nil {
		return err
	}
	_ = d.removeTags(ctx, group, id, "") // A tag whose rule is gone means nothing, and the next grant removes it.
	return nil
}
