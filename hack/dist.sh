#!/usr/bin/env bash
# Usage: hack/dist.sh VERSION [OS/ARCH...]
# Writes a release into dist/, or into DIST: the plugin for each platform, the
# manager for Linux, the packaged chart, install.yaml and checksums.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:?usage: hack/dist.sh VERSION [OS/ARCH...]}
shift
dist=${DIST:-dist}
helm=$(hack/tool.sh helm)/helm
mkdir -p "$dist"
rm -f "$dist"/{kubectl-allowlist-*,manager-*,allowlistsync-*.tgz,install.yaml,SHA256SUMS}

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
done

"$helm" package charts/allowlistsync --destination "$dist" >/dev/null

# The placeholder is no valid bucket name, so nobody can register it, and the manager refuses it.
{
  printf '# Replace BUCKET_NAME and IMAGE_NAME before you apply this.\n'
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: allowlistsync-system\n'
  "$helm" template allowlistsync charts/allowlistsync --namespace allowlistsync-system --set bucket=placeholder |
    sed -e 's/--bucket=placeholder/--bucket=BUCKET_NAME/' -e 's/image: "allowlistsync:.*"/image: "IMAGE_NAME"/'
} >"$dist/install.yaml"

cd "$dist"
shasum=$(command -v sha256sum || echo "shasum -a 256")
shopt -s nullglob
$shasum kubectl-allowlist-* manager-* allowlistsync-*.tgz install.yaml >SHA256SUMS
