#!/usr/bin/env bash
# Runs golangci-lint on the module of the current folder; the default is ./...
set -euo pipefail
source "$(dirname "$0")/tools.sh"

lint=${GOLANGCI_LINT:-$(conda_tool golangci-lint 'set GOLANGCI_LINT to the path of your own' golangci-lint=2.12.2)}
"$lint" run --config "$root/.golangci.yml" "${@:-./...}"
