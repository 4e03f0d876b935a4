package kmsg_test

import (
	"strings"
	"testing"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

func TestPlacesInEveryLayout(t *testing.T) {
	const slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_34.slice"
	const kind = "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod56_78.slice"
	for cgroup, want := range map[string]string{
		"/kubepods/pod12-34/abc":                                                       "12-34/abc",
		"/kubepods/besteffort/pod12-34/abc":                                            "12-34/abc",
		"/kubepods/burstable/pod12-34/crio-abc":                                        "12-34/abc",
		"/kubepods/burstable/pod0f3e/abc":                                              "0f3e/abc",
		"/kubepods/burstable/pod12-34/kata_abc":                                        "12-34/abc",
		"/kubepods/burstable/pod12-34/abc/init.scope":                                  "12-34/abc",
		"/kubepods/burstable/pod12-34/abc/podman/def":                                  "12-34/abc",
		"/kubepods/burstable/pod12-34":                                                 "12-34/",
		"/kubepods.slice/kubepods-pod12_34.slice/docker-abc.scope":                     "12-34/abc",
		slice + "/cri-containerd-abc.scope":                                            "12-34/abc",
		slice + "/crio-abc.scope/container":                                            "12-34/abc",
		slice + "/crio-conmon-abc.scope":                                               "12-34/monitor",
		"/system.slice/x.service/kubepods-burstable-pod12_34.slice:cri-containerd:abc": "12-34/abc",
		"/docker/fed/docker/fed/kubelet/kubepods/pod12-34/abc":                         "12-34/abc",
		"/system.slice/docker-fed.scope" + kind + "/cri-containerd-def.scope":          "56-78/def",
		slice + "/cri-containerd-abc.scope" + kind + "/cri-containerd-def.scope":       "12-34/abc 56-78/def",
		"/podruntime.slice/kubelet.service":                                            "",
		"/podruntime/kubelet":                                                          "",
		"/machine.slice/libpod-abc.scope":                                              "",
		"/kubepods.slice/kubepods-burstable.slice":                                     "",
		"/": "",
		"":  "",
	} {
		var got []string
		for _, place := range kmsg.Places(cgroup) {
			if place.Monitor {
				place.ContainerID += "monitor"
			}
			got = append(got, place.PodUID+"/"+place.ContainerID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q lies in %q, want %q", cgroup, got, want)
		}
	}
}

func TestOneCgroupCanNameBothThePodAndTheContainer(t *testing.T) {
	const slice = "/system.slice/x.service/kubepods-pod12_34.slice"
	equal(t, kmsg.Places(slice+":cri-containerd:abc/sub"), []kmsg.Place{{
		PodUID: "12-34", PodCgroup: slice, ContainerID: "abc", ContainerCgroup: slice + ":cri-containerd:abc",
	}})
}

func TestAPlaceKnowsWhichCgroupsHoldIt(t *testing.T) {
	place := kmsg.Places(container + "/sub")[0]
	for cgroup, want := range map[string][3]bool{ // is the container, is above the pod, covers the container
		container:                {true, false, true},
		container + "/container": {true, false, true},
		container + "/sub":       {},
		pod:                      {false, false, true},
		"/kubepods":              {false, true, true},
		"/":                      {false, true, true},
		"/kube":                  {},
		"":                       {},
	} {
		equal(t, [3]bool{place.IsContainer(cgroup), place.IsAbovePod(cgroup), place.Covers(cgroup)}, want)
	}
}
