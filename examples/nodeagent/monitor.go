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
	notRead                                   = "CapacityNotRead"

	fewFreePercent = 10
	manyKills      = 3
	killWindow     = 10 * time.Minute
	checkPeriod    = 500 * time.Millisecond
	startupTime    = 30 * time.Second
)

// monitor hands each record to the Event controller as it comes, and states both
// conditions once a period. Stating the same thing again writes nothing.
func (a *agent) monitor(ctx context.Context) error {
	var kills []time.Time
	started := time.Now()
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
		if pressure := addressCondition(a.addresses.Snapshot()); pressure.Reason != notRead || time.Since(started) > startupTime {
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

func addressCondition(snapshot ipmetrics.Snapshot) condition.Condition {
	state := func(status corev1.ConditionStatus, reason, message string) condition.Condition {
		return condition.Condition{Type: podIPPressure, Status: status, Reason: reason, Message: message}
	}
	if snapshot.Synced && !snapshot.FolderPresent {
		return state(corev1.ConditionUnknown, "NoAddressStore", "host-local has no folder for the network "+snapshot.Network)
	}
	c := state(corev1.ConditionUnknown, notRead, "The address store or the Node's pod CIDRs cannot be read")
	for i, usage := range []ipmetrics.Usage{snapshot.IPv4, snapshot.IPv6} {
		capacity, _ := usage.Capacity()
		if free, known := usage.Free(); known && free <= capacity/(100/fewFreePercent) {
			return state(corev1.ConditionTrue, "FewAddresses", fmt.Sprintf("%d of %d %s addresses are free", free, capacity, []string{"IPv4", "IPv6"}[i]))
		} else if known {
			c = state(corev1.ConditionFalse, "EnoughAddresses", "")
		}
	}
	if snapshot.IPv4.Outside+snapshot.IPv6.Outside > 0 {
		return state(corev1.ConditionUnknown, "AddressesOutsideRange", "The store has addresses outside the Node's pod CIDRs")
	}
	return c
}
