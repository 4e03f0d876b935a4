#!/usr/bin/env bash
# Runs golangci-lint on the module of the current folder; the default is ./...
set -euo pipefail
source "$(dirname "$0")/tools.sh"

lint=${GOLANGCI_LINT:-$(go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.16.0)}
"$lint" run --config "$root/.golangci.yml" "${@:-./...}"
