package oom_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

const recordsHeader = `
# HELP nodekit_oom_records_total OOM kills and containers evicted for memory, whether delivered or dropped.
# TYPE nodekit_oom_records_total counter
`

func TestMetricsCountByKindAndNamespaceAcrossObservers(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	var logs testkit.Logs
	killPods(newObserver(t, oom.Options{Registerer: registry, MaxPending: 1, Logger: logs.Logger()}), "a", "b")
	successor := newObserver(t, oom.Options{Registerer: registry})
	successor.OnAdd(oomcase.Killed(newPod("history"), noon), true)
	killPods(successor, "c")
	feed(successor, oomcase.Event(oomcase.Pod(hostile, "d"), noon))

	testkit.Check(t, testutil.GatherAndCompare(registry, strings.NewReader(recordsHeader+`
nodekit_oom_records_total{kind="Evicted",namespace="a\"b'\n`+"\x1b[31m%s%d\uFFFD"+`"} 1
nodekit_oom_records_total{kind="OOMKilled",namespace="shop"} 3
# HELP nodekit_oom_records_dropped_total Records dropped because too many were waiting for the consumer.
# TYPE nodekit_oom_records_dropped_total counter
nodekit_oom_records_dropped_total 1
`)))
	problems, err := testutil.GatherAndLint(registry)
	testkit.Check(t, err)
	equal(t, problems, nil)
}

func TestOnlyQuietNamespacesLoseTheirSeries(t *testing.T) {
	registry, clock := prometheus.NewPedanticRegistry(), clocktest.NewFake(noon)
	observer := newObserver(t, oom.Options{Registerer: registry, Clock: clock})
	feed(observer, oomcase.Killed(oomcase.Pod("quiet", "a"), noon))
	for _, name := range numbers(3) {
		clock.Step(23 * time.Hour)
		killPods(observer, name)
	}
	testkit.Check(t, testutil.GatherAndCompare(registry, strings.NewReader(recordsHeader+`
nodekit_oom_records_total{kind="OOMKilled",namespace="shop"} 3
`), "nodekit_oom_records_total"))
}
