package document

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// YAML returns a value by its JSON tags, with its fields in their order.
func YAML(value any) ([]byte, error) {
	node, err := NodeOf(value)
	if err != nil {
		return nil, err
	}
	return dump(node, 2, true)
}

// NodeOf returns a value by its JSON tags.
func NodeOf(value any) (*yaml.Node, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	node, err := newJSONReader(data).value()
	if err == nil {
		restyle(node)
		leadWithAPIVersion(node.Content)
	}
	return node, err
}

// leadWithAPIVersion orders an object's first two fields as people write them, not as metav1.TypeMeta has them.
func leadWithAPIVersion(pairs []*yaml.Node) {
	if len(pairs) >= 4 && pairs[0].Value == "kind" && pairs[2].Value == "apiVersion" {
		pairs[0], pairs[1], pairs[2], pairs[3] = pairs[2], pairs[3], pairs[0], pairs[1]
	}
}

// misread is text that YAML 1.1 takes for something else, and 1.2 does not.
var misread = regexp.MustCompile(`^(<<|=|[-+]?[0-9][0-9_:.]*)$`)

// restyle takes off the quotes that JSON brought. The encoder puts back those that YAML 1.2 needs.
func restyle(node *yaml.Node) {
	node.Line = 0
	for _, child := range node.Content {
		restyle(child)
	}
	if node.Tag != "!!str" {
		node.Tag = ""
		return
	}
	_, isBoolean := oldBooleans[node.Value]
	odd := strings.ContainsFunc(node.Value, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) })
	indented := strings.HasPrefix(node.Value, " ") || strings.HasPrefix(node.Value, "\n")
	if !isBoolean && !odd && !indented && !misread.MatchString(node.Value) {
		node.Style = 0
	}
}

func dump(node *yaml.Node, indent int, compactLists bool) ([]byte, error) {
	var out bytes.Buffer
	dumper, err := yaml.NewDumper(&out, yaml.WithIndent(indent), yaml.WithCompactSeqIndent(compactLists), yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteLegacy))
	if err == nil {
		err = dumper.Dump(node)
	}
	if err == nil {
		err = dumper.Close()
	}
	return out.Bytes(), err
}
