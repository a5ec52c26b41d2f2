package document

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Field returns the path of a key under parent. A key that holds dots, such as an annotation's, goes in brackets.
func Field(parent, key string) string {
	switch {
	case strings.ContainsAny(key, ".["):
		return parent + "[" + key + "]"
	case parent == "":
		return key
	}
	return parent + "." + key
}

// Index returns the path of a list's entry.
func Index(parent string, i int) string { return parent + "[" + strconv.Itoa(i) + "]" }

// Line returns the line of a field, or of the nearest parent that the file has. It is 0 if there is no file.
func (o *Object) Line(path string) int {
	if o.node == nil || o.Place == APIServer {
		return 0
	}
	_, line := o.index.locate(o.node, path)
	return line
}

// Keys returns the keys of the block at a path, as they were typed, with those that it merges in.
func (o *Object) Keys(path string) []string {
	if o.node == nil {
		return nil
	}
	node, _ := o.index.locate(o.node, path)
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	var keys []string
	for _, block := range withMerged(node) {
		for i := 0; i < len(block.Content); i += 2 {
			if key := resolve(block.Content[i]); !isMerge(key) {
				keys = append(keys, key.Value)
			}
		}
	}
	return keys
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// withMerged returns a block, and then those that it merges in with "<<", in the order in which their keys count.
func withMerged(node *yaml.Node) []*yaml.Node {
	var blocks []*yaml.Node
	seen := map[*yaml.Node]bool{}
	var visit func(block *yaml.Node, depth int)
	visit = func(block *yaml.Node, depth int) {
		if block = resolve(block); block.Kind != yaml.MappingNode || seen[block] || depth > MaxDepth {
			return
		}
		seen[block] = true
		blocks = append(blocks, block)
		for i := 0; i < len(block.Content); i += 2 {
			if isMerge(resolve(block.Content[i])) {
				for _, merged := range mergedBy(block.Content[i+1]) {
					visit(merged, depth+1)
				}
			}
		}
	}
	visit(node, 0)
	return blocks
}

// mergedBy returns the blocks in the value of a "<<", which is one block or a list of them.
func mergedBy(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// keyIndex holds the places of the keys in each large block that has been searched.
type keyIndex map[*yaml.Node]map[string]int

func (index keyIndex) locate(node *yaml.Node, path string) (found *yaml.Node, line int) {
	line = node.Line
	for path != "" {
		var step string
		if rest, ok := strings.CutPrefix(path, "["); ok {
			step, path, _ = strings.Cut(rest, "]")
		} else {
			end := strings.IndexAny(path+".", ".[")
			step, path = path[:end], path[end:]
		}
		path = strings.TrimPrefix(path, ".")
		key, value := index.child(node, step)
		if value == nil {
			return nil, line
		}
		node, line = value, key.Line
	}
	return node, line
}

// child returns the value under a key or an index, and the node on whose line it starts.
func (index keyIndex) child(node *yaml.Node, step string) (key, value *yaml.Node) {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], resolve(node.Content[i])
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil
	}
	blocks := []*yaml.Node{node}
	if _, own := index.find(node, step); !own {
		if _, merges := index.find(node, "<<"); merges {
			blocks = withMerged(node)
		}
	}
	for _, block := range blocks {
		if i, ok := index.find(block, step); ok {
			return block.Content[i], resolve(block.Content[i+1])
		}
	}
	return nil, nil
}

func (index keyIndex) find(block *yaml.Node, key string) (place int, ok bool) {
	const few = 128
	if len(block.Content) <= few {
		for i := 0; i < len(block.Content); i += 2 {
			if resolve(block.Content[i]).Value == key {
				return i, true
			}
		}
		return 0, false
	}
	if index[block] == nil {
		index[block] = make(map[string]int, len(block.Content)/2)
		for i := len(block.Content) - 2; i >= 0; i -= 2 {
			index[block][resolve(block.Content[i]).Value] = i
		}
	}
	place, ok = index[block][key]
	return place, ok
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (index keyIndex) scalar(node *yaml.Node, path string) string {
	if found, _ := index.locate(node, path); found != nil {
		return found.Value
	}
	return ""
}

// Has reports whether the file has a field. An object from an API server, which drops unknown fields, has none.
func (o *Object) Has(path string) bool {
	if o.node == nil {
		return false
	}
	found, _ := o.index.locate(o.node, path)
	return found != nil
}
