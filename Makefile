# Every target does its own set-up. docs/development.md describes them.

# RABBITMQ_VERSION picks the broker of one run; test-matrix goes through RABBITMQ_VERSIONS.
RABBITMQ_VERSIONS ?= 4.2.5 3.13.7 3.10.8
PKG ?= ./...
TESTFLAGS ?=
FUZZTIME ?= 20s
# ROWS picks benchmark scenarios by a regular expression; RUNS sets the runs for each median.
override ROWS := $(value ROWS)
export ROWS
RUNS ?=

# Runs a command with one throwaway node, which all test packages share.
WITH_NODE := scripts/rabbitmq-node run
# Tests mostly wait for the broker, so more of them run at once than there are cores.
GO_TEST := $(WITH_NODE) go test -count=1 -p 4 -parallel 8 -timeout 30m $(TESTFLAGS)

.PHONY: build test test-matrix chaos test-cluster test-faults test-packaging fuzz
.PHONY: lint lint-go lint-scripts demo bench bench-full dist clean

build:
	CGO_ENABLED=0 go build -o bin/warren ./cmd/warren

demo: build
	$(WITH_NODE) scripts/demo

test:
	$(GO_TEST) $(PKG)

test-matrix:
	@for version in $(RABBITMQ_VERSIONS); do \
		echo "== RabbitMQ $$version"; \
		RABBITMQ_VERSION=$$version $(MAKE) --no-print-directory test || exit; \
	done

chaos:
	$(GO_TEST) $$(scripts/tagged-tests chaos)

test-cluster:
	$(GO_TEST) -p 1 $$(scripts/tagged-tests cluster)

test-faults:
	$(GO_TEST) $$(scripts/tagged-tests faults)

test-packaging:
	$(GO_TEST) $$(scripts/tagged-tests packaging)

fuzz:
	@go test -list '^Fuzz' $(PKG) | awk '/^Fuzz/ { names[n++] = $$1 } /^ok/ { while (n) print $$2, names[--n] }' | \
	while read -r package name; do \
		echo "== $$package $$name"; \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$$package" || exit; \
	done

bench-full: BENCHFLAGS := -full
bench bench-full:
	go test ./internal/bench -run '^$$' -bench . -benchtime 1x -timeout 0 -rows "$$ROWS" -runs $(or $(RUNS),0) $(BENCHFLAGS)
	@if echo replace | grep -Eq "$$ROWS"; then \
		$(WITH_NODE) go test ./internal/replace -run '^$$' -bench . -benchtime $(or $(RUNS),1)x -timeout 0; \
	fi

lint: lint-go lint-scripts

# A cache shared with another checkout replays that one's paths, which the exclusions then miss.
lint-go:
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache" scripts/tool golangci-lint run $(PKG)

lint-scripts:
	scripts/tool shellcheck scripts/* .ci/run

dist:
	scripts/tool goreleaser release --snapshot --clean

clean:
	rm -rf bin dist
