#!/usr/bin/env bash
# Runs the end-to-end tests, after fetching the real components they need.
# The arguments go to "go test" in internal/e2e; the default is ./...
#
# To use a kube-apiserver and kubectl of your own, such as those of
# setup-envtest, set KUBEBUILDER_ASSETS to their folder. For a prometheus and
# promtool of your own, set PROMETHEUS likewise.
set -euo pipefail
source "$(dirname "$0")/tools.sh"
cd "$root/internal/e2e"

kubernetes=${KUBEBUILDER_ASSETS:-}
if [[ -z $kubernetes ]]; then
	server=$(conda_tool kube-apiserver 'set KUBEBUILDER_ASSETS=$(setup-envtest use -p path)' \
		kubernetes-server=1.34.3 kubernetes-client=1.34.3)
	kubernetes=$(dirname "$server")
fi
prometheus=${PROMETHEUS:-$(prometheus_folder)}
etcd=$(go tool -n go.etcd.io/etcd/server/v3)
host_local=$(go tool -n host-local)

assets=$(mktemp -d)
trap 'rm -r "$assets"' EXIT
ln -s "$kubernetes/kube-apiserver" "$kubernetes/kubectl" "$prometheus/prometheus" "$prometheus/promtool" "$assets"
ln -s "$etcd" "$assets/etcd"
ln -s "$host_local" "$assets/host-local"

KUBEBUILDER_ASSETS=$assets go test -count=1 -timeout=30m "${@:-./...}"
