#!/usr/bin/env bash
# Prints the CPU seconds that each package takes to compile from an empty cache, on top of Pulumi's SDK.
set -euo pipefail
cd "$(dirname "$0")/.."

caches=$(mktemp -d)
trap 'rm -rf "$caches"' EXIT
TIMEFORMAT='%0U s user, %0S s system'

printf "Pulumi's SDK: "
time GOCACHE=$caches/sdk go build github.com/pulumi/pulumi/sdk/v3/go/pulumi
for package in components/{gitops,flux,eks,aks,containerapps,fluxtest}; do
	cp -R "$caches/sdk" "$caches/one"
	printf '%s: ' "$package"
	time GOCACHE=$caches/one go build "./$package"
	rm -rf "$caches/one"
done
