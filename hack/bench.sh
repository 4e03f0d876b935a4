#!/usr/bin/env bash
# Times nodekit beside its peers and prints a table of the medians and ratios.
# Run it on an idle machine.
#
# Usage: hack/bench.sh [PATTERN]    with a pattern as for "go test -bench"
# ROUNDS (default 3) and BENCHTIME (default 300ms) trade time for steadiness.
set -euo pipefail
source "$(dirname "$0")/tools.sh"
cd "$root/internal/bench"

flags=(-p=1 -run='^$' -bench="${1:-.}" -benchtime="${BENCHTIME:-300ms}" -benchmem -timeout=30m)
results=$(mktemp)
trap 'rm "$results"' EXIT

# Whole rounds, not -count, so that a noisy minute hits both sides alike.
for _ in $(seq "${ROUNDS:-3}"); do
	go test "${flags[@]}" ./...
	"$root/hack/e2e.sh" "${flags[@]}" ./condition # these need the real API server
done | tee "$results" >&2
go run ./ratios <"$results"
