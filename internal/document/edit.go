package document

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Edit changes node, which stands for before, so that it stands for after. after has all that before
// has, in its place, but for the scalars that differ. What is not touched keeps its comments and order.
func Edit(node, before, after *yaml.Node) {
	if equal(before, after) {
		return
	}
	if node.Kind == yaml.AliasNode {
		*node = *expanded(node)
	}
	switch {
	case node.Kind != after.Kind || node.Kind == yaml.ScalarNode:
		node.Kind, node.Tag, node.Value, node.Content = after.Kind, after.Tag, after.Value, after.Content
		node.Style = after.Style
	case node.Kind == yaml.MappingNode:
		editMapping(node, before, after)
	case len(after.Content) < len(before.Content):
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
			return !slices.ContainsFunc(after.Content, func(kept *yaml.Node) bool { return equal(Resolve(item), kept) })
		})
	default:
		for i := range before.Content {
			Edit(node.Content[i], before.Content[i], after.Content[i])
		}
		node.Content = append(node.Content, after.Content[len(before.Content):]...)
	}
}

func editMapping(node, before, after *yaml.Node) {
	for pair := range slices.Chunk(after.Content, 2) {
		old := &yaml.Node{Kind: pair[1].Kind}
		if i := findKey(before, pair[0].Value); i >= 0 {
			old = before.Content[i+1]
		}
		if i := findKey(node, pair[0].Value); i >= 0 {
			Edit(node.Content[i+1], old, pair[1])
		} else if !equal(old, pair[1]) {
			// If "<<" brought the old value, this overrides it.
			node.Content = append(node.Content, pair...)
		}
	}
	for pair := range slices.Chunk(before.Content, 2) {
		if i := findKey(node, pair[0].Value); i >= 0 && findKey(after, pair[0].Value) < 0 {
			node.Content = slices.Delete(node.Content, i, i+2)
		}
	}
}

func equal(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, equal)
}

// expanded returns a copy with no anchors or aliases.
func expanded(node *yaml.Node) *yaml.Node {
	copied := *Resolve(node)
	copied.Anchor, copied.Line, copied.Content = "", 0, slices.Clone(copied.Content)
	for i, child := range copied.Content {
		copied.Content[i] = expanded(child)
	}
	return &copied
}

// ExpandAliases keeps an Edit of an anchored node from changing other places too.
func ExpandAliases(node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		*node = *expanded(node)
	}
	node.Anchor = ""
	for _, child := range node.Content {
		ExpandAliases(child)
	}
}

// blankLine stands for one while the encoder, which knows only comments, is at work.
const blankLine = "#<blank line>"

var blankLines = regexp.MustCompile(`(?m)^\n* *` + blankLine + `$`)

// Rewrite returns documents that were read from text and then edited, in the text's indentation and with its blank lines.
func Rewrite(text []byte, documents []*yaml.Node) ([]byte, error) {
	l := layout{lines: strings.Split(string(text), "\n"), indent: 2, compactLists: true}
	var parts [][]byte
	for _, node := range documents {
		l.learn(node)
		part, err := dump(node, l.indent, l.compactLists)
		if err != nil {
			return nil, err
		}
		parts = append(parts, blankLines.ReplaceAll(part, nil))
	}
	out := bytes.Join(parts, []byte("---\n"))
	if bytes.HasPrefix(text, []byte("---")) {
		out = append([]byte("---\n"), out...)
	}
	if bytes.Contains(text, []byte("\r\n")) {
		out = bytes.ReplaceAll(out, []byte("\n"), []byte("\r\n"))
	}
	return out, nil
}

// layout is how a text was written.
type layout struct {
	lines        []string
	indent       int
	compactLists bool
}

// learn goes through the nodes that came from the text, and marks those that follow a blank line.
func (l *layout) learn(node *yaml.Node) {
	if node.Line == 0 || node.Style&yaml.FlowStyle != 0 {
		return
	}
	for i, child := range node.Content {
		isValue := node.Kind == yaml.MappingNode && i%2 == 1
		if isValue {
			l.learnIndent(node.Content[i-1], child)
		} else if i > 0 && l.followsBlankLine(child) {
			child.HeadComment = strings.TrimSuffix(blankLine+"\n"+child.HeadComment, "\n")
		}
		l.learn(child)
	}
}

func (l *layout) learnIndent(key, value *yaml.Node) {
	if value.Line <= key.Line || value.Style != 0 {
		return
	}
	if by := value.Column - key.Column; value.Kind == yaml.SequenceNode {
		l.compactLists = by == 0
	} else if by >= 2 && by <= 9 {
		l.indent = by
	}
}

func (l *layout) followsBlankLine(node *yaml.Node) bool {
	above := node.Line - 2
	if node.HeadComment != "" {
		above -= 1 + strings.Count(node.HeadComment, "\n")
	}
	return above >= 0 && above < len(l.lines) && strings.TrimSpace(l.lines[above]) == ""
}
