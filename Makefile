# _examples and _bench are modules of their own, which ./... does not reach.
MODULES := . _examples _bench
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)

.PHONY: demo test lint bench soak fuzz picture

demo:
	@cd _examples && go run ./demo

# Pass flags in FLAGS, as in: make test FLAGS=-race
test:
	go test $(FLAGS) ./...
	cd _examples && go test $(FLAGS) ./...
	@command -v $${REDIS_SERVER:-redis-server} >/dev/null || echo "Left out for lack of redis-server: the tests of" \
		"Cluster, Sentinel, Ring, replicas, batching and outages. The store suite and the adapters ran on miniredis."
	@for program in curl nginx; do command -v $$program >/dev/null || echo "Left out for lack of $$program: its test in _examples/flashsale."; done

lint: $(LINT)
	for module in $(MODULES); do (cd $$module && go vet ./... && $(LINT) run ./...) || exit 1; done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# About a quarter of an hour, with nothing else running. For one table: make bench TABLE=Middleware
TABLE := .
bench:
	cd _bench && go test -run '^$$' -bench '$(TABLE)' -benchtime 1x -timeout 1h

soak:
	REQUIRE_PROGRAMS=1 go test ./internal/soak -v -count 1 -cycles 4

fuzz:
	go test ./core -run '^$$' -fuzz FuzzParse -fuzztime 30s -fuzzminimizetime 1s
	go test ./keyfuncs -run '^$$' -fuzz FuzzForwarding -fuzztime 30s -fuzzminimizetime 1s
	go test ./keyfuncs -run '^$$' -fuzz FuzzCombined -fuzztime 30s -fuzzminimizetime 1s

picture:
	go test ./internal/projecttest -count 1 -run Picture -draw
