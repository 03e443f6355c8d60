# These are modules of their own, which ./... does not reach. _bench has only benchmarks.
TESTED := . fibermw grpcmw core/otelmetrics _examples
MODULES := $(TESTED) _bench
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)

# go.mod names the oldest versions that work. These are the newest, for test-newest.
NEWEST := \
	github.com/alicebob/miniredis/v2@v2.40.0 \
	github.com/gin-gonic/gin@v1.12.0 \
	github.com/go-chi/chi/v5@v5.5.0 \
	github.com/labstack/echo/v4@v4.16.6 \
	github.com/labstack/echo/v5@v5.4.7 \
	github.com/prometheus/client_golang@v1.25.0 \
	github.com/redis/go-redis/v9@v9.24.0 \
	go.yaml.in/yaml/v3@v3.0.6
NEWEST_fibermw := github.com/gofiber/fiber/v3@v3.7.0
NEWEST_grpcmw := google.golang.org/grpc@v1.85.0 connectrpc.com/connect@v1.21.1
NEWEST_otelmetrics := go.opentelemetry.io/otel/sdk/metric@v1.48.0

.PHONY: demo console screenshot test test-newest lint bench soak fuzz picture

demo:
	@cd _examples && go run ./demo

# The gateway example in memory, with some traffic. It prints the address of the operator's page.
console:
	@cd _examples && go run ./gateway -addr localhost:0 -traffic

# Pass flags in FLAGS, as in: make test FLAGS=-race
test:
	for module in $(TESTED); do go -C $$module test $(FLAGS) ./... || exit 1; done
	@command -v $${REDIS_SERVER:-redis-server} >/dev/null || echo "Left out for lack of redis-server: the tests of" \
		"Cluster, Sentinel, Ring, replicas, batching and outages. The store suite and the adapters ran on miniredis."
	@for program in curl nginx; do command -v $$program >/dev/null || echo "Left out for lack of $$program: its test in _examples/flashsale."; done
	@command -v chromium >/dev/null || echo "Left out for lack of chromium: the browser test in _examples/gateway."

# Tests the packages that use those modules, on a copy of go.mod.
test-newest:
	mkdir -p bin && cp go.mod bin/newest.mod && cp go.sum bin/newest.sum
	go get -modfile bin/newest.mod $(NEWEST)
	go test -modfile bin/newest.mod -mod mod $(FLAGS) ./core/prommetrics/... ./core/redisstore/... ./echomw/... ./ginmw/... ./nethttp/... ./internal/adaptertest/...
	$(foreach module,fibermw grpcmw core/otelmetrics,\
		cp $(module)/go.mod bin/newest.mod && cp $(module)/go.sum bin/newest.sum && \
		go -C $(module) get -modfile $(CURDIR)/bin/newest.mod $(NEWEST_$(notdir $(module))) && \
		go -C $(module) test -modfile $(CURDIR)/bin/newest.mod -mod mod $(FLAGS) ./... &&) true

lint: $(LINT)
	for module in $(MODULES); do (cd $$module && go vet ./... && $(LINT) run ./...) || exit 1; done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# About half an hour, with nothing else running. For one table: make bench TABLE=Middleware
TABLE := .
bench:
	cd _bench && go test -run '^$$' -bench '$(TABLE)' -benchtime 1x -timeout 1h

soak:
	REQUIRE_PROGRAMS=1 go test ./internal/soak -v -count 1 -cycles 4

fuzz:
	go test ./core -run '^$$' -fuzz FuzzParse -fuzztime 30s -fuzzminimizetime 1s
	go test ./nethttp/rulefile -run '^$$' -fuzz FuzzRuleFile -fuzztime 30s -fuzzminimizetime 1s
	go test ./keyfuncs -run '^$$' -fuzz FuzzForwarding -fuzztime 30s -fuzzminimizetime 1s
	go test ./keyfuncs -run '^$$' -fuzz FuzzCombined -fuzztime 30s -fuzzminimizetime 1s

picture:
	go test ./internal/projecttest -count 1 -run Picture -draw

screenshot:
	cd _examples && REQUIRE_PROGRAMS=1 go test ./gateway -count 1 -run Screenshot -screenshot $(CURDIR)/docs/operating.png
