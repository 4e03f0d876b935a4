#!/usr/bin/env bash
# Puts small faults into a package, one at a time, and runs its tests on each. Prints
# the faults that the tests missed, and the share that they caught. It takes about ten
# seconds for each fault, so it is run on demand and not in CI.
#
# Usage: hack/mutate.sh PACKAGE [FILE...]    as in: hack/mutate.sh backoff policy.go streak.go
# TESTS is the import path of the package whose tests run, if that is not PACKAGE.
# WORKERS (default 1) test runs go on at once. One that exceeds TIMEOUT (default 60s)
# has caught a fault that hangs; raise it if the tests can take that long by themselves.
set -euo pipefail

# gremlins calls this script as its "go", which corrects two of its habits. It would skip
# the faults that Go's coverage cannot see, in constants and in the conditions of a switch.
# And it would count a fault that does not compile as caught.
if [[ ${0##*/} == go ]]; then
	[[ $1 == test ]] || exec "$MUTATE_GO" "$@"
	output=$("$MUTATE_GO" test -count=1 -vet=off -failfast -timeout="${TIMEOUT:-60s}" "${TESTS:-$MUTATE_PACKAGE}" 2>&1) && status=0 || status=1
	if [[ " $* " =~ \ -coverprofile\ (.*)\ [^\ ]+\ $ ]]; then # the first run, with no fault
		cp "$MUTATE_WORK/all-covered" "${BASH_REMATCH[1]}"
		echo "$output"
	elif [[ $output == *'[build failed]'* ]]; then
		status=2
	elif [[ $output == *'panic: test timed out'* ]]; then
		echo >>"$MUTATE_WORK/hangs"
	fi
	exit "$status"
fi

source "$(dirname "$0")/tools.sh"
gremlins=$(go_tool github.com/go-gremlins/gremlins/cmd/gremlins v0.6.0)
package=${1:?Usage: hack/mutate.sh PACKAGE [FILE...]}
cd "$root/$package"
shift

MUTATE_GO=$(command -v go) MUTATE_PACKAGE=$(go list .) MUTATE_WORK=$(mktemp -d)
export MUTATE_GO MUTATE_PACKAGE MUTATE_WORK
trap 'rm -r "$MUTATE_WORK"' EXIT
ln -s "$root/hack/mutate.sh" "$MUTATE_WORK/go"
touch "$MUTATE_WORK/hangs"

sources=$(go list -f '{{join .GoFiles " "}}' .)
chosen=${*:-$sources}
echo 'mode: set' >"$MUTATE_WORK/all-covered"
for file in $chosen; do
	[[ " $sources " == *" $file "* ]] || { echo "$file is not one of the package's files: $sources" >&2 && exit 1; }
	echo "$MUTATE_PACKAGE/$file:1.1,999999.1 1 1" >>"$MUTATE_WORK/all-covered"
done
flags=(--exclude-files=/) # the packages in folders below
for file in *.go; do
	[[ " $chosen " == *" $file "* ]] || flags+=(--exclude-files="^$file\$")
done

SECONDS=0
PATH=$MUTATE_WORK:$PATH nice "$gremlins" unleash "${flags[@]}" --workers="${WORKERS:-1}" --timeout-coefficient=1000 \
	--invert-logical --invert-loopctrl --invert-assignments "$PWD" | tee "$MUTATE_WORK/log" >&2

# Each fault has a line such as "LIVED CONDITIONALS_BOUNDARY at policy.go:12:7".
awk -v seconds="$SECONDS" -v hangs="$(wc -l <"$MUTATE_WORK/hangs")" '
	!/ at [^ ]+:[0-9]+:[0-9]+$/ { next }
	{ faults++ }
	$1 == "KILLED" { caught++; next }
	$2 == "VIABLE" { broken++; next }
	{
		split($NF, at, ":")
		for (line = 0; line < at[2]; line++) getline source <at[1]
		close(at[1])
		sub(/^[ \t]+/, "", source)
		printf "Missed: %s, %s\n\t%s\n", $NF, $(NF - 2), source
	}
	END {
		if (faults == broken) { print "No fault was tested."; exit 1 }
		printf "Caught %d of %d (%.1f%%), %d of them by a hang. %d more did not compile. %.1f s for each.\n",
			caught, faults - broken, 100 * caught / (faults - broken), hangs, broken, seconds / faults
	}' "$MUTATE_WORK/log"
