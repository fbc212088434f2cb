// Package document reads and writes YAML and JSON files, of allowlists and of workloads alike.
package document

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
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a fault that has a place in a file.
type Error struct {
	Line int
	Err  error
}

func (e Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e Error) Unwrap() error { return e.Err }

// Text returns a file's text in UTF-8, going by its byte order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Nodes yields the top node of each document in a text. JSON is read as
// JSON: a YAML parser refuses some of its escapes and folds some of its
// characters. Anything else is read as YAML.
func Nodes(text []byte) iter.Seq2[*yaml.Node, error] {
	if IsJSON(text) {
		return jsonDocuments(text)
	}
	return yamlDocuments(text)
}

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// IsNull is also true for an empty document.
func IsNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// IsJSON reports whether text is one or more JSON objects, as jq prints them.
func IsJSON(text []byte) bool { return jsonValues(text) != nil }

// jsonValues returns nil unless text is such objects.
func jsonValues(text []byte) (values [][]byte) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || !utf8.Valid(text) {
		return nil
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return nil
		}
		values = append(values, value)
	}
}

func jsonDocuments(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		r := newJSONReader(text)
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

func newJSONReader(text []byte) *jsonReader {
	r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.decoder.UseNumber()
	return r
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
			if err = loader.Load(&document); err == nil && len(document.Content) > 0 && !yield(top(&document), nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, syntaxError(err, text))
		}
	}
}

// top gives the node the comments that stand apart from it, at the start and end of its document.
func top(document *yaml.Node) *yaml.Node {
	node := document.Content[0]
	if document.HeadComment != "" {
		node.HeadComment = document.HeadComment + "\n\n" + node.HeadComment
	}
	if document.FootComment != "" {
		node.FootComment += "\n" + document.FootComment
	}
	return node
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
	return Error{load.Mark.Line, fmt.Errorf("not valid YAML or JSON: %s%s", load.Message, near)}
}
