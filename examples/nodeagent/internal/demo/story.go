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
	store, err := os.MkdirTemp("", "nodeagent-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(store)) }()
	cluster, err := newCluster(store)
	if err != nil {
		return err
	}

	s := &story{cluster, newTimeline(out), "http://" + listener.Addr().String()}
	s.lines.Print("This is a demo: the real agent, on an in-memory cluster and a temporary address store.\n" +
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
	}{
		{"The agent starts on a node with the pod range " + podRange + ".", s.startPods(0), "FrequentOOMKills", corev1.ConditionFalse},
		{"Five pods start.", s.startPods(5), "PodIPPressure", corev1.ConditionFalse},
		{"Seven more start, and addresses run low.", s.startPods(7), "PodIPPressure", corev1.ConditionTrue},
		{"A container is killed three times. The server fails the first Event.", s.killThrice, "FrequentOOMKills", corev1.ConditionTrue},
		{"Another writer overwrites PodIPPressure with False.", s.overwritePressure, "PodIPPressure", corev1.ConditionTrue},
		{"Four pods end and two start, one with an address just released.", s.replacePods, "PodIPPressure", corev1.ConditionFalse},
	} {
		s.lines.Print()
		s.say("story", scene.what)
		if err := scene.act(ctx); err != nil {
			return err
		}
		if err := s.await(ctx, scene.awaits, scene.status); err != nil {
			return fmt.Errorf("waiting for %s to be %s: %w", scene.awaits, scene.status, err)
		}
	}
	s.lines.Print()
	return s.showMetrics(ctx, s.url+"/metrics")
}

// await waits until the Node has that status, and prints what it has.
func (s *story) await(ctx context.Context, typ corev1.NodeConditionType, status corev1.ConditionStatus) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 10*time.Second, false, func(ctx context.Context) (bool, error) {
		stored, err := s.condition(ctx, typ)
		if stored.Status == status {
			s.say("Node", fmt.Sprintf("%s is %s (%s)", typ, status, stored.Reason))
		}
		return stored.Status == status, err
	})
}
