.PHONY: build tools dist demo test acceptance race bench soak predict lint clean

# Nobody debugs what these targets build, so they skip debug information, which saves a sixth of the compile time.
# Only the standard library is compiled with inlining (-l turns it off). That saves a quarter more, and hardly slows the programs.
# Without cgo, kustomize's plugin support does not send each link through the C linker. The lab's tools are
# built with the same settings, so each dependency is compiled once. GOGC trades memory for processor time.
CHECKS := build tools demo test acceptance soak predict lint
$(CHECKS): export GOFLAGS := $(shell go env GOFLAGS) '-gcflags=all=-dwarf=false -l' -gcflags=std=-dwarf=false -ldflags=-w
$(CHECKS): export CGO_ENABLED := 0
$(CHECKS): export GOGC ?= 400

## build: write the commands and the lab to bin/
build:
	go build -o bin/ ./cmd/... ./tests/lab/cmd/...

## tools: install and build the programs that the lab runs, unless they are already cached
tools: build
	bin/lab tools

## dist: write the commands and the Pulumi plugin for Linux, macOS and Windows, and the Node and Python SDKs, to dist/, with checksums
# The version of a tree with uncommitted changes holds the current time, so it is worked out once for both scripts.
dist:
	VERSION=$$(scripts/version.sh) && export VERSION && scripts/dist.sh && scripts/dist-pulumi.sh
	@cat "$${OUT:-dist}/checksums.txt"

## demo: roll two commits out over three real local clusters
demo: build
	bash examples/fleet/demo.sh

## test: run all tests, on real local clusters
# lint runs go vet, so go test does not repeat it. One test uses the module cache as a proxy, and needs more of it than a build fetches.
test: build tools
	go mod download
	go test -vet=off -timeout 70m ./...

## acceptance: check on a real AKS or EKS cluster what fluxfleet assumes of the cloud. CLUSTER names it, and FLAGS=--help lists the options
acceptance:
	go build -o bin/acceptance ./tests/acceptance
	bin/acceptance --cluster "$$CLUSTER" $(FLAGS)

## race: look for leaks and races in the long-running servers. It compiles everything again
race:
	go test -race -run "Leak|Parallel|Scenarios" ./automation/portal ./automation/rollout ./automation/internal/engine

## soak: change every key of a fleet, upgrade a fleet that the released build deployed, and kill a driver at 50 random moments
## while two teams' runs are open, and at 6 in a rollout of everything
soak: build
	go test -timeout 30m -count 1 ./automation/rollout -run AnyOneChange -all-inputs
	go test -timeout 30m -count 1 ./tests/e2e -run TheReleaseLeftWaiting -released 2c66632
	go test -count 1 ./automation/portal -run ManyRunsLeakNothing -leak-runs 200
	@rm -f bin/soak.json
	@go test -timeout 2h -count 1 -v ./tests/e2e -run TestKilledAtAnyMoment -kills 50 -fleet-kills 6 -kill-seed "$${SEED:-$$$$}" -kill-report "$(CURDIR)/bin/soak.json"; \
		code=$$?; cat bin/soak.json; exit $$code

## predict: plan 200 generated changes, and compare each plan with what Flux then does. SEED repeats a run
predict: build
	go test -vet=off -timeout 60m -count 1 -v ./tests/e2e -run TestThePlanPredictsFlux -predict-cases 200 -predict-seed "$${SEED:-$$$$}"

## bench: measure the command beside other tools and methods. FLAGS='-only change,install' selects parts
# It is compiled as a release is, with inlining.
bench:
	@CGO_ENABLED=0 go run ./tests/bench $(FLAGS)

## lint: run go vet and golangci-lint
# The linter's cache holds absolute paths, so a shared cache would report another checkout's files.
# Each checkout has its own tools folder, so the cache goes there.
lint: build
	go vet ./...
	tools=$$(bin/lab tools) && GOLANGCI_LINT_CACHE="$$tools/lint-cache" "$$tools/golangci-lint" run ./...

clean:
	rm -rf bin dist .demo
