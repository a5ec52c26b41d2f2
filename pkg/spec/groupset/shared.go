package groupset

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// peers holds the sets of one input that use the same cloud.
type peers struct {
	// sets holds the sets by name.
	sets map[string][]setID
	// sharing holds the sets that declare each shared group.
	sharing map[string][]*set
}

func newPeers() *peers { return &peers{sets: map[string][]setID{}, sharing: map[string][]*set{}} }

func (p *peers) add(s *set) {
	s.peers = p
	p.sets[s.Name] = append(p.sets[s.Name], s.id())
	for _, g := range s.order {
		if !g.shared {
			continue
		}
		p.sharing[g.name] = append(p.sharing[g.name], s)
		if first := p.sharing[g.name][0]; first != s && first.groups[g.name].digest() != g.digest() {
			for _, pair := range [][2]*set{{s, first}, {first, s}} {
				pair[0].Report(finding.InvalidEntry, pair[0].groups[g.name].field, "set %s defines shared group %s differently; make the two agree", pair[1].Name, g.name)
			}
		}
	}
}

// digest is equal for groups that filter alike.
func (g *group) digest() string {
	rules := rule.Expand(g.claim.Desired)
	lines := make([]string, len(rules))
	for i, r := range rules {
		source := r.Source()
		lines[i] = fmt.Sprintf("%t %d %d %d %s %s %d", r.Egress, r.Protocol, r.Ports.From, r.Ports.To, source.Prefix, source.Name, source.Family)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\n"))))
}

// sharedDescription returns the mark for a shared group that now has the given one. A new definition must come from
// all the sets that use the group, or each of their syncs would undo the other's.
func (s *set) sharedDescription(g *group, current string, adopt bool) (string, error) {
	members := map[string]bool{}
	for _, peer := range s.peers.sharing[g.name] {
		members[peer.id().String()] = true
	}
	if recorded, ok := strings.CutPrefix(current, sharedMark); ok {
		digest, names, _ := strings.Cut(recorded, " sets=")
		var absent []string
		for name := range strings.SplitSeq(names, ",") {
			id := parseSetID(name)
			i := slices.IndexFunc(s.peers.sets[id.name], id.matches)
			switch {
			case name == "":
			case i < 0:
				absent = append(absent, name)
			case members[s.peers.sets[id.name][i].String()]:
				// A set keeps the spelling that the mark has, so that runs with and without its namespace agree.
				delete(members, s.peers.sets[id.name][i].String())
				members[name] = true
			}
		}
		switch {
		case digest == g.digest():
			for _, name := range absent {
				members[name] = true
			}
		case len(absent) > 0 && !adopt:
			return "", s.Object.Errorf(g.field, "shared group %s is defined differently by set %s; sync all its sets in one run with one "+
				"definition, or pass --adopt if the others are gone", g.name, strings.Join(absent, ", "))
		}
	}
	more := members[moreSets]
	delete(members, moreSets)
	description := sharedMark + g.digest() + " sets="
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if len(description)+len(name)+len(",") > maxDescription-len(moreSets) {
			more = true
			break
		}
		description += name + ","
	}
	if more {
		return description + moreSets, nil
	}
	return strings.TrimSuffix(description, ","), nil
}
