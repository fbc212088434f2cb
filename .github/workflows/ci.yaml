name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
    # With micromamba the tests also get kube-controller-manager.
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - run: sudo apt-get update
    - run: .ci/run
