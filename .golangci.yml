version: "2"

run:
  build-tags: [disable_grpc_modules]

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - gocritic
  - gosec
  - intrange
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        shipped:
          files: ["!**/test/**", "!$test"]
          deny:
          - pkg: github.com/allowlistsync/allowlistsync/test
            desc: shipped code must not link the harness
        api:
          files: ["**/api/**", "!$test"]
          allow: [$gostd, k8s.io/apimachinery, k8s.io/api/]
        gcs:
          files: ["**/gcs/*.go", "!$test"]
          deny:
          - pkg: k8s.io
            desc: gcs knows nothing of Kubernetes
          - pkg: sigs.k8s.io
            desc: gcs knows nothing of Kubernetes
  exclusions:
    presets: [std-error-handling]
    rules:
    # Test code runs commands, opens files and seeds generators of its own choosing.
    - path: (^test/|_test\.go$)
      linters: [gosec]
    # A pod can still set its deprecated fields, so they must be judged.
    - path: ^(internal/policy|test/pods)/
      linters: [staticcheck]
      text: "SA1019: .*(GCEPersistentDisk|DeprecatedServiceAccount|DeprecatedAppArmor)"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/allowlistsync/allowlistsync]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
