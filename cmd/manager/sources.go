package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/allowlistsync/allowlistsync/controllers"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/gcs"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/s3"
)

var (
	subscriptionName = regexp.MustCompile(`^projects/[^/\s]+/subscriptions/[^/\s]+$`)
	ownerEntry       = regexp.MustCompile(`^(?:(?:s3://)?([^=]+)=)?(\d{12})$`)
)

// sourceFlags say where files come from.
type sourceFlags struct {
	bucket, endpoint, subscription, trustedKeys string
	allowed, owners                             []string
	anonymous                                   bool

	// complete sets each of these if a source is in that store.
	gcs *gcs.Options
	s3  *s3.Options
}

// complete checks the flags, and passes on which buckets they allow.
func (f *sourceFlags) complete(sync *controllers.Options) (err error) {
	if f.bucket == "" && len(f.allowed) == 0 {
		// With no source allowed, starting would uninstall every allowlist.
		return errors.New("no source is allowed: set --bucket or --allowed-sources")
	}
	if f.bucket != "" {
		if sync.Bucket, err = store.ParseBucket(f.bucket); err != nil {
			return fmt.Errorf("--bucket: %w", err)
		}
	}
	if len(f.allowed) == 0 {
		f.allowed, sync.AllowedByDefault = []string{string(sync.Bucket) + "/*"}, true
	}
	if sync.Allowed, err = allowlist.ParseSources(f.allowed); err != nil {
		return fmt.Errorf("--allowed-sources: %w", err)
	}
	if err := sync.Allowed.CheckName(sync.Bucket); err != nil {
		return fmt.Errorf("--bucket: %w; a bare name is in Cloud Storage", err)
	}
	buckets := sync.Allowed.Buckets()
	for _, bucket := range buckets {
		if bucket.Kind() == store.S3 {
			f.s3 = &s3.Options{Anonymous: f.anonymous, Owners: map[string]string{}, Observe: bucketRequests}
		} else {
			f.gcs = &gcs.Options{Anonymous: f.anonymous, Observe: bucketRequests}
		}
	}
	return errors.Join(f.checkSubscription(), f.assignEndpoint(), f.assignOwners(buckets))
}

func (f *sourceFlags) checkSubscription() error {
	switch {
	case f.subscription == "":
	case !subscriptionName.MatchString(f.subscription):
		return fmt.Errorf("--subscription: write projects/PROJECT/subscriptions/NAME, not %q", f.subscription)
	case f.gcs == nil:
		return errors.New("--subscription is for Cloud Storage, and no allowed source is there")
	}
	return nil
}

// assignEndpoint gives it to one store only, so that neither's credentials go to the other.
func (f *sourceFlags) assignEndpoint() error {
	if f.endpoint == "" {
		return nil
	}
	u, err := url.Parse(f.endpoint)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https"}, u.Scheme) {
		return fmt.Errorf("--storage-endpoint: write a URL such as https://storage.example.com, not %q", f.endpoint)
	}
	isGoogles := strings.HasSuffix(u.Hostname(), ".googleapis.com")
	switch {
	case f.s3 == nil, f.gcs != nil && isGoogles:
		f.gcs.Endpoint = f.endpoint
	default:
		f.s3.Endpoint = f.endpoint
	}
	return nil
}

// assignOwners refuses an entry that would guard nothing, since that is a typo.
func (f *sourceFlags) assignOwners(buckets []store.Bucket) error {
	for _, entry := range f.owners {
		parts := ownerEntry.FindStringSubmatch(strings.TrimSpace(entry))
		if parts == nil {
			return fmt.Errorf("--expected-bucket-owner: write an account's 12 digits, or BUCKET=ACCOUNT, not %q", entry)
		}
		name, account := parts[1], parts[2]
		switch {
		case f.s3 == nil:
			return errors.New("--expected-bucket-owner is for S3, and no allowed source is there; Cloud Storage has spec.projectNumber")
		case name != "" && !slices.Contains(buckets, store.S3.Bucket(name)):
			return fmt.Errorf("--expected-bucket-owner: s3://%s is not an allowed source", name)
		case f.s3.Owners[name] != "":
			return fmt.Errorf("--expected-bucket-owner: %q repeats another entry; write BUCKET=ACCOUNT once for each bucket", entry)
		}
		f.s3.Owners[name] = account
	}
	return nil
}

// stores makes a client only for a store that is used.
func (f *sourceFlags) stores(ctx context.Context) (_ scan.Stores, err error) {
	stores := scan.Stores{}
	if f.gcs != nil {
		if stores[store.GCS], err = gcs.NewClient(ctx, *f.gcs); err != nil {
			return nil, err
		}
	}
	if f.s3 != nil {
		if stores[store.S3], err = s3.NewClient(ctx, *f.s3); err != nil {
			return nil, err
		}
	}
	return stores, nil
}
