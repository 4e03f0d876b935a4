#!/usr/bin/env bash
# The quick check before a commit: format, fixes, lint and unit tests of the library
# and its examples. .ci/run adds the race detector and the real components.
set -euo pipefail
cd "$(dirname "$0")/.."

unformatted=$(gofmt -l .)
if [[ -n $unformatted ]]; then
	echo "Run gofmt -w on: $unformatted" >&2
	exit 1
fi
go fix -diff ./...
hack/lint.sh
go test ./...
