package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// notSigned is the rule of an error that lint --trusted-keys finds.
const notSigned policy.Rule = "not-signed"

func (a *app) indexCommand() *cobra.Command {
	var buckets []string
	cmd := &cobra.Command{
		Use:   "index DIR --bucket BUCKET",
		Short: "Print the statement to sign for a directory that is to be a bucket's root",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return a.index(args[0], buckets) },
	}
	cmd.Flags().StringSliceVar(&buckets, "bucket", nil, "A bucket that the index is for: NAME in Cloud Storage, or s3://NAME; may be repeated")
	return cmd
}

func (a *app) index(dir string, buckets []string) error {
	switch {
	case len(buckets) == 0:
		return errors.New("name the bucket with --bucket")
	case a.output == "yaml":
		return errors.New("a statement is always JSON")
	}
	index := &signed.Index{Issued: time.Now(), Files: map[string]string{}}
	for _, name := range buckets {
		bucket, err := store.ParseBucket(name)
		if err != nil {
			return fmt.Errorf("--bucket: %w", err)
		}
		index.Buckets = append(index.Buckets, bucket)
	}
	files, err := a.readBucketRoot(dir)
	if errors.Is(err, errNoFiles) {
		return fmt.Errorf("%w; to revoke everything, keep one file that has only a comment", err)
	}
	if err != nil {
		return err
	}
	for path, file := range files {
		index.Files[path] = signed.Sum(file.data)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		// Files that clash may be meant for different clusters.
		if file := files[path]; file.invalid != nil && !file.clash {
			return no{fmt.Errorf("%s: %w; signing it would revoke its installed version and put nothing in its place", file.name, file.invalid)}
		}
	}
	statement, err := index.Statement()
	if err != nil {
		return fmt.Errorf("cannot make the index: %w", err)
	}
	_, err = a.Out.Write(statement)
	return err
}

// readBucketRoot returns the files below dir, by their path in the bucket.
func (a *app) readBucketRoot(dir string) (map[string]allowlistFile, error) {
	if !isDirectory(dir) {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	files, err := a.readAllowlists([]string{dir})
	if err != nil {
		return nil, err
	}
	return byObjectName(dir, files)
}

func byObjectName(dir string, files []allowlistFile) (map[string]allowlistFile, error) {
	named := make(map[string]allowlistFile, len(files))
	for _, file := range files {
		path, err := filepath.Rel(dir, file.name)
		if err != nil {
			return nil, err
		}
		named[filepath.ToSlash(path)] = file
	}
	return named, nil
}

// verify holds the files below dir to the index there, as the operator would after their upload.
func (a *app) verify(dir string, files []allowlistFile, keyFile string) ([]finding, error) {
	pem, err := os.ReadFile(keyFile) //nolint:gosec // The user named it.
	if err != nil {
		return nil, fmt.Errorf("--trusted-keys: %w", err)
	}
	keys, err := signed.ParseKeys(pem)
	if err != nil {
		return nil, fmt.Errorf("--trusted-keys: %s: %w", keyFile, err)
	}
	var findings []finding
	report := func(file, message string) {
		findings = append(findings, finding{File: file, Line: 1, Severity: severityError, Rule: notSigned, Message: message})
	}
	bundlePath := filepath.Join(dir, signed.ObjectName)
	index, err := a.openIndex(bundlePath, keys)
	if err != nil {
		report(bundlePath, err.Error())
		return findings, nil
	}
	named, err := byObjectName(dir, files)
	for _, path := range slices.Sorted(maps.Keys(named)) {
		if err := index.Check(path, signed.Sum(named[path].data)); err != nil {
			report(named[path].name, err.Error())
		}
	}
	for _, path := range slices.Sorted(maps.Keys(index.Files)) {
		if _, present := named[path]; !present {
			report(bundlePath, fmt.Sprintf("it lists %s, which is not in the directory; whoever writes the bucket could put that back", path))
		}
	}
	return findings, err
}

func (a *app) openIndex(path string, keys signed.Keys) (*signed.Index, error) {
	bundle, err := a.read(path, signed.MaxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it is missing; sign the output of kubectl allowlist index")
	}
	if err != nil {
		return nil, err
	}
	index, err := keys.Open(bundle)
	if err != nil {
		return nil, err
	}
	return index, index.CheckTime(time.Now())
}
