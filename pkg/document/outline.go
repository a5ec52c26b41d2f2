package document

import (
	"slices"
	"strconv"
)

// outline is what an object remembers of its file: each key and entry with its line, merges and aliases resolved. The YAML
// library's tree holds the same in six times the memory, which a fleet cannot afford to keep.
type outline struct {
	key      string
	children []outline
	line     int32
	isList   bool
	// isPlaceholder marks a value that a template engine has yet to fill in.
	isPlaceholder bool
}

// add appends a key, or an entry of a list, and returns it to be filled in.
func (parent *outline) add(key string, line int) *outline {
	parent.children = append(parent.children, outline{key: key, line: int32(line)})
	return &parent.children[len(parent.children)-1]
}

// Line returns the line of a field, or of the nearest parent that the file has. It is 0 if there is no file.
func (o *Object) Line(path string) int {
	if o.outline == nil || o.Place == APIServer {
		return 0
	}
	nearest, _ := o.locate(path)
	return int(nearest.line)
}

// Keys returns the keys of the block at a path, as they were typed, with those that it merges in.
func (o *Object) Keys(path string) []string {
	block, found := o.locate(path)
	if !found || block.isList {
		return nil
	}
	var keys []string
	for _, child := range block.children {
		keys = append(keys, child.key)
	}
	return keys
}

// Has reports whether the file has a field. An object from an API server, which drops unknown fields, has none.
func (o *Object) Has(path string) bool {
	_, found := o.locate(path)
	return found
}

// locate returns the field at a path, or else its nearest parent.
func (o *Object) locate(path string) (nearest *outline, found bool) {
	nearest = o.outline
	for nearest != nil && path != "" {
		var step string
		step, path = firstStep(path)
		i := o.position(nearest, step)
		if i < 0 || i >= len(nearest.children) {
			return nearest, false
		}
		nearest = &nearest.children[i]
	}
	return nearest, nearest != nil
}

// position returns where a key or an index would be among a parent's children, or -1.
func (o *Object) position(parent *outline, step string) int {
	const few = 64
	if parent.isList {
		if i, err := strconv.Atoi(step); err == nil {
			return i
		}
		return -1
	}
	if len(parent.children) <= few {
		return slices.IndexFunc(parent.children, func(child outline) bool { return child.key == step })
	}
	if i, ok := o.positionsIn(parent)[step]; ok {
		return i
	}
	return -1
}

func (o *Object) positionsIn(block *outline) map[string]int {
	if o.positions == nil {
		o.positions = map[*outline]map[string]int{}
	}
	if o.positions[block] == nil {
		o.positions[block] = make(map[string]int, len(block.children))
		for i, child := range block.children {
			o.positions[block][child.key] = i
		}
	}
	return o.positions[block]
}
