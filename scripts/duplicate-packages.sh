#!/usr/bin/env bash
# Counts the packages that a build from an empty cache compiles more than once, across fluxfleet and the lab's tools.
#
# Go reuses a compiled package only if it and everything that it imports are at the same versions. So after
# upgrading a dependency, give it the same version in each tests/lab/tools/*/go.mod, with a replace line where the
# tool asks for a newer one. With -v, the script also lists the modules whose versions differ.
set -euo pipefail
cd "$(dirname "$0")/.."

format='{{if and .Module (not .Module.Main)}}{{.ImportPath}} {{.Dir}} {{.Module.Path}} {{.Module.Dir}} {{join .Imports " "}}{{end}}'
list() {
	echo "module $1"
	go list -C "$1" -deps -f "$format" "${@:2}"
}

{
	list . -test ./... tool
	list tests/lab/tools/kubernetes-provider .
	list tests/lab/tools/pulumi tool
	list tests/lab/tools/flux-controllers tool
} | awk -v verbose="${1:-}" '
	$1 == "module" { order[++modules] = module = $2; next }
	{
		# go list prints a package after its imports. A build is its source and the builds of those imports.
		inputs = $2
		for (i = 5; i <= NF; i++) inputs = inputs " " build[module, $i]
		if (!(inputs in builds)) {
			builds[inputs] = ++count
			compiled[module]++
			if (seen[$1]++) again[module]++
		}
		build[module, $1] = builds[inputs]
		if (!known[$3, $4]++) { versions[$3]++; version = $4; sub(/.*@/, "", version); listed[$3] = listed[$3] " " version }
	}
	END {
		if (verbose == "-v") for (path in versions) if (versions[path] > 1) print path ":" listed[path] | "sort"
		close("sort")
		for (i = 1; i <= modules; i++) {
			printf "%s: %d packages to compile, %d of them for a second time or more\n", order[i], compiled[order[i]], again[order[i]]
		}
	}'
