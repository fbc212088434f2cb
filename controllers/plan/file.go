package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Content is one generation of a file, decoded. It never changes.
type Content struct {
	// err is why the file is invalid.
	err error
	// definitions is sorted by name.
	definitions []definition
}

// definition is an allowlist as its file gives it.
type definition struct {
	object *v1.WorkloadAllowlist
	digest string
}

// Decode returns the Content of a file's bytes, valid or not.
func Decode(data []byte) *Content {
	objects, err := allowlist.Decode(data)
	c := &Content{err: err}
	for _, object := range objects {
		c.definitions = append(c.definitions, definition{object, allowlist.Digest(object)})
	}
	slices.SortFunc(c.definitions, func(a, b definition) int { return cmp.Compare(a.object.Name, b.object.Name) })
	return c
}

// Invalid returns the Content of a file that is refused unread.
func Invalid(err error) *Content { return &Content{err: err} }

// Valid reports whether the file can be installed.
func (c *Content) Valid() bool { return c != nil && c.err == nil }

type fileKey struct{ bucket, name string }

// file is one object in a bucket.
type file struct {
	fileKey
	url string
	// holders are the views that want the file, sorted by owner.
	holders []*view
	slots   sets.Set[*slot]

	// generation is the latest one listed. content is the latest one read: the
	// same, unless readErr is set. It is nil for a file known only from the cluster.
	generation int64
	content    *Content
	readErr    error
	// gone is set once a complete listing lacks the file.
	gone bool
	// blockedOn is a name that the file needs and something else has.
	blockedOn *slot
}

// mayDefine is false only on evidence that f does not define the name.
func (f *file) mayDefine(name string) bool {
	if !f.content.Valid() {
		return true
	}
	_, found := slices.BinarySearchFunc(f.content.definitions, name, func(d definition, name string) int {
		return cmp.Compare(d.object.Name, name)
	})
	return found
}

func (s *State) file(key fileKey) *file {
	f := s.files[key]
	if f == nil {
		f = &file{fileKey: key, url: key.source().String(), slots: sets.New[*slot]()}
		s.files[key] = f
	}
	return f
}

func (k fileKey) source() allowlist.Source {
	return allowlist.Source{Bucket: k.bucket, Path: allowlist.Path(k.name)}
}

// offer gives f to every view that selects it.
func (s *State) offer(f *file) {
	for path := range allowlist.Selecting(f.name) {
		for v := range s.selectors[allowlist.Source{Bucket: f.bucket, Path: path}] {
			s.take(v, f)
		}
	}
}

func (s *State) take(v *view, f *file) {
	if v.files.Has(f) {
		return
	}
	v.files.Insert(f)
	at, _ := slices.BinarySearchFunc(f.holders, v, func(a, b *view) int { return cmp.Compare(a.owner, b.owner) })
	f.holders = slices.Insert(f.holders, at, v)
	s.unsettle(f)
}

func (s *State) letGo(v *view, f *file) {
	v.files.Delete(f)
	f.holders = slices.DeleteFunc(f.holders, func(holder *view) bool { return holder == v })
	s.dirtyOwners.Insert(v.owner)
	s.unsettle(f)
}

// unsettle queues f for assign, together with any file that waits for a name
// which f no longer insists on.
func (s *State) unsettle(f *file) {
	s.unsettled.Insert(f)
	for slot := range f.slots {
		s.wakeWaiters(slot)
	}
}

// assign gives f the names that it defines: all of them, or none that are new.
func (s *State) assign(f *file) {
	if f.blockedOn != nil {
		f.blockedOn.waiters.Delete(f)
		s.forgetIfUnused(f.blockedOn)
		f.blockedOn = nil
	}
	if len(f.holders) > 0 && f.readErr == nil && f.content.Valid() {
		s.claim(f)
	}
	for slot := range f.slots {
		s.refresh(slot)
	}
	for _, v := range f.holders {
		s.wake(v)
	}
	if len(f.holders) == 0 && len(f.slots) == 0 {
		delete(s.files, f.fileKey)
	}
}

func (s *State) claim(f *file) {
	for _, d := range f.content.definitions {
		if slot := s.slots[d.object.Name]; slot != nil && !slot.availableTo(f) {
			if slot.waiters == nil {
				slot.waiters = sets.New[*file]()
			}
			slot.waiters.Insert(f)
			f.blockedOn = slot
			return
		}
	}
	for _, d := range f.content.definitions {
		slot := s.slot(d.object.Name)
		if slot.file != f || slot.generation != f.generation || slot.want.digest != d.digest {
			slot.err, slot.accepted = nil, ""
		}
		s.attach(slot, f)
		slot.want, slot.generation, slot.dropped = d, f.generation, false
	}
	for slot := range f.slots {
		if !f.mayDefine(slot.name) {
			s.drop(slot)
		}
	}
}

// attach moves a slot to f, or to no file.
func (s *State) attach(slot *slot, f *file) {
	if slot.file == f {
		return
	}
	if slot.file != nil {
		slot.file.slots.Delete(slot)
		s.unsettled.Insert(slot.file)
	}
	slot.file, slot.removal, slot.dropped = f, nil, false
	if f == nil {
		slot.want, slot.err, slot.uid = definition{}, nil, ""
		return
	}
	f.slots.Insert(slot)
	if slot.live != nil {
		slot.uid = slot.live.UID
	}
}
