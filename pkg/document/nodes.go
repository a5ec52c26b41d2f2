package document

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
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

// entries yields the keys of a block with their values, and then those that it merges in. The node may be nil.
func entries(node *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		if node == nil {
			return
		}
		for _, block := range withMerged(node) {
			for i := 0; i < len(block.Content); i += 2 {
				key := resolve(block.Content[i])
				if !isMerge(key) && !yield(key.Value, resolve(block.Content[i+1])) {
					return
				}
			}
		}
	}
}

// under returns the value of a key in a block, or nil.
func under(block *yaml.Node, key string) *yaml.Node {
	for name, value := range entries(block) {
		if name == key {
			return value
		}
	}
	return nil
}

// textUnder returns the text of a key in a block, or "".
func textUnder(block *yaml.Node, key string) string {
	if value := under(block, key); value != nil {
		return value.Value
	}
	return ""
}
