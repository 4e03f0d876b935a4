package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
)

const (
	podIPPressure    corev1.NodeConditionType = "PodIPPressure"
	frequentOOMKills corev1.NodeConditionType = "FrequentOOMKills"

	fewFreePercent = 10
	manyKills      = 3
	killWindow     = 10 * time.Minute
	checkPeriod    = 500 * time.Millisecond
)

// monitor hands each record to the Event controller as it comes, and states both
// conditions once a period. Stating the same thing again writes nothing.
func (a *agent) monitor(ctx context.Context) error {
	var kills []time.Time
	for last := false; !last; {
		last = ctx.Err() != nil // one more round takes what is still pending
		historyKnown := a.kills.HasSynced()

		period, cancel := context.WithTimeout(ctx, checkPeriod)
		for record := range a.kills.Records(period) {
			klog.FromContext(ctx).Info("Out of memory", "kind", record.Kind, "pod", klog.KRef(record.Namespace, record.Pod), "container", record.Container)
			a.events.Add(record)
			if record.Kind == oom.Killed {
				kills = append(kills, record.Time)
			}
		}
		cancel()
		kills = slices.DeleteFunc(kills, func(at time.Time) bool { return time.Since(at) > killWindow })

		// What is not known yet is not stated, so a restart keeps what the Node has.
		if historyKnown {
			if err := a.conditions.Set(killCondition(len(kills))); err != nil {
				return err
			}
		}
		if pressure, known := addressCondition(a.addresses.Snapshot()); known {
			if err := a.conditions.Set(pressure); err != nil {
				return err
			}
		}
	}
	return nil
}

func killCondition(kills int) condition.Condition {
	c := condition.Condition{Type: frequentOOMKills, Status: corev1.ConditionFalse, Reason: "FewKills"}
	if kills >= manyKills {
		c.Status, c.Reason = corev1.ConditionTrue, "ManyKills"
		c.Message = fmt.Sprintf("%d containers were killed in the last %.0f minutes", kills, killWindow.Minutes())
	}
	return c
}

func addressCondition(snapshot ipmetrics.Snapshot) (c condition.Condition, known bool) {
	// If the figures cease to be known, the TTL turns the condition to Unknown.
	c = condition.Condition{Type: podIPPressure, Status: corev1.ConditionFalse, Reason: "EnoughAddresses", TTL: time.Minute}
	if snapshot.Synced && !snapshot.FolderPresent {
		c.Status, c.Reason, c.Message = corev1.ConditionUnknown, "NoAddressStore", "host-local has no folder for the network "+snapshot.Network
		return c, true
	}
	for i, usage := range []ipmetrics.Usage{snapshot.IPv4, snapshot.IPv6} {
		capacity, _ := usage.Capacity()
		free, hasRange := usage.Free()
		if hasRange && free <= capacity/(100/fewFreePercent) {
			c.Status, c.Reason = corev1.ConditionTrue, "FewAddresses"
			c.Message = fmt.Sprintf("%d of %d %s addresses are free", free, capacity, []string{"IPv4", "IPv6"}[i])
			return c, true
		}
		known = known || hasRange
	}
	return c, known
}
