apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: 10m
clusterDNS: [10.0.0.10] # nothing answers there; unset, every pod gets warning Events
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
evictionHard: {memory.available: "0%"} # the kernel must act first, until a scenario says otherwise
staticPodPath: /etc/kubernetes/manifests
# The rest only shortens waits.
fileCheckFrequency: 5s
volumeStatsAggPeriod: 20s
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 15s}
