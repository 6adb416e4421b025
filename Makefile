.PHONY: build tools dist demo test race bench soak lint clean

## build: write the commands and the lab to bin/
build:
	go build -o bin/ ./cmd/... ./tests/lab/cmd/...

## tools: install and build what the lab runs. It is done once
tools:
	go run ./tests/lab/cmd/lab tools

## dist: write archives for Linux, macOS and Windows to dist/, with checksums
dist:
	scripts/dist.sh

## demo: roll two commits out over three real local clusters
demo: build
	bash examples/fleet/demo.sh

## test: run all tests, on real local clusters
test: build tools
	go test -timeout 45m ./...

## race: look for leaks and races in a long-lived process. It compiles everything again
race:
	go test -race -run "Leak|Parallel|Scenarios" ./automation/portal ./automation/rollout ./automation/internal/engine

## soak: change every key of a fleet, upgrade a fleet of the released build, and kill the driver at 50 random moments
soak: build
	go test -timeout 30m -count 1 ./automation/rollout -run AnyOneChange -all-inputs
	go test -timeout 30m -count 1 ./tests/e2e -run TheReleaseLeftWaiting -released 2c66632
	@rm -f bin/soak.json
	@go test -timeout 2h -count 1 -v ./tests/e2e -run TestKilledAtAnyMoment -kills 50 -kill-seed "$${SEED:-$$$$}" -kill-report "$(CURDIR)/bin/soak.json"; \
		code=$$?; cat bin/soak.json; exit $$code

## bench: measure rollouts beside the stock Automation API loop, and the driver on fake clusters
bench:
	@go run ./tests/bench

## lint: run go vet and golangci-lint
# The linter's cache holds absolute paths, so one that is shared reports another checkout's files.
# The tools' folder is this checkout's own.
lint: build
	go vet ./...
	tools=$$(bin/lab tools) && GOLANGCI_LINT_CACHE="$$tools/lint-cache" "$$tools/golangci-lint" run ./...

clean:
	rm -rf bin dist .demo
