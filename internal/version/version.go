// Package version tells which build is running.
package version

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in release builds.
var release string

// String returns the release, or else what the Go tool recorded of the module.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version)
	}
	return release
}
