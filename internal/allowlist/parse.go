package allowlist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// documents yields the top node of each document in a file. JSON is read as
// JSON: a YAML parser refuses some of its escapes and folds some of its
// characters. Anything else is read as YAML.
func documents(text []byte) iter.Seq2[*yaml.Node, error] {
	if isJSON(text) {
		return jsonDocuments(text)
	}
	return yamlDocuments(text)
}

// isJSON reports whether text is one or more JSON objects, as jq prints them.
func isJSON(text []byte) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || !utf8.Valid(text) {
		return false
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func jsonDocuments(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
		r.decoder.UseNumber()
		for r.decoder.More() {
			if !yield(r.value()) {
				return
			}
		}
	}
}

// jsonReader turns JSON into the nodes that YAML gives, so that both are checked by the same code.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	// line is that of text[offset].
	offset int64
	line   int
}

func (r *jsonReader) value() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	r.line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		node.Content, err = r.members()
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Tag, node.Value = "!!float", token.String()
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	default:
		node.Tag, node.Value = "!!null", "null"
	}
	return node, err
}

// members reads a list's items, or an object's keys and values in turn, and the closing bracket.
func (r *jsonReader) members() (nodes []*yaml.Node, err error) {
	for r.decoder.More() {
		node, err := r.value()
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	_, err = r.decoder.Token()
	return nodes, err
}

func yamlDocuments(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		loader, err := yaml.NewLoader(bytes.NewReader(text))
		for err == nil {
			var document yaml.Node
			if err = loader.Load(&document); err == nil && len(document.Content) > 0 && !yield(document.Content[0], nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, syntaxError(err, text))
		}
	}
}

func syntaxError(err error, text []byte) error {
	var load *yaml.LoadError
	if !errors.As(err, &load) {
		return fmt.Errorf("not valid YAML or JSON: %w", err)
	}
	if load.Mark.Line == 0 {
		return fmt.Errorf("not valid YAML or JSON in UTF-8 or UTF-16: %s", load.Message)
	}
	// The line shows what the parser's words do not: a tab, a Markdown fence, an odd space.
	near := ""
	if lines := bytes.SplitN(text, []byte("\n"), load.Mark.Line+1); len(lines) >= load.Mark.Line && utf8.Valid(text) {
		near = fmt.Sprintf(", at %.60q", bytes.TrimRight(lines[load.Mark.Line-1], "\r"))
	}
	return fmt.Errorf("line %d: not valid YAML or JSON: %s%s", load.Mark.Line, load.Message, near)
}
