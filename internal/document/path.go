package document

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Path leads to a field, by names and by indexes in decimal.
type Path []string

// To returns the path of something below p.
func (p Path) To(steps ...string) Path { return slices.Concat(p, steps) }

// Item returns the path of an item in one of p's lists.
func (p Path) Item(list string, index int) Path { return p.To(list, strconv.Itoa(index)) }

func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			text.WriteString("[" + step + "]")
		} else {
			text.WriteString("." + step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Line returns that of the field below node, or of as much of the path as is written there.
func (p Path) Line(node *yaml.Node) int {
	line := node.Line
	for _, step := range p {
		node = Resolve(node)
		index, err := strconv.Atoi(step)
		if err == nil && node.Kind == yaml.SequenceNode && index < len(node.Content) {
			node = node.Content[index]
			line = node.Line
			continue
		}
		key := findKey(node, step)
		if key < 0 {
			break
		}
		line, node = node.Content[key].Line, node.Content[key+1]
	}
	return line
}

// findKey returns the place of a key in a mapping's Content, or -1.
func findKey(mapping *yaml.Node, name string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return i
		}
	}
	return -1
}
