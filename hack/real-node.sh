#!/usr/bin/env bash
# Tries the examples on a real node: Linux, containerd and a kubelet in a qemu guest that
# has no network. It provokes faults there, and compares what the examples report with
# what the kernel did. It is run on demand, not in CI.
#
#   hack/real-node.sh oom [SCENARIO...]   examples/oomwatch, with each way of reading the log
#   hack/real-node.sh agent               examples/nodeagent, as a pod from its manifests
#   hack/real-node.sh list                the scenarios of oom
#   hack/real-node.sh compare FOLDER      compares an earlier run again, with no guest
#
# It needs Debian on amd64, root, 4 GiB of memory, Go, micromamba, and the packages
# qemu-system-x86, mmdebstrap and e2fsprogs. KUBERNETES may name a folder of Kubernetes'
# server programs and kubectl, in place of micromamba. TIMEOUT bounds the guest (30m).
set -euo pipefail
source "$(dirname "$0")/tools.sh"
guest=$root/internal/e2e/realnode/guest
cache=$tools/real-node
tree=$cache/debian-trixie

die() {
	echo "$*" >&2
	exit 2
}

# image FOLDER NAME CONFIG adds $scratch/FOLDER to the payload, as an image of one layer.
image() {
	local folder=$1 name=$2 config=$3
	tar -C "$scratch/$folder" -cf "$scratch/layer.tar" .
	printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		"$config" "$(sha256sum <"$scratch/layer.tar" | cut -c-64)" >"$scratch/config.json"
	printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$name" >"$scratch/manifest.json"
	tar -C "$scratch" -cf "$payload/$folder.image.tar" manifest.json config.json layer.tar
}

# One image serves as both sandbox and workload.
pack_busybox() {
	mkdir -p "$scratch"/busybox/{bin,tmp}
	cp "$tree/usr/bin/busybox" "$scratch/busybox/bin"
	for applet in $("$tree/usr/bin/busybox" --list | grep -vx busybox); do
		ln -s busybox "$scratch/busybox/bin/$applet"
	done
	image busybox img.test/busybox:1 '{"Env":["PATH=/bin"],"Cmd":["sleep","2147483647"]}'
}

# The image is that of examples/Dockerfile, plus the libc that an ordinary build links.
pack_agent() {
	go -C "$root" build -ldflags=-s -o "$scratch/agent/example" ./examples/nodeagent
	install -D -t "$scratch/agent/lib64" "$tree"/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2
	install -D -t "$scratch/agent/lib" "$tree"/usr/lib/x86_64-linux-gnu/{libc.so.6,libresolv.so.2}
	image agent nodekit-nodeagent:latest '{"User":"65532","Entrypoint":["/example"]}'
	"$kubernetes/kubectl" kustomize "$root/examples/nodeagent/deploy" >"$payload/base.yaml"
	"$kubernetes/kubectl" kustomize "$root/examples/nodeagent/deploy-kernel-log" >"$payload/overlay.yaml"
	ln -s "$kubernetes"/{kubectl,kube-controller-manager,kube-scheduler} "$payload"
}

(($# > 0)) || die "$(sed -n '2,/^set /s/^# \?//p' "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
payload=$scratch/payload
go -C "$root/internal/e2e" build -ldflags=-s -o "$payload/realnode" ./realnode
if [[ $1 == list || $1 == compare ]]; then
	"$payload/realnode" "$@"
	exit
fi

"$payload/realnode" check "$@"
((EUID == 0)) || die "Building the guest's disk needs root."
for need in qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap mke2fs:e2fsprogs; do
	command -v "${need%:*}" >/dev/null || die "No ${need%:*}. Run apt-get install ${need#*:}."
done
mkdir -p "$cache"
exec 9>"$cache/lock"
flock -n 9 || die "Another guest is running."
if [[ ! -e $tree.done ]]; then
	"$guest/make-tree" "$tree"
	touch "$tree.done"
fi

kubernetes=${KUBERNETES:-}
if [[ -z $kubernetes ]]; then
	server=$(conda_tool kubelet 'set KUBERNETES' kubernetes-server=1.34.3 kubernetes-client=1.34.3)
	kubernetes=$(dirname "$server")
fi
ln -s "$kubernetes"/{kube-apiserver,kubelet} "$payload"
ln -s "$(go -C "$root/internal/e2e" tool -n go.etcd.io/etcd/server/v3)" "$payload/etcd"
pack_busybox
if [[ $1 == agent ]]; then
	pack_agent
else
	go -C "$root" build -ldflags=-s -o "$payload/oomwatch" ./examples/oomwatch
fi
printf '#!/bin/sh\nexec realnode provoke %s\n' "$*" | install /dev/stdin "$payload/run"

out=$(mktemp -d "$cache/$1-XXXX")
echo "Booting. The results go to $out; console.log and run.log there show the progress."
"$guest/boot" "$tree" "$payload" "$out"
[[ -s $out/status ]] || die "The guest did not finish. See $out/console.log."
"$payload/realnode" compare "$out"
