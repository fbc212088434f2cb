package allowlist

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allowlistsync/allowlistsync/internal/document"
)

const (
	// maxExpandedBytes bounds a file once its aliases are expanded. No file
	// within MaxFileBytes reaches it without aliases.
	maxExpandedBytes = 2 * MaxFileBytes
	// maxMergeDepth ends a chain of "<<" keys that leads back to itself.
	maxMergeDepth = 32
)

// binder fills Go values from YAML nodes by their JSON tags. The usual route
// through JSON would lose line numbers and expand aliases without bound.
type binder struct {
	budget int
	path   []step
	// ignored tells of what was written to no effect, and left no trace in the result.
	ignored []error
}

// step is a field name or, if that is empty, a list index.
type step struct {
	name  string
	index int
}

type entry struct{ key, value *yaml.Node }

func (b *binder) fault(node *yaml.Node, format string, args ...any) error {
	var path strings.Builder
	for i, s := range b.path {
		switch {
		case s.name == "":
			fmt.Fprintf(&path, "[%d]", s.index)
		case i == 0:
			fmt.Fprintf(&path, "%.64s", s.name)
		default:
			fmt.Fprintf(&path, ".%.64s", s.name)
		}
	}
	if path.Len() > 0 {
		path.WriteString(": ")
	}
	return document.Error{Line: node.Line, Err: errors.New(path.String() + fmt.Sprintf(format, args...))}
}

func (b *binder) faultAt(name string, node *yaml.Node, format string, args ...any) error {
	b.path = append(b.path, step{name: name})
	return b.fault(node, format, args...)
}

// visit follows an alias and charges the node to the budget.
func (b *binder) visit(node *yaml.Node) (*yaml.Node, error) {
	target := document.Resolve(node)
	if b.budget -= len(target.Value) + 1; b.budget < 0 {
		return nil, b.fault(node, "aliases expand the file past the limit of %d KiB", maxExpandedBytes>>10)
	}
	return target, nil
}

func (b *binder) bindAt(s step, node *yaml.Node, out reflect.Value) error {
	b.path = append(b.path, s)
	if err := b.bind(node, out); err != nil {
		return err
	}
	b.path = b.path[:len(b.path)-1]
	return nil
}

func (b *binder) bind(node *yaml.Node, out reflect.Value) error {
	node, err := b.visit(node)
	if err != nil {
		return err
	}
	if out.Type() == reflect.TypeFor[*yaml.Node]() {
		out.Set(reflect.ValueOf(node))
		return nil
	}
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	switch out.Kind() {
	case reflect.Struct:
		return b.bindStruct(node, out)
	case reflect.Slice:
		return b.bindSlice(node, out)
	case reflect.Map:
		return b.bindMap(node, out)
	default:
		return b.bindScalar(node, out)
	}
}

func (b *binder) bindScalar(node *yaml.Node, out reflect.Value) error {
	// What kubectl takes for a boolean or a number is unquoted.
	plain := node.Kind == yaml.ScalarNode && node.Style == 0
	switch out.Kind() {
	case reflect.Bool:
		word := strings.ToLower(node.Value)
		yes, no := slices.Contains([]string{"true", "yes", "on", "y"}, word), slices.Contains([]string{"false", "no", "off", "n"}, word)
		if isBoolean := yes || no; !plain || !isBoolean {
			return b.fault(node, "must be true or false without quotes, not %s", describe(node))
		}
		out.SetBool(yes)
	case reflect.Int, reflect.Int32, reflect.Int64:
		n, err := strconv.ParseInt(node.Value, 0, out.Type().Bits())
		if !plain || err != nil {
			return b.fault(node, "must be a %d-bit whole number without quotes, not %s", out.Type().Bits(), describe(node))
		}
		out.SetInt(n)
	case reflect.String:
		if node.Kind != yaml.ScalarNode || document.IsNull(node) {
			return b.fault(node, "must be text, not %s", describe(node))
		}
		if node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str" {
			return b.fault(node, "the YAML tag %.64q is not supported; put the value in quotes", node.Tag)
		}
		out.SetString(node.Value)
	default:
		return b.fault(node, "a field of the type %s cannot be read", out.Type())
	}
	return nil
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case document.IsNull(node):
		return "an empty value"
	}
	return fmt.Sprintf("%.64q", node.Value)
}

