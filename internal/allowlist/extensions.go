package allowlist

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// The exemptions that GKE does not have. They go in v1.ExemptionsAnnotation.
const (
	UnsafeSysctls       = "unsafe-sysctls"
	UnmaskedProcMount   = "unmasked-proc-mount"
	WindowsHostProcess  = "windows-host-process"
	VolumeTypes         = "volume-types"
	SELinuxOptions      = "selinux-options"
	UnconfinedSeccomp   = "unconfined-seccomp"
	ProbeHost           = "probe-host"
	HostCgroupNamespace = "host-cgroup-namespace"
)

// ExtensionExemptions lists them.
var ExtensionExemptions = []string{
	UnsafeSysctls, UnmaskedProcMount, WindowsHostProcess, VolumeTypes, SELinuxOptions, UnconfinedSeccomp, ProbeHost, HostCgroupNamespace,
}

// ExtensionKeys are the annotations by which a file says what GKE's format cannot.
var ExtensionKeys = []string{v1.NamespacesAnnotation, v1.ServiceAccountsAnnotation, v1.ExpiresAnnotation, v1.ExemptionsAnnotation, v1.InjectedAnnotation}

// Extensions is what those annotations say. A field is zero if its annotation is absent.
type Extensions struct {
	Namespaces, ServiceAccounts Names
	// Expires is the first moment at which the allowlist admits nothing.
	Expires    time.Time
	Exemptions []string
	Injected   bool
}

// ReadExtensions fails on any value that it is not sure of, since a guess could widen a grant.
func ReadExtensions(annotations map[string]string) (e Extensions, err error) {
	for _, key := range ExtensionKeys {
		value, present := annotations[key]
		if !present {
			continue
		}
		if err := e.read(key, strings.TrimSpace(value)); err != nil {
			return Extensions{}, fmt.Errorf("metadata.annotations: %s: %w", key, err)
		}
	}
	return e, nil
}

func (e *Extensions) read(key, value string) (err error) {
	if len(items(value)) == 0 {
		return errors.New("it is empty; give it a value or leave it out")
	}
	switch key {
	case v1.NamespacesAnnotation:
		e.Namespaces, err = ParseNames(value)
	case v1.ServiceAccountsAnnotation:
		e.ServiceAccounts, err = ParseNames(value)
	case v1.ExpiresAnnotation:
		e.Expires, err = parseExpiry(value)
	case v1.ExemptionsAnnotation:
		e.Exemptions, err = parseExemptions(value)
	case v1.InjectedAnnotation:
		e.Injected = strings.EqualFold(value, "true")
		if !e.Injected && !strings.EqualFold(value, "false") {
			err = fmt.Errorf(`write "true" or "false", not %.64q`, value)
		}
	}
	return err
}

// parseExpiry takes a date for its first moment in UTC, which is also what YAML tools rewrite it to.
func parseExpiry(value string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if expires, err := time.Parse(layout, strings.ToUpper(value)); err == nil && inRange(expires) {
			return expires.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("write a date such as 2030-12-31 or a time such as 2030-12-31T18:00:00Z, not %.64q", value)
}

// inRange keeps out the zero time, which means never, and years that a status cannot hold.
func inRange(t time.Time) bool { return t.UTC().Year() > 1 && t.UTC().Year() <= 9999 }

func parseExemptions(value string) ([]string, error) {
	names := items(value)
	for _, name := range names {
		if !slices.Contains(ExtensionExemptions, name) {
			return nil, fmt.Errorf("%.64q is not one of %s; GKE's own exemptions go in the field exemptions", name, strings.Join(ExtensionExemptions, ", "))
		}
	}
	return names, nil
}

// validateExtensions also refuses any other key under the prefix: a misspelt limit would be no limit.
func validateExtensions(a *v1.WorkloadAllowlist) error {
	for _, key := range slices.Sorted(maps.Keys(a.Labels)) {
		if hasOurPrefix(key) {
			return fmt.Errorf("metadata.labels: %.64q cannot be a label; the keys under %s go in metadata.annotations", key, v1.KeyPrefix)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.Annotations)) {
		if hasOurPrefix(key) && !slices.Contains(ExtensionKeys, key) {
			return fmt.Errorf("metadata.annotations: %.64q is unknown; a file may have %s", key, strings.Join(ExtensionKeys, ", "))
		}
	}
	_, err := ReadExtensions(a.Annotations)
	return err
}

func hasOurPrefix(key string) bool { return strings.HasPrefix(strings.ToLower(key), v1.KeyPrefix) }

// ChangesGrant reports whether an annotation has a say in what an allowlist grants.
func ChangesGrant(key string) bool {
	return key == v1.NoConnectAnnotation || slices.Contains(ExtensionKeys, key)
}
