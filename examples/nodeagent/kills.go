package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

const (
	frequentOOMKills corev1.NodeConditionType = "FrequentOOMKills"

	manyKills   = 3
	killWindow  = 10 * time.Minute
	countPeriod = time.Second
	// countTTL makes the condition Unknown when the kills cannot be seen for that long.
	countTTL = 2 * time.Minute
)

// A killCounter hands each record to the Event controller, and keeps FrequentOOMKills.
//
// A pod's status shows only its last kill, so after a restart the count can be too low
// for a whole window. It must not then call a sick node healthy.
type killCounter struct {
	observer   *oom.Observer
	events     *workqueuectl.Controller[oom.Record]
	conditions *condition.Manager
	started    time.Time
	history    cache.ResourceEventHandlerRegistration

	mu     sync.Mutex  // guards the two below
	kills  []time.Time // those that we know of
	unseen []time.Time // restarts before our own that may have been kills, at their latest time
}

func newKillCounter(observer *oom.Observer, pods *nodekit.Watch, events *workqueuectl.Controller[oom.Record], conditions *condition.Manager) (*killCounter, error) {
	k := &killCounter{observer: observer, events: events, conditions: conditions, started: time.Now()}
	var err error
	if k.history, err = pods.AddEventHandlerWithOptions(cache.ResourceEventHandlerDetailedFuncs{AddFunc: k.noteUnseen}, cache.HandlerOptions{}); err != nil {
		return nil, err
	}
	return k, conditions.Adopt(condition.Condition{Type: frequentOOMKills, Status: corev1.ConditionUnknown, Reason: "Starting", TTL: countTTL})
}

// noteUnseen counts the earlier ends of each container that was last ended by a kill.
func (k *killCounter) noteUnseen(obj any, beforeOurStart bool) {
	pod, ok := obj.(*corev1.Pod)
	if !ok || !beforeOurStart {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		last, earlier := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated), status.RestartCount
		if status.State.Running != nil {
			earlier-- // the end that we can see is one of its restarts
		}
		if last != nil && last.Reason == "OOMKilled" {
			for range min(earlier, manyKills) {
				k.unseen = append(k.unseen, last.FinishedAt.Time)
			}
		}
	}
}

// run states the condition once a period. Stating the same thing again writes nothing.
func (k *killCounter) run(ctx context.Context) error {
	for last := false; !last; {
		last = ctx.Err() != nil // one more round takes what is still pending
		current := k.observer.Err() == nil && k.history.HasSynced() && k.conditions.HasSynced()

		period, cancel := context.WithTimeout(ctx, countPeriod)
		for record := range k.observer.Records(period) {
			k.take(ctx, record)
		}
		<-period.Done() // Records ends early once the Observer has stopped
		cancel()

		if c, known := k.verdict(time.Now(), current); known {
			c.Type, c.TTL = frequentOOMKills, countTTL
			if err := k.conditions.Set(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *killCounter) take(ctx context.Context, record oom.Record) {
	klog.FromContext(ctx).Info("Out of memory", "kind", record.Kind, "pod", klog.KRef(record.Namespace, record.Pod), "container", record.Container)
	k.events.Add(record)
	// A ProcessKilled that has Exited has the time of its container's end, not of the kill.
	if record.Kind == oom.Killed || record.Kind == oom.ProcessKilled && !record.Exited {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.kills = append(k.kills, record.Time)
	}
}

// verdict returns the condition to state. current says that every kill that the pods
// show has been taken, and that the Node has been read.
func (k *killCounter) verdict(now time.Time, current bool) (c condition.Condition, known bool) {
	stored, _ := k.conditions.Get(frequentOOMKills)
	k.mu.Lock()
	defer k.mu.Unlock()
	expired := func(at time.Time) bool { return now.Sub(at) > killWindow }
	k.kills, k.unseen = slices.DeleteFunc(k.kills, expired), slices.DeleteFunc(k.unseen, expired)

	switch {
	case len(k.kills) >= manyKills:
		message := fmt.Sprintf("%d containers or processes were killed in the last %.0f minutes", len(k.kills), killWindow.Minutes())
		return condition.Condition{Status: corev1.ConditionTrue, Reason: "ManyKills", Message: message}, true
	case stored.Status == corev1.ConditionTrue && !expired(k.started):
		return stored, true // the last agent may have counted kills that we cannot see
	case !current:
		return c, false
	case len(k.kills)+len(k.unseen) >= manyKills:
		return condition.Condition{Status: corev1.ConditionUnknown, Reason: "KillsNotSeen", Message: "Containers restarted while no agent was watching"}, true
	}
	return condition.Condition{Status: corev1.ConditionFalse, Reason: "FewKills"}, true
}
