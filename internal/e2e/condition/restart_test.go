package condition_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestARestartShowsASickNodeAsSickThroughoutAndIsNoTransition(t *testing.T) {
	n, user := newNode(t), agent(t)
	n.patch(`[{"type":"DiskFailing","status":"True","message":"before","lastTransitionTime":"2017-07-14T02:40:00Z"},{"type":"Adopted","status":"True"}]`)
	events, results := n.watch(user), make(chan error)
	var heard []string
	m, stop := n.manage(user, condition.Options{OnTransition: func(old, cur condition.Condition) {
		heard = append(heard, fmt.Sprint(cur.Type, " ", old.Status, ">", cur.Status))
	}})
	testbed.Check(t, m.Adopt(condition.Condition{Type: "Adopted", Status: no}))
	testbed.Check(t, m.AddCheck(condition.Check{Type: disk, Every: time.Millisecond, Timeout: time.Hour, HealAfter: 2, Probe: func(ctx context.Context) error {
		select {
		case err := <-results:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}}))
	results <- nil // a blip
	results <- errors.New("after")
	events.until(func(c corev1.NodeCondition) bool {
		equal(t, "status", c.Status, yes)
		equal(t, "transition time", c.LastTransitionTime, longAgo)
		return c.Message == "after"
	})
	results <- nil
	results <- nil
	n.await(disk, no)
	stop()
	equal(t, "the adopted type", find(n.get(), "Adopted").Status, yes)
	equal(t, "heard", fmt.Sprint(heard), "[DiskFailing True>False]")
}

func TestARestartIntoSilenceEndsInUnknownButLeavesTheNetworkUnavailable(t *testing.T) {
	n := newNode(t)
	n.patch(`[{"type":"DiskFailing","status":"False"},{"type":"NetworkUnavailable","status":"True"}]`)
	m, _ := n.manage(agent(t), condition.Options{})
	for _, typ := range []corev1.NodeConditionType{corev1.NodeNetworkUnavailable, disk} {
		testbed.Check(t, m.Adopt(condition.Condition{Type: typ, Status: no, TTL: time.Second}))
	}
	n.await(disk, corev1.ConditionUnknown)
	got := find(n.get(), corev1.NodeNetworkUnavailable)
	equal(t, "NetworkUnavailable", string(got.Status)+" "+got.Reason, "True TTLExpired")
}

func TestInARollingUpdateARetiredTypeEndsUpRemoved(t *testing.T) {
	n, user := newNode(t), agent(t)
	old, stopOld := n.manage(user, condition.Options{})
	store(t, old, failing)
	next, _ := n.manage(user, condition.Options{})
	awaitErr(t, next, isNil)
	testbed.Check(t, next.Remove(disk))
	awaitErr(t, old, func(err error) bool {
		testbed.Check(t, next.Err())
		return err != nil && strings.Contains(err.Error(), "keeps changing DiskFailing")
	})
	stopOld() // its final flush puts the type back
	testbed.Check(t, next.Err())
	n.await(disk, "")
}
