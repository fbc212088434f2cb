VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
SEED ?= 0
FUZZTIME ?= 1m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIR ?= config/samples/bucket
SANDBOX_ENV ?= bin/sandbox.env

# disable_grpc_modules leaves out Cloud Storage's gRPC transport, which is not used.
GO_STATIC = CGO_ENABLED=0 go
TAGS = -tags=disable_grpc_modules
LDFLAGS = -ldflags='-s -w -X github.com/allowlistsync/allowlistsync/internal/version.release=$(VERSION)'

.PHONY: help build test demo sandbox soak fuzz bench dist lint generate control-plane clean

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' Makefile

build: ## Build the programs into bin/.
	$(GO_STATIC) build $(TAGS) $(LDFLAGS) -o bin/ ./cmd/...

test: control-plane ## Run every test, the concurrent ones with the race detector.
	@# These tests start no goroutine, and the detector makes them six times as slow. The webhook's tests run the same code under it.
	$(GO_STATIC) test $(TAGS) -count=1 ./internal/policy
	go build -race ./...
	@# Several packages start API servers, and a scenario spends half of its time waiting.
	GORACE=atexit_sleep_ms=0 go test -race -p=2 -parallel=3 -count=1 -timeout=40m $$(go list ./... | grep -v /internal/policy$$)

demo: control-plane ## Show the operator at work on a local API server.
	@$(GO_STATIC) run $(TAGS) ./test/demo

sandbox: control-plane ## Keep a local cluster up, with DIR as its bucket.
	@$(GO_STATIC) build $(TAGS) -o bin/test/ ./test/sandbox
	@exec bin/test/sandbox "$(DIR)" "$(SANDBOX_ENV)"

soak: control-plane ## Run the fault model for 10,000 steps, then show that it catches broken rules. SEED repeats a run.
	$(GO_STATIC) test $(TAGS) -count=1 -timeout=2h -v ./test/model -steps=10000 -seed=$(SEED) -mutants

fuzz: ## Fuzz the path matcher and the file decoder.
	$(GO_STATIC) test ./internal/allowlist -run='^$$' -fuzz=FuzzPath -fuzztime=$(FUZZTIME)
	$(GO_STATIC) test ./internal/allowlist -run='^$$' -fuzz=FuzzDecode -fuzztime=$(FUZZTIME) -fuzzminimizetime=100x

bench: control-plane ## Measure on Linux, beside the peers in FLUX_DIR, KYVERNO_DIR and GATEKEEPER_DIR. CASES is a pattern that picks cases.
	@$(GO_STATIC) run $(TAGS) ./test/bench -cases='$(CASES)'

dist: ## Write the programs, the packaged chart, manifests and checksums into dist/.
	hack/dist.sh "$(VERSION)" $(PLATFORMS)

lint: ## Run go vet, golangci-lint and actionlint.
	$(GO_STATIC) vet $(TAGS) ./...
	@# A cache shared between checkouts reports paths in the other one, which escape the exclusions.
	CGO_ENABLED=0 GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" "$$(hack/tool.sh golangci-lint)/golangci-lint" run ./...
	"$$(hack/tool.sh actionlint)/actionlint" .github/workflows/*.yaml

generate: ## Write the deep copies, CRDs, RBAC role and the chart's table of values.
	go tool controller-gen object paths=./api/...
	go tool controller-gen crd paths=./api/v1 output:crd:dir=config/crd
	cp config/crd/*.yaml charts/allowlistsync/files/crds/
	go tool controller-gen rbac:roleName=allowlistsync paths='{./cmd/...,./controllers/...,./internal/...}' output:rbac:dir=config/rbac
	"$$(hack/tool.sh helm-docs)/helm-docs" --chart-search-root=charts --sort-values-order=file --skip-version-footer --log-level=warning

control-plane:
	@hack/tool.sh control-plane >/dev/null

clean: ## Remove what was built or installed.
	rm -rf bin dist
