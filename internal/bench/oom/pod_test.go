package oom_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

// podMaker returns what makes the i-th pod of a Deployment. Each is decoded from
// protobuf, so it shares no memory with the others, as in a real client.
func podMaker(tb testing.TB, containers int) func(i int) *corev1.Pod {
	tb.Helper()
	wire, err := oomcase.DeploymentPod(containers).Marshal()
	testkit.Check(tb, err)
	return func(i int) *corev1.Pod {
		pod := &corev1.Pod{}
		if err := pod.Unmarshal(wire); err != nil {
			tb.Error(err)
		}
		pod.Name, pod.UID = fmt.Sprintf("checkout-7d9c6b5f48-%06d", i), uid(i)
		return pod
	}
}

func uid(i int) types.UID { return types.UID(fmt.Sprintf("%08x-a4dd-4777-aa4d-195ddb679bc1", i)) }