func (b *binder) bindSlice(node *yaml.Node, out reflect.Value) error {
	if node.Kind != yaml.SequenceNode {
		return b.fault(node, "must be a list, not %s", describe(node))
	}
	// Growing as items pass keeps a long list of junk from being allocated up front.
	out.Grow(min(len(node.Content), 256))
	for i, item := range node.Content {
		out.Grow(1)
		out.SetLen(i + 1)
		if err := b.bindAt(step{index: i}, item, out.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (b *binder) bindMap(node *yaml.Node, out reflect.Value) error {
	entries, err := b.entries(node, 0)
	if err != nil {
		return err
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		var value string
		if !document.IsNull(document.Resolve(e.value)) {
			if err := b.bindAt(step{name: e.key.Value}, e.value, reflect.ValueOf(&value).Elem()); err != nil {
				return err
			}
		}
		values[e.key.Value] = value
	}
	out.Set(reflect.ValueOf(values))
	return nil
}

func (b *binder) bindStruct(node *yaml.Node, out reflect.Value) error {
	entries, err := b.entries(node, 0)
	if err != nil {
		return err
	}
	shape := shapeOf(out.Type())
	for _, e := range entries {
		f, known := shape.fields[e.key.Value]
		switch {
		case !known:
			return b.faultAt(e.key.Value, e.key, "unknown field%s", shape.hint(e.key.Value))
		case f.ignored:
			continue
		}
		if e.key.Value == "value" && isBlank(document.Resolve(e.value)) {
			b.ignored = append(b.ignored, b.fault(e.key, "an empty value is no demand, so any value matches"))
		}
		target := out.FieldByIndex(f.index)
		// An empty "readOnly:" would quietly mean false, so a boolean needs a value.
		if document.IsNull(document.Resolve(e.value)) && target.Kind() != reflect.Bool {
			continue
		}
		if err := b.bindAt(step{name: e.key.Value}, e.value, target); err != nil {
			return err
		}
	}
	for _, name := range shape.required {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == name })
		if i < 0 || isBlank(document.Resolve(entries[i].value)) {
			return b.faultAt(name, node, "required field is missing or empty")
		}
	}
	return nil
}

func isBlank(node *yaml.Node) bool {
	isEmptyText := node.Kind == yaml.ScalarNode && node.Value == ""
	return isEmptyText || document.IsNull(node)
}

// entries returns a mapping's own entries, then those merged in with "<<" that it does not override.
func (b *binder) entries(node *yaml.Node, depth int) ([]entry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, b.fault(node, "must be a mapping, not %s", describe(node))
	}
	if depth > maxMergeDepth {
		return nil, b.fault(node, "merge keys nest deeper than the limit of %d", maxMergeDepth)
	}
	entries := make([]entry, 0, len(node.Content)/2)
	seen := map[string]bool{}
	var merges []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := b.visit(pair[0])
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode || key.Value == "":
			return nil, b.fault(key, "a field's name must be text, not %s", describe(key))
		case seen[key.Value]:
			return nil, b.faultAt(key.Value, key, "repeated field")
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry{key, pair[1]})
		case document.Resolve(pair[1]).Kind == yaml.SequenceNode:
			merges = document.Resolve(pair[1]).Content
		default:
			merges = pair[1:]
		}
		seen[key.Value] = true
	}
	for _, merge := range merges {
		merge, err := b.visit(merge)
		if err != nil {
			return nil, err
		}
		merged, err := b.entries(merge, depth+1)
		if err != nil {
			return nil, err
		}
		for _, e := range merged {
			if !seen[e.key.Value] {
				seen[e.key.Value] = true
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

// peek returns the text of one field of a mapping.
func (b *binder) peek(node *yaml.Node, name string) (string, error) {
	entries, err := b.entries(document.Resolve(node), 0)
	for _, e := range entries {
		if e.key.Value == name {
			return document.Resolve(e.value).Value, nil
		}
	}
	return "", err
}

// has reports whether a mapping has a field, with or without a value.
func (b *binder) has(node *yaml.Node, name string) bool {
	entries, _ := b.entries(document.Resolve(node), 0)
	return slices.ContainsFunc(entries, func(e entry) bool { return e.key.Value == name })
}

// shape is a struct's fields by JSON name.
type shape struct {
	fields   map[string]field
	required []string
}

type field struct {
	index []int
	// ignored marks metadata that the API server sets or that is not kept.
	ignored bool
}

var shapes sync.Map

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	s := &shape{fields: map[string]field{}}
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" {
			for name, inner := range shapeOf(f.Type).fields {
				s.fields[name] = field{index: slices.Concat(f.Index, inner.index)}
			}
			continue
		}
		kept := t != reflect.TypeFor[metav1.ObjectMeta]() || name == "name" || name == "labels" || name == "annotations"
		s.fields[name] = field{index: f.Index, ignored: !kept}
		if options == "" {
			s.required = append(s.required, name)
		}
	}
	shapes.Store(t, s)
	return s
}

func (s *shape) hint(name string) string {
	known := slices.Sorted(maps.Keys(s.fields))
	if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); i >= 0 {
		return "; did you mean " + known[i] + "?"
	}
	return "; the fields here are " + strings.Join(known, ", ")
}
