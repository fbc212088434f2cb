package gate

import (
	"encoding/json"
	"maps"
	"reflect"
)

// saysTheSame compares part of a spec with Argo CD's copy of it, which leaves out empty values that the spec may spell out.
func saysTheSame[T any](a, b T) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	// Helm's values have no type, so this goes by the JSON.
	essence := func(value T) (tree any) {
		data, _ := json.Marshal(value)
		_ = json.Unmarshal(data, &tree)
		return withoutEmpty(tree, false)
	}
	return reflect.DeepEqual(essence(a), essence(b))
}

// withoutEmpty returns nil for a JSON value that holds nothing but empty ones. Among Helm's values, false and [] are not empty: they override a default.
func withoutEmpty(tree any, helmValues bool) any {
	empty := false
	switch node := tree.(type) {
	case map[string]any:
		for key, value := range node {
			node[key] = withoutEmpty(value, helmValues || key == "valuesObject")
		}
		maps.DeleteFunc(node, func(_ string, value any) bool { return value == nil })
		if len(node) == 0 {
			return nil
		}
	case []any:
		for i := range node {
			node[i] = withoutEmpty(node[i], helmValues)
		}
		empty = len(node) == 0
	case string:
		empty = node == ""
	case bool:
		empty = !node
	}
	if empty && !helmValues {
		return nil
	}
	return tree
}
