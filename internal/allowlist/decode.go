package allowlist

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v4"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/document"
)

// ErrTooLarge is the error for a file past MaxFileBytes.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d KiB", MaxFileBytes>>10)

// errEmpty is the error for what a failed export or upload leaves behind.
var errEmpty = errors.New("the file is empty; to withdraw its allowlists, delete it or leave a comment in it")

// Decode returns the allowlists in a YAML or JSON file, or the first fault in
// it. They carry only a name, labels and annotations as metadata. A file with
// only comments, document markers or an empty List is valid and has none.
func Decode(data []byte) ([]*v1.WorkloadAllowlist, error) {
	file, err := Parse(data)
	return file.Allowlists, err
}

// File is what tools need to know of a file's text.
type File struct {
	Allowlists []*v1.WorkloadAllowlist
	// Nodes has the node of each allowlist, and Documents that of each document.
	Nodes, Documents []*yaml.Node
	// Warnings are on what only the text shows. Each is a document.Error.
	Warnings []error
}

// Parse is Decode for tools.
func Parse(data []byte) (File, error) {
	if len(data) > MaxFileBytes {
		return File{}, ErrTooLarge
	}
	text, err := document.Text(data)
	if err != nil {
		return File{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return File{}, errEmpty
	}
	d := decoder{binder: binder{budget: maxExpandedBytes}, names: map[string]bool{}}
	spellsNull := false
	for node, err := range document.Nodes(text) {
		d.Documents = append(d.Documents, node)
		if err == nil && document.IsNull(node) {
			spellsNull = spellsNull || node.Value != ""
			continue
		}
		if err == nil {
			err = d.object(node, true)
		}
		if err != nil {
			return File{}, fmt.Errorf("document %d: %w", len(d.Documents), err)
		}
	}
	// jq and yq print null when their query finds nothing.
	if spellsNull && len(d.Allowlists) == 0 {
		return File{}, errEmpty
	}
	d.Warnings = d.ignored
	return d.File, nil
}

// decoder collects the allowlists of one file.
type decoder struct {
	binder
	File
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
	isList := kind == "List" || kind == v1.WorkloadAllowlistKind+"List"
	switch {
	case kind == v1.WorkloadAllowlistKind:
		return d.allowlist(node)
	case topLevel && isList:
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
	// A List that stops short of its items was cut off, and must not pass for a withdrawal.
	if l.Items == nil && !d.has(node, "items") {
		return d.faultAt("items", node, "required field is missing; write items: [] for an empty List")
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
	dropClaims(a)
	if err := d.validate(a, node); err != nil {
		return err
	}
	if d.names[a.Name] {
		return d.fault(node, "metadata.name: the file defines %q twice", a.Name)
	}
	d.names[a.Name] = true
	d.Allowlists, d.Nodes = append(d.Allowlists, a), append(d.Nodes, node)
	return nil
}
