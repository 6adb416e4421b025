#!/usr/bin/env bash
# Rolls out this directory's fleet to three real local clusters. Run it with `make demo`.
set -euo pipefail

example=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$example/../.." && pwd)
demo=$root/.demo

step() { printf '\n== %s\n' "$*"; }

push() { git -C repo add --all && git -C repo commit --quiet --message "$1" && git -C repo push --quiet; }

set_image() { sed -i.old "s/shop:.*/shop:$1/" repo/apps/shop.yaml && rm repo/apps/shop.yaml.old; }

show() {
	for cluster in c1 c2 c3; do
		kubectl --kubeconfig $cluster.kubeconfig --namespace shop get configmap/shop deployment/shop --output go-template='
			{{- with index .items 0 }}{{ .data.cluster | printf "%-8s" }} account={{ .data.account }} vpc={{ .data.vpc }}{{ end }}
			{{- with index .items 1 }} image={{ (index .spec.template.spec.containers 0).image }} ready={{ .status.readyReplicas }}{{ end }}{{ "\n" }}'
	done
}

step "Starting three clusters"
"$root/bin/lab" down --dir "$demo"
rm -rf "$demo"
trap '"$root/bin/lab" down --dir "$demo"' EXIT
"$root/bin/lab" up --dir "$demo" --clusters 3 >/dev/null
cd "$demo"
. ./env.sh
cp -R "$example/fleet.yaml" "$example/network" .

step "Deploying the network stacks"
mkdir state
export PULUMI_BACKEND_URL=file://$demo/state PULUMI_CONFIG_PASSPHRASE=only-for-the-demo
for stack in dev prod; do
	pulumi --cwd network stack init $stack >/dev/null
	pulumi --cwd network up --yes --skip-preview --non-interactive >/dev/null
	pulumi --cwd network stack output
done

step "Rolling out the first commit"
cp -R "$example"/manifests/* repo
push "Add the shop"
fluxfleet rollout
show

step "Rolling out a second commit"
set_image 2.0
push "Release 2.0"
fluxfleet rollout

show

step "Pushing an image that never becomes ready"
set_image broken
push "Release a broken image"
fluxfleet plan
if fluxfleet rollout; then
	echo "the bad commit was not stopped" >&2
	exit 1
fi
show

step "Rolling it back"
fluxfleet rollback
show
