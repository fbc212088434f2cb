package allowlist

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Names is a list of object names. One that ends in * stands for every name that starts so.
type Names []string

var nameOrPrefix = regexp.MustCompile(`^(\*|[a-z0-9][a-z0-9.-]*\*?)$`)

// ParseNames reads a comma-separated list. It returns the items that are well
// formed, and an error if any other is not.
func ParseNames(list string) (names Names, err error) {
	for _, item := range items(list) {
		if nameOrPrefix.MatchString(item) {
			names = append(names, item)
		} else if err == nil {
			err = fmt.Errorf("%.64q is no name; write names in lower case with commas between them, and a * only at the end of one", item)
		}
	}
	return names, err
}

// items splits a comma-separated list, which may be spread over several lines.
func items(list string) (found []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

// Match reports whether the list covers a name or, given an item that ends in *, every name that it stands for.
func (n Names) Match(name string) bool {
	return slices.ContainsFunc(n, func(item string) bool {
		if prefix, open := strings.CutSuffix(item, "*"); open {
			return strings.HasPrefix(name, prefix)
		}
		return name == item
	})
}

func (n Names) String() string { return strings.Join(n, ",") }
