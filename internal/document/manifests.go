package document

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// Aliases may make a file this many times as large, plus aliasAllowance bytes.
	aliasFactor, aliasAllowance = 4, 1 << 20
	// maxDepth ends an alias that leads back to itself.
	maxDepth = 1000
)

// Manifests returns each document of a YAML or JSON file as the JSON that kubectl would send, or nil for an empty one.
// It fails where kubectl would drop part of the file in silence.
func Manifests(data []byte) (documents [][]byte, err error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	if values := jsonValues(text); values != nil {
		return values, nil
	}
	c := converter{budget: aliasFactor*len(text) + aliasAllowance}
	for node, err := range yamlDocuments(text) {
		c.out = nil
		if err == nil && !IsNull(node) {
			err = c.value(node, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		documents = append(documents, bytes.Clone(c.out))
	}
	return documents, nil
}

// converter writes nodes as JSON. The YAML libraries expand aliases with no limit in bytes.
type converter struct {
	out    []byte
	budget int
}

// visit follows an alias, and charges the node to the budget.
func (c *converter) visit(node *yaml.Node, depth int) (*yaml.Node, error) {
	target := Resolve(node)
	c.budget -= len(target.Value) + 1
	switch {
	case c.budget < 0:
		return nil, Error{node.Line, fmt.Errorf("aliases expand the file past the limit of %d times its size and %d MiB", aliasFactor, aliasAllowance>>20)}
	case depth > maxDepth:
		return nil, Error{node.Line, fmt.Errorf("it nests deeper than the limit of %d", maxDepth)}
	}
	return target, nil
}

func (c *converter) value(node *yaml.Node, depth int) (err error) {
	if node, err = c.visit(node, depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range node.Content {
			c.separate(i)
			if err := c.value(item, depth+1); err != nil {
				return err
			}
		}
		c.out = append(c.out, ']')
		return nil
	}
	return c.scalar(node)
}

func (c *converter) separate(index int) {
	if index > 0 {
		c.out = append(c.out, ',')
	}
}

func (c *converter) quote(text string) {
	// The parser has checked the encoding.
	c.out, _ = jsontext.AppendQuote(c.out, text)
}

func (c *converter) mapping(node *yaml.Node, depth int) error {
	f := fields{values: map[string]*yaml.Node{}}
	if err := c.collect(&f, node, depth); err != nil {
		return err
	}
	c.out = append(c.out, '{')
	for i, name := range f.names {
		c.separate(i)
		c.quote(name)
		c.out = append(c.out, ':')
		if err := c.value(f.values[name], depth+1); err != nil {
			return err
		}
	}
	c.out = append(c.out, '}')
	return nil
}

type fields struct {
	names  []string
	values map[string]*yaml.Node
}

// collect follows kubectl and Helm: of two values for one key the later counts, also if "<<" brings it. Charts do repeat keys.
func (c *converter) collect(f *fields, mapping *yaml.Node, depth int) error {
	if mapping.Kind != yaml.MappingNode {
		return Error{mapping.Line, errors.New("<< takes a mapping or a list of them")}
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, err := c.visit(pair[0], depth)
		repeated := err == nil && f.values[key.Value] != nil
		switch {
		case err != nil:
			return err
		case key.Kind != yaml.ScalarNode:
			return Error{key.Line, errors.New("a field's name must be text; is this a template that has not been rendered?")}
		case key.ShortTag() == "!!merge":
			if err := c.merge(f, pair[1], depth+1); err != nil {
				return err
			}
			continue
		case repeated && depth == 0 && key.Value == "kind":
			return Error{key.Line, errors.New("kind is repeated; put --- between two objects")}
		case !repeated:
			f.names = append(f.names, key.Value)
		}
		f.values[key.Value] = pair[1]
	}
	return nil
}

func (c *converter) merge(f *fields, value *yaml.Node, depth int) error {
	sources := []*yaml.Node{value}
	if list := Resolve(value); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	for _, source := range slices.Backward(sources) {
		source, err := c.visit(source, depth)
		if err == nil {
			err = c.collect(f, source, depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// oldBooleans are those of YAML 1.1, which kubectl reads.
var oldBooleans = func() map[string]bool {
	words := map[string]bool{}
	for word, value := range map[string]bool{"y": true, "yes": true, "on": true, "n": false, "no": false, "off": false} {
		words[word], words[strings.ToUpper(word)], words[strings.ToUpper(word[:1])+word[1:]] = value, value, value
	}
	return words
}()

func (c *converter) scalar(node *yaml.Node) error {
	if value, isBoolean := oldBooleans[node.Value]; isBoolean && node.Style == 0 {
		c.out = strconv.AppendBool(c.out, value)
		return nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		c.quote(node.Value)
		return nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return Error{node.Line, err}
	}
	switch value := value.(type) {
	case nil:
		c.out = append(c.out, "null"...)
	case string:
		c.quote(value)
	case float64:
		c.out = strconv.AppendFloat(c.out, value, 'f', -1, 64)
	default:
		c.out = fmt.Append(c.out, value)
	}
	return nil
}
