# shellcheck shell=bash
# Sourced by the scripts that need programs other than Go.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${NODEKIT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/nodekit}

# go_tool PACKAGE VERSION prints the path of a Go program, which it builds on first use.
go_tool() {
	local program=${1##*/}
	local prefix=$tools/$program-$2
	[[ -x $prefix/$program ]] || GOBIN=$prefix go install "$1@$2" >&2 || return 1
	echo "$prefix/$program"
}

# conda_tool PROGRAM ADVICE PACKAGE=VERSION... prints the path of a program from
# conda-forge, which it installs on first use.
conda_tool() {
	local program=$1 advice=$2 prefix=$tools/${3/=/-}
	shift 2
	if [[ ! -x $prefix/bin/$program ]] && ! micromamba create -y -q -p "$prefix" -c conda-forge "$@" >&2; then
		echo "Cannot fetch $program. Install micromamba, or $advice." >&2
		return 1
	fi
	echo "$prefix/bin/$program"
}

# prometheus_folder prints the folder of prometheus and promtool. Debian's package
# is unpacked and not installed, which would start a service.
prometheus_folder() {
	local prefix=$tools/prometheus
	if [[ ! -x $prefix/usr/bin/promtool ]] &&
		! (mkdir -p "$prefix" && cd "$prefix" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb .) >&2; then
		echo "Cannot fetch Prometheus. Run apt-get update, or set PROMETHEUS to the folder of prometheus and promtool." >&2
		return 1
	fi
	echo "$prefix/usr/bin"
}
