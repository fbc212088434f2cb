#!/usr/bin/env bash
# Usage: hack/dist.sh VERSION [OS/ARCH...]
# Writes a release into dist/, or into DIST: the plugin for each platform, the
# manager for Linux, the packaged chart, crds.yaml, install.yaml, a krew manifest
# and checksums. The manifest expects the archives under RELEASE_URL.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:?usage: hack/dist.sh VERSION [OS/ARCH...]}
shift
dist=${DIST:-dist}
helm=$(hack/tool.sh helm)/helm
shasum=$(command -v sha256sum || echo "shasum -a 256")
mkdir -p "$dist"
rm -f "$dist"/{kubectl-allowlist-*,manager-*,allowlistsync-*.tgz,crds.yaml,install.yaml,allowlist.yaml,SHA256SUMS}

# Krew takes only a semantic version, which a commit that follows no tag does not have.
semantic=$version
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]] || semantic=v0.0.0-g$version
cat >"$dist/allowlist.yaml" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: allowlist
spec:
  version: $semantic
  shortDescription: Write, review and wait for workload allowlists
  description: |
    Generates, lints, compares and indexes WorkloadAllowlist files, audits a
    cluster against them, and waits until a release's allowlists are installed.
  platforms:
END

# Usage: add_to_krew OS ARCH SUFFIX
add_to_krew() {
  local archive=kubectl-allowlist-$1-$2.tar.gz
  tar -czf "$dist/$archive" -C "$PWD" LICENSE -C "$(cd "$dist" && pwd)" "kubectl-allowlist-$1-$2$3"
  cat >>"$dist/allowlist.yaml" <<END
  - selector:
      matchLabels: {os: $1, arch: $2}
    uri: ${RELEASE_URL:-https://releases.invalid}/$archive
    sha256: "$($shasum "$dist/$archive" | cut -d ' ' -f 1)"
    bin: kubectl-allowlist-$1-$2$3
END
}

for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/} programs=(kubectl-allowlist) suffix=
  [[ $os == linux ]] && programs+=(manager)
  [[ $os == windows ]] && suffix=.exe
  for program in "${programs[@]}"; do
    echo "Building $program for $platform"
    CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -tags=disable_grpc_modules \
      -ldflags="-s -w -X github.com/allowlistsync/allowlistsync/internal/version.release=$version" \
      -o "$dist/$program-$os-$arch$suffix" "./cmd/$program"
  done
  add_to_krew "$os" "$arch" "$suffix"
done

"$helm" package charts/allowlistsync --destination "$dist" >/dev/null

# Apart from the rest, since deleting a CRD deletes every object of its kind.
"$helm" template allowlistsync charts/allowlistsync --set bucket=placeholder --show-only templates/crds.yaml >"$dist/crds.yaml"

# The placeholder is no valid bucket name, so nobody can register it, and the manager refuses it.
{
  printf '# Replace BUCKET_NAME and IMAGE_NAME before you apply this, and apply crds.yaml first.\n'
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: allowlistsync-system\n'
  "$helm" template allowlistsync charts/allowlistsync --namespace allowlistsync-system --set bucket=placeholder,crds.install=false |
    sed -e 's/--bucket=placeholder/--bucket=BUCKET_NAME/' -e 's/image: "allowlistsync:.*"/image: "IMAGE_NAME"/'
} >"$dist/install.yaml"

cd "$dist"
shopt -s nullglob
$shasum kubectl-allowlist-* manager-* allowlistsync-*.tgz crds.yaml install.yaml allowlist.yaml >SHA256SUMS
