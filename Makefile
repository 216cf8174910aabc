GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
BUF ?= go run github.com/bufbuild/buf/cmd/buf@v1.66.0

.PHONY: build test lint test-vm generate bench soak

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

test:
	@internal/testbed/test.sh

# Shows, in a virtual machine, that limits hold under systemd and cgroup v2. The script says what it needs.
test-vm:
	internal/testbed/vm/run.sh

# Needs redis-server, OpenTofu's tofu, runc and bwrap. BENCH takes flags, such as -only peer.
bench: build
	go run ./bench $(BENCH)

soak:
	go test ./cmd/axsync -run TestSoak -count 1 -timeout 20m -v -soak 10m

# With the settings of build, so that both share what is compiled.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS += -trimpath
# A cached finding holds its file's full path, so checkouts must not share the cache.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	go vet ./...
	$(GOLANGCI_LINT) run

generate:
	go generate ./...
	for config in $$(git ls-files '*buf.gen.yaml'); do (cd $$(dirname $$config) && $(BUF) generate) || exit; done
