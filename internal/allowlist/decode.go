package allowlist

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// ErrTooLarge is the error for a file past MaxFileBytes.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d KiB", MaxFileBytes>>10)

// Decode returns the allowlists in a YAML or JSON file, or the first fault in
// it. They carry only a name, labels and annotations as metadata.
func Decode(data []byte) ([]*v1.WorkloadAllowlist, error) {
	if len(data) > MaxFileBytes {
		return nil, ErrTooLarge
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	d := decoder{binder: binder{budget: maxExpandedBytes}, names: map[string]bool{}}
	for document := 1; ; document++ {
		var root yaml.Node
		err := loader.Load(&root)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", document, syntaxError(err, data))
		}
		if len(root.Content) == 0 || isNull(root.Content[0]) {
			continue
		}
		if err := d.object(root.Content[0], true); err != nil {
			return nil, fmt.Errorf("document %d: %w", document, err)
		}
	}
	if len(d.allowlists) == 0 {
		return nil, errors.New("the file is empty: it holds no WorkloadAllowlist")
	}
	return d.allowlists, nil
}

func syntaxError(err error, data []byte) error {
	var load *yaml.LoadError
	if !errors.As(err, &load) {
		return fmt.Errorf("not valid YAML or JSON: %w", err)
	}
	if load.Mark.Line == 0 {
		return fmt.Errorf("not valid YAML or JSON in UTF-8 or UTF-16: %s", load.Message)
	}
	// The line shows what the parser's words do not: a tab, a Markdown fence, an odd space.
	near := ""
	if lines := bytes.SplitN(data, []byte("\n"), load.Mark.Line+1); len(lines) >= load.Mark.Line && utf8.Valid(data) {
		near = fmt.Sprintf(", at %.60q", bytes.TrimRight(lines[load.Mark.Line-1], "\r"))
	}
	return fmt.Errorf("line %d: not valid YAML or JSON: %s%s", load.Mark.Line, load.Message, near)
}

// decoder collects the allowlists of one file.
type decoder struct {
	binder
	allowlists  []*v1.WorkloadAllowlist
	names       map[string]bool
	patternSize int
}

// list is what kubectl prints for several objects.
type list struct {
	APIVersion string       `json:"apiVersion,omitempty"`
	Kind       string       `json:"kind"`
	Metadata   *yaml.Node   `json:"metadata,omitempty"`
	Items      []*yaml.Node `json:"items,omitempty"`
}

func (d *decoder) object(node *yaml.Node, topLevel bool) error {
	// The kind is judged first: a Deployment should fail for being one, not for its spec.
	kind, err := d.peek(node, "kind")
	if err != nil {
		return err
	}
	switch {
	case kind == v1.WorkloadAllowlistKind:
		return d.allowlist(node)
	case topLevel && (kind == "List" || kind == v1.WorkloadAllowlistKind+"List"):
		return d.list(node)
	case kind == "":
		return d.fault(node, "kind is missing; it must be %s", v1.WorkloadAllowlistKind)
	}
	return d.fault(node, "kind is %.64q; only %s can be installed", kind, v1.WorkloadAllowlistKind)
}

func (d *decoder) list(node *yaml.Node) error {
	var l list
	if err := d.bind(node, reflect.ValueOf(&l).Elem()); err != nil {
		return err
	}
	for i, item := range l.Items {
		if err := d.object(item, false); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (d *decoder) allowlist(node *yaml.Node) error {
	a := &v1.WorkloadAllowlist{}
	if err := d.bind(node, reflect.ValueOf(a).Elem()); err != nil {
		return err
	}
	dropForeignClaims(a)
	if err := d.validate(a); err != nil {
		return err
	}
	if d.names[a.Name] {
		return d.fault(node, "metadata.name: the file defines %q twice", a.Name)
	}
	d.names[a.Name] = true
	d.allowlists = append(d.allowlists, a)
	return nil
}
