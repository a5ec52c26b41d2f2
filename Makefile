# Where releases are downloaded from. Nothing is published yet. The images are named in manifests/images.
REPOSITORY ?= https://github.com/example/kubectl-secgroups
VERSION ?= v0.1.0
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
SOAK ?= 1000
RACES ?= 100
FUZZTIME ?= 3m
# More flags for go test, such as ARGS="-run TestUndo -v".
ARGS ?=

# The race detector needs a C compiler, so "make test" uses it only where there is one.
RACE ?= $(shell command -v gcc >/dev/null && echo 1 || echo 0)
TOOLS ?= $(CURDIR)/.tools
export TOOLS
export PATH := $(CURDIR)/bin:$(TOOLS)/bin:$(PATH)
export CGO_ENABLED := 0
# The tag leaves out the gRPC side of Google's storage client, which we do not use and which slows every start.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=disable_grpc_modules

E2E = e2e/with-openstack go test -tags e2e -count=1 -timeout 80m ./e2e
DIST = go run ./internal/tools/dist -version $(VERSION) -repository $(REPOSITORY)

.PHONY: help build demo test lint fmt generate verify tools e2e krew-test soak fuzz bench dist images

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

build: ## Build the plugin and the webhook into bin/
	go build -ldflags '-s -w' -o bin/ ./cmd/...

demo: ## Run a sync against a simulated cloud
	go build -ldflags '-s -w' -o bin/ ./cmd/kubectl-secgroups
	@bin/kubectl-secgroups demo

test: ## Run the tests that need only Go
	$(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race,go test) -timeout 30m ./... $(ARGS)

tools: ## Install linters and test servers into .tools (needs micromamba and npm)
	@e2e/install-tools

lint: tools ## Run the type checks and the linters
	go build ./...
	go vet ./...
	go vet -tags e2e ./e2e/...
	golangci-lint run
	golangci-lint run --build-tags e2e ./e2e/...
	actionlint .github/workflows/*.yaml

fmt: ## Format the code
	gofmt -w cmd e2e internal pkg webhook

generate: tools ## Regenerate the CRDs, the JSON Schemas and the command reference
	controller-gen crd paths=./pkg/spec/groupset/v1alpha1 output:dir=manifests/base
	controller-gen crd paths=./pkg/spec/groupset/v1alpha1 paths=./pkg/access/v1alpha1 output:stdout | \
		go run ./internal/tools/schemas schemas
	controller-gen crd paths=./pkg/watch/v1alpha1 output:dir=manifests/overlays/watch
	go run ./internal/tools/reference > docs/commands.md

verify: generate ## Fail if formatting, go mod tidy or generate changes a file
	test -z "$$(gofmt -l cmd e2e internal pkg webhook | tee /dev/stderr)"
	go mod tidy -diff
	git diff --exit-code -- 'manifests/*/secgroups.dev_*' schemas docs/commands.md

e2e: build tools ## Test the binaries against real servers (Debian 12, as root)
	$(E2E) -parallel 4 $(ARGS)

krew-test: build tools ## Install the last commit's archive with krew, and use it
	$(E2E) -run TestRelease $(ARGS)

soak: build tools ## Run SOAK random syncs with faults, and RACES races of two specs, on real Neutron
	$(E2E) -v -timeout 3h -run 'TestSoak|TestRaces' -soak $(SOAK) -races $(RACES) $(ARGS)

# By default the fuzzer spends a minute on shrinking each input that it keeps, and gets to try almost none.
fuzz: ## Fuzz the spec readers and the admission handler, for FUZZTIME each
	go test ./pkg/spec/kinds -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZTIME) -fuzzminimizetime 10x
	go test ./webhook -run '^$$' -fuzz FuzzHandler -fuzztime $(FUZZTIME) -fuzzminimizetime 10x

bench: build tools ## Measure against the floors, and fail on a missed target
	$(E2E) -run '^$$' -bench . -benchtime 1x $(ARGS)

dist: ## Build archives, checksums and the krew manifest into dist/
	$(DIST) archives $(PLATFORMS)

images: ## Build the webhook's and the plugin's OCI images into dist/
	$(DIST) images $(filter linux/%,$(PLATFORMS))
