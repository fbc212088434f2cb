package ledger

import (
	"slices"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// fewSynchronizers is how many may as well scan for themselves.
const fewSynchronizers = 2

// Survey is one listing that stands in for the scans of many synchronizers. A
// removal needs each reader of a bucket to look again, and most have nothing new.
type Survey struct {
	Bucket store.Bucket
	// Prefixes lie within the allowed sources, and cover every path of Owners.
	Prefixes []string
	Owners   []string
	since    time.Time
}

// LookAgain has each reader of a bucket look at it after some time. It returns
// the Survey that the caller is to make, if one is worth it, and those that now want a scan.
func (l *Ledger) LookAgain(bucket store.Bucket, since time.Time) (survey *Survey, scanners []string) {
	survey = &Survey{Bucket: bucket, since: since}
	// prefixes has the longest one that will do, for each allowed source.
	prefixes := map[allowlist.Source]string{}
	for owner, a := range l.accounts {
		switch {
		case !a.Active() || a.Spec.Bucket != bucket || a.began.After(since):
		case !a.healthy():
			scanners = append(scanners, owner)
		default:
			survey.Owners = append(survey.Owners, owner)
			for _, source := range a.readable() {
				l.cover(prefixes, source)
			}
		}
	}
	for _, prefix := range prefixes {
		survey.Prefixes = append(survey.Prefixes, prefix)
	}
	if len(survey.Owners) <= max(fewSynchronizers, len(prefixes)) {
		survey, scanners = nil, append(scanners, survey.Owners...)
	}
	for _, owner := range scanners {
		l.requestScan(l.accounts[owner], since)
	}
	return survey, scanners
}

func (a *account) healthy() bool { return !a.Listed.IsZero() && a.FailingSince.IsZero() }

func (l *Ledger) cover(prefixes map[allowlist.Source]string, source allowlist.Source) {
	i := slices.IndexFunc(l.world.Allowed, func(allowed allowlist.Source) bool { return allowlist.Sources{allowed}.Allow(source) })
	allowed, prefix := l.world.Allowed[i], source.Path.Prefix()
	if earlier, has := prefixes[allowed]; has {
		prefix = commonDirectory(earlier, prefix)
	}
	prefixes[allowed] = prefix
}

// commonDirectory returns the longest prefix of both that is all of them or ends in a slash.
func commonDirectory(a, b string) string {
	if a == b {
		return a
	}
	end := 0
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] == '/' {
			end = i + 1
		}
	}
	return a[:end]
}

// Surveyed records a survey's objects. Those synchronizers scan that select one
// which is not known; the others count as having listed.
func (l *Ledger) Surveyed(survey *Survey, objects []store.Object, began time.Time) {
	haveNews := l.selectingUnknown(survey.Bucket, objects)
	for _, owner := range survey.Owners {
		switch a := l.accounts[owner]; {
		case a == nil:
		case haveNews.Has(owner) || !a.healthy():
			l.requestScan(a, survey.since)
		case a.Listed.Before(began):
			// A spec that came after the survey began is not healthy, or has a later listing.
			a.Listed, a.Tried = began, began
		}
	}
	l.review()
}

// SurveyFailed has the survey's synchronizers scan for themselves.
func (l *Ledger) SurveyFailed(survey *Survey) {
	for _, owner := range survey.Owners {
		if a := l.accounts[owner]; a != nil {
			l.requestScan(a, survey.since)
		}
	}
}
