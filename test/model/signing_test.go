package model

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const (
	indexName = "allowlists.sigstore"
	// forged stands for an index that is missing, or is not the publisher's for this bucket.
	forged = -1
)

var (
	errUnsigned = errors.New("something was installed that the publisher never signed for its path")
	signedFiles = fileNames[:len(fileNames)-1]
)

func TestAWriterWithoutTheKeyInstallsNothingAndBringsNothingBack(t *testing.T) {
	inBothStores(t, exploreSigning)
}

// release is the publisher's directory at one time, and its index. Each of its files defines a name of its own.
type release struct {
	files  map[string]upload
	bundle string
}

// signingRun has a publisher, and a writer who has every right on the bucket and no key.
type signingRun struct {
	*run
	publisher *harness.Signer
	releases  []release
	// inBucket is the number of the release whose index is in the bucket, or forged.
	inBucket int
	// byRevision finds the release that a status names. floor is the latest that one has named.
	byRevision map[string]int
	floor      int
}

func exploreSigning(t *testing.T, kind store.Kind, binary string, seed uint64, steps int) error {
	s := &signingRun{publisher: harness.NewSigner(), byRevision: map[string]int{}}
	keys := filepath.Join(t.TempDir(), "keys.pem")
	require.NoError(t, os.WriteFile(keys, []byte(s.publisher.PEM), 0o600))
	require.NoError(t, stack.Client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(harness.Namespace)))
	s.run = newRun(t, kind, binary, seed, "--trusted-keys="+keys)
	s.publish(map[string]upload{}, true)
	require.NoError(t, errors.Join(s.setSpec("s0", spec{paths: []string{"a/*"}}), s.setSpec("s1", spec{paths: []string{"a/*", "b/*"}})))
	return s.rounds(steps, s.round)
}

func (s *signingRun) round(start cluster, steps int) (cluster, error) {
	s.worlds, s.log = []world{s.world.clone()}, nil
	for range steps {
		if err := s.step(); err != nil {
			return nil, err
		}
		time.Sleep(pick(s.random, []time.Duration{0, 2, 10, 40, 80}) * time.Millisecond)
	}
	s.calm()
	end, settleErr := s.settle(s.mismatch)
	events, err := s.changes()
	if err != nil {
		return nil, err
	}
	return end, errors.Join(s.audit(start, events), settleErr)
}

func (s *signingRun) step() error {
	file, other, sync := pick(s.random, signedFiles), pick(s.random, signedFiles), pick(s.random, syncNames[1:])
	old, variant := s.random.IntN(len(s.releases)), s.random.IntN(4)
	switch roll := s.random.IntN(100); {
	case roll < 35:
		s.publish(s.nextRelease(file, other, variant), s.random.IntN(2) == 0)
	case roll < 43:
		s.put(s.newUpload(file, pick(s.random, names)))
	case roll < 49:
		if moved, exists := s.world.files[other]; exists {
			moved.file = file
			s.put(moved)
		}
	case roll < 55:
		s.putFiles(s.releases[old].files)
	case roll < 65:
		s.putFiles(s.releases[old].files)
		s.putIndex(old)
	case roll < 69:
		s.remove(file)
	case roll < 75:
		s.forgeIndex(variant)
	case roll < 85:
		return s.setSpec(sync, spec{paths: []string{pick(s.random, pathChoice[:8])}, suspended: variant == 0})
	case roll < 90:
		s.bucketFaults()
	case roll < 93:
		s.apiFaults()
	default:
		return s.restart()
	}
	return nil
}

func (s *signingRun) newUpload(file, name string) upload {
	u := upload{file: file, names: []string{name}, image: fmt.Sprintf("image-%d", len(s.uploads))}
	s.uploads[u.image] = u
	return u
}

// nextRelease removes, moves, changes or adds one file.
func (s *signingRun) nextRelease(file, other string, variant int) map[string]upload {
	files := maps.Clone(s.releases[len(s.releases)-1].files)
	before, exists := files[file]
	switch {
	case exists && variant == 0:
		delete(files, file)
	case exists && variant == 1:
		delete(files, file)
		files[other] = s.newUpload(other, before.names[0])
	case exists:
		files[file] = s.newUpload(file, before.names[0])
	default:
		files[file] = s.newUpload(file, fmt.Sprintf("name-%d", len(s.uploads)))
	}
	return files
}

func (s *signingRun) publish(files map[string]upload, indexFirst bool) {
	s.releases = append(s.releases, release{files, s.publisher.Index(s.bucket.Bucket(), time.Now(), texts(files))})
	if indexFirst {
		s.putIndex(len(s.releases) - 1)
	}
	s.putFiles(files)
	if !indexFirst {
		s.putIndex(len(s.releases) - 1)
	}
}

func texts(files map[string]upload) map[string]string {
	texts := map[string]string{}
	for file, u := range files {
		texts[file] = u.text()
	}
	return texts
}

