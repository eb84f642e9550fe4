PREFIX ?= /usr/local
DESTDIR ?=
BENCH ?= .
SOAK ?= 10m
SEED ?= 1
CALM ?= 5s
ROWS ?= 0
HOSTS ?=
RUNTIMES ?=
TAGS ?=
FUZZ ?= .
FUZZ_TIME ?= 10m
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

.PHONY: build lint test bench bench-scale soak fuzz demo install uninstall deb test-floods test-heavy test-network test-e2b test-gvisor test-kube bench-kube test-hosts test-vm clean

build:
	CGO_ENABLED=0 go build -tags "$(TAGS)" -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o bin/ \
		./cmd/sandboxd ./cmd/sandboxctl ./cmd/sandbox-agent

lint:
	scripts/lint

test:
	scripts/test

bench:
	exports=$$(scripts/dev-env base data toolchains) && eval "$$exports" && { scripts/dev-runsc runsc runsc-13 || true; } && \
		cd integration/bench && go test -tags bench -bench "$(BENCH)" -benchtime 1x -timeout 60m

bench-scale:
	cd daemon && go test -tags bench -run '^$$' -bench Scale -benchtime 1x -timeout 20m

soak:
	exports=$$(scripts/dev-env base data $$SANDBOXD_TEST_RUNTIME) && eval "$$exports" && \
		go test -tags integration -count=1 -timeout 0 -v ./integration/soak -soak "$(SOAK)" -seed "$(SEED)" -calm "$(CALM)" -rows "$(ROWS)"

fuzz:
	scripts/fuzz "$(FUZZ)" "$(FUZZ_TIME)"

demo:
	scripts/demo

# sudo often has no Go on its PATH, so "make && sudo make install" must not need it.
install: $(if $(shell command -v go),build)
	PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" scripts/package/install

uninstall:
	PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" scripts/package/uninstall

deb: build
	scripts/package/build-deb "$(VERSION)"

test-floods:
	exports=$$(scripts/dev-env base data) && eval "$$exports" && \
		go test -tags integration -count=1 -parallel 4 -timeout 12m ./integration/greedy

test-heavy:
	exports=$$(scripts/dev-env base) && eval "$$exports" && \
		go test -tags integration,heavy -count=1 -timeout 20m -p 1 -run Heavy ./integration/machine ./integration/templates

test-network:
	scripts/need chromium
	exports=$$(scripts/dev-env base toolchains data) && eval "$$exports" && \
		go test -tags integration,heavy -count=1 -timeout 10m ./integration/network && \
		SANDBOXD_TEST_TLS=1 go test -tags integration -count=1 -timeout 30m -parallel 4 \
			$(addprefix ./integration/,cli mcp python node workspace)

test-e2b:
	exports=$$(scripts/dev-env base data) && eval "$$exports" && \
		go test -tags integration -count=1 -parallel 4 -timeout 15m ./integration/e2b -pairs old,new

test-gvisor:
	scripts/test-gvisor $(RUNTIMES)

test-kube:
	scripts/kube/test all

bench-kube:
	scripts/kube/test bench

test-hosts:
	scripts/hosts/test $(HOSTS)

test-vm: deb
	CGO_ENABLED=0 go test -c -tags vm -o dist/vm.test ./integration/vm
	scripts/vm/test dist/sandboxd_*.deb dist/vm.test

clean:
	rm -rf bin dist .cache
