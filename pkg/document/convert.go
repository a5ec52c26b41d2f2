package document

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// converter writes a YAML tree as JSON, and outlines it. The libraries that do this keep no line numbers.
type converter struct {
	*parser
	out []byte
	// place is the current node's part of the outline.
	place *outline
	// path holds the keys and indexes that lead to the current node.
	path []pathStep
	// inAlias counts the aliases that the current node is inside.
	inAlias int
}

type pathStep struct {
	key   string
	index int
}

func (p *parser) toJSON(node *yaml.Node, root *outline) ([]byte, error) {
	c := converter{parser: p, place: root}
	err := c.value(node)
	return c.out, err
}

func (c *converter) errorf(node *yaml.Node, format string, args ...any) error {
	const shown = 8
	field := ""
	for _, step := range c.path[:min(shown, len(c.path))] {
		if step.key == "" {
			field = Index(field, step.index)
		} else {
			field = Field(field, step.key)
		}
	}
	return errorAt(c.location, node.Line, field, fmt.Sprintf(format, args...))
}

func (c *converter) overLimit(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%w (%w)", c.errorf(node, format, args...), ErrLimit)
}

// enter charges a node against the limits.
func (c *converter) enter(node *yaml.Node) error {
	if c.inAlias > 0 {
		c.aliased += len(node.Value) + 8
	}
	switch {
	case len(c.path)+c.inAlias > MaxDepth:
		return c.overLimit(node, "nested more than %d levels deep", MaxDepth)
	case c.aliased > MaxAliased:
		return c.overLimit(node, "aliases expand to more than %d MiB; write the values out", MaxAliased>>20)
	case len(node.Content) > 2*MaxEntries || node.Kind == yaml.SequenceNode && len(node.Content) > MaxEntries:
		return c.overLimit(node, "more than %d entries", MaxEntries)
	}
	return nil
}

func (c *converter) value(node *yaml.Node) error {
	if err := c.enter(node); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.inAlias++
		defer func() { c.inAlias-- }()
		return c.value(node.Alias)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		c.place.isList = true
		c.makeRoom(len(node.Content))
		for i, item := range node.Content {
			if err := c.child(pathStep{index: i}, item.Line, item); err != nil {
				return err
			}
		}
		c.closeWith(']')
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		c.makeRoom(len(node.Content) / 2)
		if err := c.members(node, map[string]bool{}, func(*yaml.Node) error { return nil }); err != nil {
			return err
		}
		c.closeWith('}')
	case yaml.ScalarNode, yaml.DocumentNode:
		c.place.isPlaceholder = IsPlaceholder(node.Value)
		c.scalar(node)
	}
	return nil
}

// makeRoom sizes the outline exactly, but not for an alias: what that expands to is charged only as it is written.
func (c *converter) makeRoom(children int) {
	if c.inAlias == 0 {
		c.place.children = make([]outline, 0, children)
	}
}

// child writes the value of a key, or an entry of a list, that starts on a line.
func (c *converter) child(step pathStep, line int, node *yaml.Node) error {
	parent := c.place
	c.path = append(c.path, step)
	c.place = parent.add(step.key, line)
	err := c.value(node)
	c.place = parent
	c.path = c.path[:len(c.path)-1]
	c.out = append(c.out, ',')
	return err
}

func (c *converter) closeWith(delimiter byte) {
	if last := len(c.out) - 1; c.out[last] == ',' {
		c.out = c.out[:last]
	}
	c.out = append(c.out, delimiter)
}

// members writes the block's keys that are not written yet, then those that it merges in with "<<". It shows each key to
// visit, whether or not it writes it.
func (c *converter) members(node *yaml.Node, written map[string]bool, visit func(key *yaml.Node) error) error {
	places := make(map[string]int, len(node.Content)/2)
	var merges []int
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		if err := c.enter(key); err != nil {
			return err
		}
		switch first, repeated := places[key.Value]; {
		case isMerge(key):
			merges = append(merges, i)
			continue
		case key.Kind == yaml.MappingNode: // YAML reads {{ x }} as a block whose key is a block.
			return c.errorf(key, TemplateAdvice)
		case repeated:
			c.path = append(c.path, pathStep{key: key.Value})
			return c.errorf(key, "repeats the key on line %d; keep one, or put --- between two objects", node.Content[first].Line)
		case !written[key.Value]:
			written[key.Value] = true
			c.text(key.Value)
			c.out = append(c.out, ':')
			if err := c.child(pathStep{key: key.Value}, node.Content[i].Line, value); err != nil {
				return err
			}
		}
		places[key.Value] = i
		if err := visit(key); err != nil {
			return err
		}
	}

	for _, at := range merges {
		// YAML lets the earlier key win, and kubectl and kOps let the merge win, so the file has no one meaning.
		refuseOverride := func(key *yaml.Node) error {
			first, given := places[key.Value]
			if given && first < at {
				return c.errorf(node.Content[at], "<< sets %q again after line %d, and programs disagree on which wins; "+
					"move << to the top of the block, or keep one", key.Value, node.Content[first].Line)
			}
			if !given {
				places[key.Value] = at
			}
			return visit(key)
		}
		if err := c.merge(node.Content[at+1], written, refuseOverride); err != nil {
			return err
		}
	}
	return nil
}

// merge writes the keys of the blocks that a "<<" names.
func (c *converter) merge(value *yaml.Node, written map[string]bool, visit func(key *yaml.Node) error) error {
	c.inAlias++
	defer func() { c.inAlias-- }()
	for _, block := range mergedBy(value) {
		if err := c.enter(block); err != nil {
			return err
		}
		if resolve(block).Kind != yaml.MappingNode {
			return c.errorf(block, "<< can only merge a block of keys")
		}
		if err := c.members(resolve(block), written, visit); err != nil {
			return err
		}
	}
	return nil
}

// yaml11Booleans are what kubectl and kOps take for booleans, unless they are quoted.
var yaml11Booleans = map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}

func (c *converter) scalar(node *yaml.Node) {
	const longestBoolean = len("false")
	tag := node.ShortTag()
	switch {
	case tag == "!!null":
		c.out = append(c.out, "null"...)
	case node.Style == 0 && len(node.Value) <= longestBoolean && yaml11Booleans[strings.ToLower(node.Value)] != "":
		c.out = append(c.out, yaml11Booleans[strings.ToLower(node.Value)]...)
	case (tag == "!!int" || tag == "!!float") && jsontext.Value(node.Value).Kind() == '0' && jsontext.Value(node.Value).IsValid():
		c.out = append(c.out, node.Value...)
	default:
		c.text(node.Value)
	}
}

func (c *converter) text(s string) {
	// The only error is invalid UTF-8, for which the replacement character has then been written.
	c.out, _ = jsontext.AppendQuote(c.out, s)
}
