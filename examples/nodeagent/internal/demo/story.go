// Package demo plays a short story on an in-memory cluster, and prints what the
// agent makes of it.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// An Agent runs on cluster, serving on listener, until ctx ends.
type Agent func(ctx context.Context, cluster *Cluster, listener net.Listener) error

// Play runs agent through the story. It fails if the agent does not do its part.
// With no address, the agent serves on a free port of loopback.
func Play(ctx context.Context, out io.Writer, address string, agent Agent) (err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	root, err := os.MkdirTemp("", "nodeagent-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	cluster, err := newCluster(root)
	if err != nil {
		return err
	}

	s := &story{cluster, newTimeline(out), "http://" + listener.Addr().String()}
	s.lines.Print("This is a demo: the real agent, on an in-memory cluster with made-up CNI files and kernel log.\n" +
		"\"story\" is what the demo does, \"agent\" is the agent's log, and the rest is read back.")
	agentCtx, stopAgent := context.WithCancel(logr.NewContext(ctx, s.logger()))
	defer stopAgent()
	running, storyCtx := errgroup.WithContext(ctx)
	running.Go(func() error { return agent(agentCtx, cluster, listener) })
	running.Go(func() error {
		defer stopAgent()
		if err := s.tell(storyCtx); ctx.Err() == nil {
			return err
		}
		return nil // interrupted
	})
	if err := running.Wait(); err != nil {
		return err
	}
	s.say("story", "The agent has stopped in order, with nothing left to write.")
	return nil
}

type story struct {
	*Cluster
	*timeline
	url string
}

func (s *story) tell(ctx context.Context) error {
	for _, scene := range []struct {
		what   string
		act    func(context.Context) error
		awaits corev1.NodeConditionType
		status corev1.ConditionStatus
		events int // so far
	}{
		{"The agent starts, and finds the network in the node's CNI configuration.", s.startPods(0), "FrequentOOMKills", corev1.ConditionFalse, 0},
		{"Five pods start.", s.startPods(5), "PodIPPressure", corev1.ConditionFalse, 0},
		{"Seven more start, and the check finds that addresses run low.", s.startPods(7), "PodIPPressure", corev1.ConditionTrue, 0},
		{"The kernel kills a worker process, and then its container. No pod's status shows either.", s.killWorker, "FrequentOOMKills", corev1.ConditionFalse, 2},
		{"Another container is killed three times. The server fails the first Event.", s.killThrice, "FrequentOOMKills", corev1.ConditionTrue, 5},
		{"Another writer overwrites PodIPPressure with False.", s.overwritePressure, "PodIPPressure", corev1.ConditionTrue, 5},
		{"Four pods end and two start, one with an address just released.", s.replacePods, "PodIPPressure", corev1.ConditionFalse, 5},
	} {
		s.lines.Print()
		s.say("story", scene.what)
		if err := scene.act(ctx); err != nil {
			return err
		}
		if err := s.await(ctx, scene.awaits, scene.status, scene.events); err != nil {
			return fmt.Errorf("waiting for %s to be %s, and %d Events: %w", scene.awaits, scene.status, scene.events, err)
		}
	}
	s.lines.Print()
	return s.showMetrics(ctx, s.url+"/metrics")
}

// await waits until the Node has that status and there are that many Events, and prints
// what the Node has.
func (s *story) await(ctx context.Context, typ corev1.NodeConditionType, status corev1.ConditionStatus, events int) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 20*time.Second, false, func(ctx context.Context) (bool, error) {
		written, listErr := s.Client.Events(namespace).List(ctx, metav1.ListOptions{})
		stored, err := s.condition(ctx, typ)
		if err := errors.Join(listErr, err); err != nil || stored.Status != status || len(written.Items) != events {
			return false, err
		}
		s.say("Node", fmt.Sprintf("%s is %s (%s)", typ, status, stored.Reason))
		return true, nil
	})
}
