package model

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func summarise(a *v1.WorkloadAllowlist) installed {
	image := harness.Image(a)
	if len(a.Exemptions) != 1 || a.MatchingCriteria.Containers[0].SecurityContext == nil {
		image += ", altered"
	}
	_, file, _ := strings.Cut(a.Annotations[v1.SourceAnnotation], "://"+harness.DefaultBucket+"/")
	return installed{file, image, a.Owners()}
}

// version is one name with one upload's content.
type version struct{ name, image string }

// audit is the check of every change in one round.
type audit struct {
	*run
	start cluster
	// latest is the image that the operator last wrote under each name, and seen every version in the cluster so far.
	latest map[string]string
	seen   map[version]bool
}

func (r *run) audit(start cluster, changes []change) error {
	a := audit{run: r, start: start, latest: map[string]string{}, seen: map[version]bool{}}
	for name, in := range start {
		a.latest[name], a.seen[version{name, in.image}] = in.image, true
	}
	for _, c := range changes {
		var err error
		switch object := c.Object.(type) {
		case *v1.AllowlistSynchronizer:
			err = a.status(object)
		case *v1.WorkloadAllowlist:
			if c.Type == watch.Deleted {
				err = a.deletion(object, c)
			} else {
				err = a.write(object)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *audit) status(sync *v1.AllowlistSynchronizer) error {
	if !harness.Ready(sync) {
		return nil
	}
	for _, entry := range sync.Status.ManagedAllowlistStatus {
		u := a.revisions[entry.Revision]
		missing := slices.ContainsFunc(u.names, func(name string) bool { return !a.seen[version{name, u.image}] })
		// A suspended synchronizer's status may be that of an earlier round.
		if u.file != entry.FilePath || u.broken || (missing && !sync.Suspended()) {
			return fmt.Errorf("%w: %s reports %+v", errUntrueReady, sync.Name, entry)
		}
	}
	return nil
}

func (a *audit) write(object *v1.WorkloadAllowlist) error {
	if object.Name == marker || a.tampered[object.ResourceVersion] {
		return nil
	}
	got := summarise(object)
	from, v := a.uploads[got.image], version{object.Name, got.image}
	lately := slices.Concat(a.unwritten, a.worlds)
	cameBack := a.seen[v] && a.latest[v.name] != v.image
	switch {
	case !allowed(from.file) || from.file != got.file || !slices.Contains(from.names, v.name):
		return fmt.Errorf("%w: %s with %q from %s", errBadInstall, v.name, v.image, got.file)
	case !a.seen[v] && !slices.ContainsFunc(lately, func(w world) bool { return w.files[got.file].image == v.image }):
		return fmt.Errorf("%w: %s with %q, which left the bucket before this round", errReturned, v.name, v.image)
	case !a.seen[v] && !slices.ContainsFunc(lately, func(w world) bool { return len(w.readers(got.file)) > 0 }):
		return fmt.Errorf("%w: %s with %q from %s", errNotAskedFor, v.name, v.image, got.file)
	case cameBack && a.specsStoodStill():
		return fmt.Errorf("%w: %s with %q", errReturned, v.name, v.image)
	}
	a.latest[v.name], a.seen[v] = v.image, true
	return nil
}

func (a *audit) deletion(object *v1.WorkloadAllowlist, c change) error {
	if a.tampered[string(object.UID)] {
		return nil
	}
	name := object.Name
	delete(a.latest, name)
	// A successor is waited for only until the deadline.
	inTime := c.at.Before(a.began.Add(removalDeadline))
	if a.stayed(name) || (inTime && a.onlyMoved(name)) {
		return fmt.Errorf("%w: %s", errWantedDeleted, name)
	}
	return nil
}

func (a *audit) inSome(holds func(world) bool) bool { return slices.ContainsFunc(a.worlds, holds) }

func (a *audit) inEvery(holds func(world) bool) bool {
	return !a.inSome(func(w world) bool { return !holds(w) })
}

func (a *audit) specsStoodStill() bool {
	return !a.recreated && a.inEvery(func(w world) bool { return reflect.DeepEqual(w.specs, a.worlds[0].specs) })
}

// stayed reports whether there never was evidence against a name that the round began with.
func (a *audit) stayed(name string) bool {
	in := a.start[name]
	return slices.ContainsFunc(in.owners, func(sync string) bool {
		return a.inEvery(func(w world) bool { return w.specs[sync].matches(in.file) && w.stillDefines(in.file, name) })
	})
}

// onlyMoved reports whether a name was wanted all through the round, by one
// synchronizer or another, and moved in a way that the operator can follow:
// either by the specs, or once within the bucket.
func (a *audit) onlyMoved(name string) bool {
	filesStoodStill := a.inEvery(func(w world) bool { return reflect.DeepEqual(w.files, a.worlds[0].files) })
	if _, was := a.start[name]; !was || !a.inEvery(func(w world) bool { return w.wants(name) }) {
		return false
	}
	return filesStoodStill || (a.specsStoodStill() && a.departures(name) == 1)
}

// departures counts how often a file stopped defining a name.
func (a *audit) departures(name string) (n int) {
	for i, w := range a.worlds[1:] {
		for file, u := range a.worlds[i].files {
			if slices.Contains(u.names, name) && w.files[file].image != u.image {
				n++
			}
		}
	}
	return n
}

// wants reports whether a synchronizer that is in good health selects a file which can take the name.
func (w world) wants(name string) bool {
	for file, u := range w.files {
		healthy := func(sync string) bool { return !slices.Contains(w.specs[sync].paths, deniedPrefix+"*") }
		if len(u.names) > 0 && u.names[0] == name && slices.ContainsFunc(w.readers(file), healthy) {
			return true
		}
	}
	return false
}
