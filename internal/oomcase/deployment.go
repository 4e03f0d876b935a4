package oomcase

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var started = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

// DeploymentPod has what a running pod of a modest service has.
func DeploymentPod(containers int) *corev1.Pod {
	pod := Pod("shop-production", "")
	pod.OwnerReferences[0].Name = "checkout-7d9c6b5f48"
	pod.Labels = map[string]string{"app.kubernetes.io/name": "checkout", "app.kubernetes.io/version": "2.14.1", "pod-template-hash": "7d9c6b5f48"}
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
	for manager, size := range map[string]int{"kube-controller-manager": 400 + 500*containers, "kubelet": 700} {
		fields := metav1.NewFieldsV1(`{"f:` + strings.Repeat("x", size) + `":{}}`)
		pod.ManagedFields = append(pod.ManagedFields, metav1.ManagedFieldsEntry{Manager: manager, Operation: "Update", FieldsV1: fields})
	}
	pod.Spec.ServiceAccountName = "default"
	pod.Spec.Volumes = []corev1.Volume{{Name: "kube-api-access-x7k2p", Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
	}}}
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: taint, Operator: "Exists", Effect: "NoExecute"})
	}
	for _, condition := range []corev1.PodConditionType{"PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: "True", LastTransitionTime: metav1.NewTime(started)})
	}
	pod.Spec.Containers, pod.Status.ContainerStatuses = nil, nil
	for i := range containers {
		addContainer(pod, fmt.Sprint("container-", i))
	}
	return pod
}

func addContainer(pod *corev1.Pod, name string) {
	const image = "img.test/shop/checkout:2.14.1"
	port := 8080 + int32(len(pod.Spec.Containers))
	resources := Memory("256Mi", "512Mi")
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name: name, Image: image, Resources: *resources,
		Ports:          []corev1.ContainerPort{{ContainerPort: port, Protocol: "TCP"}},
		Env:            []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "info"}, {Name: "REGION", Value: "north"}, {Name: "POOL_SIZE", Value: "20"}},
		VolumeMounts:   []corev1.VolumeMount{{Name: "kube-api-access-x7k2p", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
		ReadinessProbe: &corev1.Probe{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(port)}},
	})
	pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: name, Image: image, ImageID: "sha256:" + strings.Repeat("b7", 32), ContainerID: "containerd://" + strings.Repeat("e1", 32),
		State:     corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}},
		Resources: resources, AllocatedResources: resources.Requests,
	})
}
