package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

var storeCases = []benchCase{
	{"signed", (*bench).signed},
	{"signed-idle", (*bench).signedIdle},
	inS3(coldCase("cold-1", "Cold, 1 file", load{sources: 1, files: 1, size: typical})),
	inS3(coldCase("cold-100", "Cold, 100 files", load{sources: 1, files: 100, size: typical})),
	inS3(coldCase("cold-1000", "Cold, 1,000 files", thousand)),
	inS3(benchCase{"steady", (*bench).steady}),
}

func inS3(c benchCase) benchCase {
	return benchCase{"s3-" + c.name, func(b *bench) { b.withStorage(store.S3, c.run) }}
}

// prefix marks the rows of a case that runs in both stores.
func (b *bench) prefix() string {
	if b.storage.Kind == store.S3 {
		return "S3: "
	}
	return ""
}

// publisher signs whatever the bench has uploaded, just before each sync.
type publisher struct {
	*operator
	signer *harness.Signer
}

func (b *bench) startSigned(flags ...string) publisher {
	signer, keys := harness.NewSigner(), filepath.Join(b.Dir, "keys.pem")
	check(os.WriteFile(keys, []byte(signer.PEM), 0o600))
	return publisher{b.startOperator(nil, append(flags, "--trusted-keys="+keys)...), signer}
}

func (p publisher) publish() {
	p.storage.Put(signed.ObjectName, p.signer.Index(p.storage.Bucket(), time.Now(), p.uploaded))
}

// coldAndChanges times 1,000 new files, and then changes to one. publish runs after each upload, and is not timed.
func (b *bench) coldAndChanges(o *operator, publish func()) (cold sample, changes []sample) {
	defer o.stop()
	warm := b.upload(load{sources: 1, files: 1, size: typical})
	defer b.remove(warm)
	publish()
	o.install(warm)
	sources := b.upload(thousand)
	defer b.remove(sources)
	publish()
	cold = b.measure(func() { o.install(sources) })
	return cold, repeat(9, func() sample {
		b.put(sources[0], rand.IntN(thousand.files), b.uniqueName())
		publish()
		return b.measure(func() { o.sync(sources[0], true) })
	})
}

func (b *bench) signed() {
	var cold, changes, plainCold, plainChanges []sample
	for range b.runs + 2 {
		p := b.startSigned()
		c, more := b.coldAndChanges(p.operator, p.publish)
		cold, changes = append(cold, c), append(changes, more...)
		c, more = b.coldAndChanges(b.startOperator(nil), func() {})
		plainCold, plainChanges = append(plainCold, c), append(plainChanges, more...)
	}
	row("Signed, cold, 1,000 files", summary(cold).time, summary(cold).requests, duration{"unsigned", summary(plainCold).time})
	row("Signed, 1 of 1,000 files changes", summary(changes).time, summary(changes).requests, duration{"unsigned", summary(plainChanges).time})
}

func (b *bench) signedIdle() {
	const polls = 10
	p := b.startSigned("--poll-interval=1s")
	defer p.stop()
	sources := b.upload(load{sources: 20, files: 5, size: typical})
	p.publish()
	p.install(sources)
	fmt.Printf("| Signed, 20 synchronizers, %d idle poll intervals | | | | %s |\n", polls, b.counted(func() { time.Sleep(polls * time.Second) }))
}
