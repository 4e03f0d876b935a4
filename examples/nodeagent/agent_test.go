package main

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/examples/nodeagent/internal/demo"
	"github.com/nodekit/nodekit/oom"
)

func TestTheDemoShowsWhatTheAgentDid(t *testing.T) {
	var out strings.Builder
	if err := demo.Play(t.Context(), &out, "", runInDemo); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"This is a demo": 1, "1 of 13 IPv4 addresses are free": 1, "Handler failed": 1, "Event written": 5,
		`Process \"worker\" was killed in container app`: 1, `nodekit_ip_addresses_capacity{family="ipv4",network="demo"} 13`: 1,
		`nodekit_condition_repairs_total{node="demo-node"} 1`: 1,
	} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d, in\n%s", text, got, want, &out)
		}
	}
}

func TestTheDemoFailsWithItsAgentAndPrintsItsLogAsText(t *testing.T) {
	var out strings.Builder
	broken := errors.New("broken")
	err := demo.Play(t.Context(), &out, "", func(ctx context.Context, _ *demo.Cluster, listener net.Listener) error {
		klog.FromContext(ctx).Info("Out of memory", "container", "a\x1b[2J\nb")
		return errors.Join(broken, listener.Close())
	})
	if !errors.Is(err, broken) || !strings.Contains(out.String(), `container=a\x1b[2J\nb`) {
		t.Errorf("got %v and %q", err, &out)
	}
}

func TestOnlyAHopelessEventIsGivenUp(t *testing.T) {
	events := corev1.Resource("events")
	terminating := apierrors.NewForbidden(events, "", errors.New("terminating"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for _, tc := range []struct {
		reply             error
		failed, permanent bool
	}{
		{reply: apierrors.NewAlreadyExists(events, "oom")},
		{reply: apierrors.NewTooManyRequests("busy", 1), failed: true},
		{reply: apierrors.NewForbidden(events, "", errors.New("no role yet")), failed: true},
		{reply: apierrors.NewNotFound(corev1.Resource("namespaces"), "gone"), failed: true, permanent: true},
		{reply: terminating, failed: true, permanent: true},
	} {
		client := fake.NewClientset()
		client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, tc.reply })
		_, err := eventWriter(client.CoreV1())(t.Context(), oom.Record{Namespace: "shop"})
		if (err != nil) != tc.failed || backoff.IsPermanent(err) != tc.permanent {
			t.Errorf("%v: got %v, permanent: %v", tc.reply, err, backoff.IsPermanent(err))
		}
	}
}

func TestEachKindOfRecordHasItsEvent(t *testing.T) {
	for want, record := range map[string]oom.Record{
		"OOMKilled: Container %s was killed with a memory limit of 1Gi":                                   {Kind: oom.Killed, Container: "%s", LimitBytes: 1 << 30},
		"OOMKilled: Container app was killed with no memory limit":                                        {Kind: oom.Killed, Container: "app"},
		"EvictedForMemory: Container app was using 2Ki":                                                   {Kind: oom.Evicted, Container: "app", UsageBytes: 2048},
		"OOMKilled: The pod's sandbox was killed":                                                         {Kind: oom.Killed, Role: oom.Sandbox},
		"ProcessOOMKilled: A process was killed while container app ran with no memory limit":             {Kind: oom.ProcessKilled, Container: "app"},
		`ProcessOOMKilled: Process "a\nb" was killed in container (not named), which has no memory limit`: {Kind: oom.ProcessKilled, Process: "a\nb"},
		"EvictedForMemory: The node was low on memory":                                                    {Kind: oom.Evicted},
	} {
		if event := eventFor(record); event.Reason+": "+event.Message != want {
			t.Errorf("got %s: %s, want %s", event.Reason, event.Message, want)
		}
	}
}
