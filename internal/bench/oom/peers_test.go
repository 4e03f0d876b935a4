package oom_test

import (
	corev1 "k8s.io/api/core/v1"
	vpa "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/input/oom"
	"k8s.io/client-go/tools/cache"
)

// autoscaler is the Vertical Pod Autoscaler's observer, which takes Events through
// a method of their own.
type autoscaler struct{ vpa.Observer }

func newAutoscaler() autoscaler { return autoscaler{vpa.NewObserver()} }

func (a autoscaler) OnAdd(obj any, isInInitialList bool) {
	if event, ok := obj.(*corev1.Event); ok {
		a.OnEvent(event)
	} else {
		a.Observer.OnAdd(obj, isInInitialList)
	}
}

func (a autoscaler) take() { <-a.GetObservedOomsChannel() }

// floor is the least that any observer must do: look at each termination.
type floor struct {
	cache.ResourceEventHandlerFuncs
	kills int
}

func (f *floor) OnUpdate(_, newObj any) {
	pod, ok := newObj.(*corev1.Pod)
	if !ok {
		return
	}
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		if oomKilled(status.State.Terminated) || oomKilled(status.LastTerminationState.Terminated) {
			f.kills++
		}
	}
}

func oomKilled(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason == "OOMKilled"
}