func (s *signingRun) put(u upload) {
	s.bucket.Put(u.file, u.text())
	s.world.files[u.file] = u
	s.note("upload %+v", u)
}

// putFiles does what rsync would.
func (s *signingRun) putFiles(files map[string]upload) {
	for _, file := range signedFiles {
		if u, wanted := files[file]; wanted && s.world.files[file].image != u.image {
			s.put(u)
		}
	}
	for _, file := range signedFiles {
		if _, wanted := files[file]; !wanted && s.world.files[file].image != "" {
			s.remove(file)
		}
	}
}

func (s *signingRun) putIndex(n int) {
	s.inBucket, s.byRevision[s.bucket.Put(indexName, s.releases[n].bundle)] = n, n
	s.note("upload index %d of %d", n, len(s.releases)-1)
}

// forgeIndex tries to vouch for whatever is in the bucket.
func (s *signingRun) forgeIndex(how int) {
	s.inBucket = forged
	switch files := texts(s.world.files); how {
	case 0:
		s.bucket.Delete(indexName)
	case 1:
		s.bucket.Put(indexName, harness.NewSigner().Index(s.bucket.Bucket(), time.Now(), files))
	case 2:
		s.bucket.Put(indexName, s.publisher.Index("gs://staging", time.Now(), files))
	default:
		s.bucket.Put(indexName, "{}")
	}
	s.note("forge the index in way %d", how)
}

func (r release) lists(a installed) bool { return r.files[a.file].image == a.image }

func listedBy(releases []release, a installed) bool {
	return slices.ContainsFunc(releases, func(r release) bool { return r.lists(a) })
}

func (s *signingRun) audit(start cluster, changes []change) error {
	// A write may have been decided just before a later index came, so the floor rises only between rounds.
	current, floor := s.releases[s.floor:], s.floor
	for _, c := range changes {
		switch object := c.Object.(type) {
		case *v1.AllowlistSynchronizer:
			if object.Status.Index == nil || c.Type == watch.Deleted {
				continue
			}
			n, genuine := s.byRevision[object.Status.Index.Revision]
			if !genuine || n < floor {
				return fmt.Errorf("%w: %s names the index %d, after %d", errReturned, object.Name, n, floor)
			}
			s.floor = max(s.floor, n)
		case *v1.WorkloadAllowlist:
			if object.Name == marker {
				continue
			}
			switch a, deleted := summarise(object), c.Type == watch.Deleted; {
			case deleted && s.stayed(start[object.Name], current):
				return fmt.Errorf("%w: %s", errWantedDeleted, object.Name)
			case deleted:
			case !listedBy(s.releases, a):
				return fmt.Errorf("%w: %+v", errUnsigned, a)
			case !listedBy(current, a) && start[object.Name].image != a.image:
				return fmt.Errorf("%w: %+v, after the index %d", errReturned, a, floor)
			}
		}
	}
	return nil
}

// stayed reports whether there never was evidence against an allowlist that the round began with.
func (s *signingRun) stayed(a installed, current []release) bool {
	if slices.ContainsFunc(current, func(r release) bool { return !r.lists(a) }) {
		return false
	}
	return slices.ContainsFunc(a.owners, func(sync string) bool {
		return !slices.ContainsFunc(s.worlds, func(w world) bool { return !w.specs[sync].matches(a.file) || w.files[a.file].image == "" })
	})
}

// mismatch can tell exactly only while the bucket has the latest index, or one that must be refused.
// Whether the manager has seen past any other depends on timing.
func (s *signingRun) mismatch(c cluster, synchronizers []v1.AllowlistSynchronizer) error {
	if s.inBucket < s.floor {
		if at := slices.IndexFunc(synchronizers, func(sync v1.AllowlistSynchronizer) bool { return harness.Ready(&sync) }); at >= 0 {
			return fmt.Errorf("%s is Ready with no valid index", synchronizers[at].Name)
		}
	}
	if s.inBucket != len(s.releases)-1 {
		return nil
	}
	latest := s.releases[s.inBucket]
	for name, a := range c {
		if !latest.lists(a) {
			return fmt.Errorf("%w: %s from %s", errNotRevoked, name, a.file)
		}
	}
	genuine := func(file string) bool { return s.world.files[file].image == latest.files[file].image }
	for file, u := range latest.files {
		if genuine(file) && len(s.world.readers(file)) > 0 && c[u.names[0]].image != u.image {
			return fmt.Errorf("%s is not installed, in %v", file, c)
		}
	}
	for _, sync := range synchronizers {
		want := s.world.ready(sync.Name, c)
		for _, file := range signedFiles {
			if s.world.specs[sync.Name].matches(file) && !genuine(file) {
				want = false
			}
		}
		if harness.Ready(&sync) != want && !sync.Suspended() {
			return fmt.Errorf("%s should have Ready=%t, in %v: %+v", sync.Name, want, c, sync.Status)
		}
	}
	return nil
}
