package scan

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// ErrNoRoom is the error of a valid file that would take the manager past its bound on memory.
var ErrNoRoom = fmt.Errorf("the allowlists of all synchronizers together would pass the limit of %d MiB; remove some, or make them smaller",
	allowlist.MaxInstalledBytes>>20)

// cache lets all scans share one download of each revision, and keeps the
// weight of all files within limit.
//
// A file weighs as much as its latest content or its installed allowlists,
// whichever is more. So an installed file never loses its place to a new one.
// It may also grow a little past the limit: narrowing a grant can take more text.
type cache struct {
	limit int

	mu      sync.Mutex
	entries map[allowlist.Source]*entry
	// weight is the sum over entries.
	weight int
	// refusedSize, unless it is 0, is the least size of a new file that has found
	// no room since room was last freed. No larger one is worth a download.
	refusedSize int
}

// entry lasts while a scan uses it or the file is retained.
type entry struct {
	revision string
	// content is nil if that revision has not been read, or found no room.
	content *Content
	// needs is the weight for which that revision found no room.
	needs int
	// installed is the weight of the file's allowlists in the cluster.
	installed int
	// download is the latest one begun, while it lasts.
	download *download

	scans    int
	retained bool
}

// download is one under way. Its result may be read once done is closed.
type download struct {
	revision string
	size     int
	done     chan struct{}
	result   File
}

func (e *entry) weight() int {
	if e.content == nil {
		return e.installed
	}
	return max(e.installed, e.content.weight)
}

// change runs f on a file's entry, then brings the total up to date.
func (c *cache) change(file allowlist.Source, f func(*entry)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[file]
	if e == nil {
		e = &entry{}
		c.entries[file] = e
	}
	before := e.weight()
	f(e)
	after := e.weight()
	if e.scans == 0 && !e.retained {
		after = 0
		delete(c.entries, file)
	}
	if c.weight += after - before; after < before {
		c.refusedSize = 0
	}
}

func (c *cache) fits(e *entry, weight int) bool {
	growth, limit := weight-e.weight(), c.limit
	if e.installed > 0 {
		limit += limit / 8
	}
	return growth <= 0 || c.weight+growth <= limit
}

var noRoom = &Content{Err: ErrNoRoom}

// known returns a revision's content, if it takes no download to tell.
func (c *cache) known(e *entry, revision string, size int) *Content {
	if e.revision == revision && e.content != nil {
		return e.content
	}
	if refusedBefore := e.revision == revision && !c.fits(e, e.needs); refusedBefore {
		return noRoom
	}
	// A file that has a place is always read: it may be withdrawing an allowlist.
	if e.weight() > 0 {
		return nil
	}
	asLargeAsOneRefused := c.refusedSize > 0 && size >= c.refusedSize
	if asLargeAsOneRefused || !c.fits(e, size) {
		return noRoom
	}
	return nil
}

// use keeps a file's entry until release is called, and returns the revision's content if it is known.
func (c *cache) use(file allowlist.Source, revision string, size int) (content *Content) {
	c.change(file, func(e *entry) {
		e.scans++
		content = c.known(e, revision, size)
	})
	return content
}

func (c *cache) release(file allowlist.Source) { c.change(file, func(e *entry) { e.scans-- }) }

// begin returns the download of a revision. If mine is set, the caller must carry it out and call finish.
func (c *cache) begin(file allowlist.Source, revision string, size int) (d *download, mine bool) {
	c.change(file, func(e *entry) {
		if e.download != nil && e.download.revision == revision {
			d = e.download
			return
		}
		d = &download{revision: revision, size: size, done: make(chan struct{})}
		if content := c.known(e, revision, size); content != nil {
			d.result = File{Revision: revision, Content: content}
			close(d.done)
			return
		}
		e.download, mine = d, true
	})
	return d, mine
}

// finish keeps a download's content, if there is room. A failure is not kept.
func (c *cache) finish(file allowlist.Source, d *download, content *Content, err error) {
	c.change(file, func(e *entry) {
		if e.download == d {
			e.download = nil
		}
		switch {
		case err != nil:
		case c.fits(e, content.weight):
			e.revision, e.content, e.needs = d.revision, content, 0
		default:
			if e.weight() == 0 {
				// A file that is heavy for its size, as a compressed one is, tells little of others.
				size := max(d.size, content.weight/2)
				c.refusedSize = min(cmp.Or(c.refusedSize, size), size)
			}
			e.revision, e.content, e.needs = d.revision, nil, content.weight
			content = noRoom
		}
	})
	d.result = File{Revision: d.revision, Content: content, Err: err}
	close(d.done)
}
