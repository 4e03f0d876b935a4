package scenario

// oomPhases puts the longest scenarios of a phase first.
func oomPhases() []phase {
	return []phase{
		{atOnce: 5, scenarios: []scenario{
			{"crash-loop", crashLoop},
			{"child-killed", childKilled},
			{"static-pod", staticPod},
			{"init-container", initContainer},
			{"sidecar", sidecar},
			{"sandbox", sandbox},
			{"start-error", startError},
			{"start-error-crun", startErrorUnderCrun},
			{"storage-eviction", storageEviction},
			{"on-failure", onFailure},
			{"killed-at-once", killedAtOnce},
			{"pod-limit", podLimit},
			{"resize", resize},
			{"group-kill", groupKill},
			{"ephemeral", ephemeralContainer},
			{"exit-137", exit137},
			{"terminating", killedWhileTerminating},
			{"deleted-first", deletedFirst},
			{"node-limit", nodeLimit},
			{"odd-name", oddName},
			{"forged-lines", forgedLines},
			{"no-pod", outsideAnyPod},
		}},
		// Each of these disturbs the whole node. The last changes the kubelet for good.
		{atOnce: 1, scenarios: []scenario{
			{"burst", burst},
			{"noisy-log", noisyLog},
			{"kubelet-down", kubeletDown},
			{"memory-eviction", memoryEviction},
		}},
	}
}
