#!/usr/bin/env bash
# Promotes commits from dev to prod, with two real agents on the lab. It needs no cloud and no cluster.
set -euo pipefail

example=$(cd "$(dirname "$0")" && pwd)
if [ -z "${LAB_GIT_URL:-}" ]; then
	cd "$example/../.."
	go build -o bin/ ./cmd/fluxfleet-agent ./tests/lab/cmd/azure-lab
	PATH=$PWD/bin:$PATH exec azure-lab bash "$example/demo.sh"
fi
cd "$LAB_DIR"

step() { printf '\n== %s\n' "$*"; }

release() {
	sed "s/shop:1.0/shop:$1/" "$example/apps/shop.parameters.json" >repo/apps/shop.parameters.json
	git -C repo add --all && git -C repo commit --quiet --message "Release $1" && git -C repo push --quiet origin main
	commit=$(git -C repo rev-parse HEAD)
}

# start NAME FLAG... runs an agent, with roughly the flags that main.go gives it.
start() {
	local name=$1 group=/subscriptions/lab/resourceGroups/$1
	shift
	fluxfleet-agent run --repository "$LAB_GIT_URL" --path apps --resource-group "$group" --interval 1s --prune \
		--parameter "environmentId=$group/providers/Microsoft.App/managedEnvironments/$name" --secret-parameter apiKey=env:API_KEY \
		--state "$LAB_CONTAINER_URL/$name" --listen 127.0.0.1:0 --users users "$@" 2>"$name.log" &
	until grep -qs listening "$name.log"; do kill -0 $! && sleep 0.1; done
}

# on NAME CODE COMMAND... runs a command against an agent, and expects an exit code.
on() {
	local url code=0
	url=$(sed -n 's/.*"url":"\([^"]*\)".*/\1/p' "$1.log")
	fluxfleet-agent "${@:3}" --url "$url" || code=$?
	[ "$code" = "$2" ]
}

await_approval() { until on prod 0 status | grep "^prod: waiting" >/dev/null; do sleep 0.5; done; }

export FLUXFLEET_AGENT_TOKEN=only-for-this-demo-$RANDOM$RANDOM API_KEY=also-only-for-the-demo
echo "demo operator,approver $FLUXFLEET_AGENT_TOKEN" >users
trap 'kill $(jobs -p) && wait' EXIT
cp -R "$example/apps" repo
release 1.0
start dev --promote-to "$LAB_CONTAINER_URL/dev"
start prod --promote-from "$LAB_CONTAINER_URL/dev" --soak 4s --approval --parameter replicas=3

step "dev deploys the first commit, and prod waits for it to soak"
on dev 0 sync
on prod 3 sync

step "After four healthy seconds in dev, prod shows what it would do"
await_approval
on prod 3 diff

step "Someone approves it"
on prod 0 approve "$commit"

step "A broken release fails in dev, and never reaches prod"
release broken
on dev 1 sync
on prod 3 sync

step "The fix goes through both"
release 1.1
on dev 0 sync
await_approval
on prod 3 diff
on prod 0 approve "$commit"
