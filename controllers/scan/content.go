package scan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// maxErrorBytes bounds what is kept of an error, which may quote much of its file.
const maxErrorBytes = 1024

// Content is one revision of a file, decoded. It never changes.
type Content struct {
	// Err is why the file is invalid.
	Err error
	// Definitions is sorted by name. A valid file may have none.
	Definitions []*allowlist.Definition
	// SHA256 is empty if the file was not read whole.
	SHA256 string
	// weight is what the file counts towards allowlist.MaxInstalledBytes.
	weight int
}

// Decode returns the Content of a file's bytes, valid or not.
func Decode(data []byte) *Content {
	if len(data) > allowlist.MaxFileBytes {
		return tooLarge
	}
	content := &Content{SHA256: signed.Sum(data)}
	objects, err := allowlist.Decode(data)
	if err != nil {
		content.Err = errors.New(text.Clip(err.Error(), maxErrorBytes))
		return content
	}
	for _, object := range objects {
		definition := allowlist.Define(object)
		content.Definitions = append(content.Definitions, definition)
		content.weight += definition.Weight
	}
	slices.SortFunc(content.Definitions, func(a, b *allowlist.Definition) int { return cmp.Compare(a.Name, b.Name) })
	return content
}

// Defines reports whether the file has an allowlist of that name.
func (c *Content) Defines(name string) bool {
	_, found := slices.BinarySearchFunc(c.Definitions, name, func(d *allowlist.Definition, name string) int {
		return cmp.Compare(d.Name, name)
	})
	return found
}

func decodeBody(body store.Body) (content *Content) {
	// One file must not be able to keep the whole operator crashing.
	defer func() {
		if fault := recover(); fault != nil {
			content = &Content{Err: fmt.Errorf("the decoder failed on this file: %.200v", fault)}
		}
	}()
	data, err := body.Unpack(allowlist.MaxFileBytes)
	if err != nil {
		return &Content{Err: err}
	}
	return Decode(data)
}
