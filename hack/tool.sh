#!/usr/bin/env bash
# Usage: hack/tool.sh NAME
# Installs a development tool under bin/tools unless it is there, and prints the
# directory that holds it. NAME is control-plane (kube-apiserver, etcd, kubectl),
# golangci-lint, helm, helm-docs, actionlint, promtool, cosign or minio.
set -euo pipefail

name=${1:?usage: hack/tool.sh NAME}
case $name in
control-plane)
  conda="kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16"
  module=sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3
  ;;
# It must be built with the Go that it checks, and conda-forge's is older.
golangci-lint) conda='' module=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0 ;;
helm) conda=kubernetes-helm=4.2.0 module=helm.sh/helm/v4/cmd/helm@v4.2.0 ;;
actionlint) conda=actionlint=1.7.12 module=github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
helm-docs) conda=helm-docs=1.14.2 module=github.com/norwoodj/helm-docs/cmd/helm-docs@v1.14.2 ;;
cosign) conda=cosign=3.0.4 module=github.com/sigstore/cosign/v3/cmd/cosign@v3.0.4 ;;
minio) conda=minio-server=2025.01.20.14.49.07 module=github.com/minio/minio@RELEASE.2025-01-20T14-49-07Z ;;
promtool) ;;
*) echo "hack/tool.sh: unknown tool $name" >&2 && exit 2 ;;
esac

if [[ $name == control-plane && -n ${KUBEBUILDER_ASSETS:-} ]]; then
  echo "$KUBEBUILDER_ASSETS"
  exit
fi

dir=$(cd "$(dirname "$0")/.." && pwd)/bin/tools/$name

# conda-forge has no promtool and go install cannot build it, so it comes from the PATH or from apt.
if [[ $name == promtool ]]; then
  PATH=$PATH:$dir/usr/bin
  if ! command -v promtool >/dev/null; then
    mkdir -p "$dir"
    cd "$dir"
    # Older releases keep it in the package prometheus.
    download() { apt-get download promtool 2>/dev/null || apt-get download prometheus; }
    { download || { apt-get update && download; }; } >&2
    dpkg-deb --extract ./*.deb .
  fi
  dirname "$(command -v promtool)"
  exit
fi

wanted=${conda:-$module}
if [[ $(cat "$dir/.installed" 2>/dev/null) != "$wanted" ]]; then
  echo "Installing $name in $dir" >&2
  rm -rf "$dir"
  if [[ -n $conda ]] && command -v micromamba >/dev/null; then
    # shellcheck disable=SC2086 # A list of packages.
    micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge $conda >&2
  elif [[ $name == control-plane ]]; then
    assets=$(go run "$module" use 1.34.x --print path)
    mkdir -p "$dir"
    ln -s "$assets" "$dir/bin"
  else
    GOBIN=$dir/bin go install "$module" >&2
  fi
  echo "$wanted" >"$dir/.installed"
fi
echo "$dir/bin"
