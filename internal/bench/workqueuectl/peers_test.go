package workqueuectl_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

type config struct {
	workers int
	metrics bool
	// retryDelay, if set, is the one delay of all retries, and lifts the limit across
	// keys, which would hold both sides to ten retries a second.
	retryDelay time.Duration
}

type adder[K comparable] interface {
	Add(K)
	AddAfter(K, time.Duration)
}

// An impl starts a controller that lasts until the benchmark ends. None of them logs.
type impl[K comparable] struct {
	name  string
	start func(tb testing.TB, c config, handle func() error) adder[K]
}

func nodekit[K comparable]() impl[K] {
	return impl[K]{"nodekit", func(tb testing.TB, c config, handle func() error) adder[K] {
		tb.Helper()
		opts := workqueuectl.Options[K]{Workers: c.workers, Retry: backoff.Policy{Initial: c.retryDelay, Max: c.retryDelay}}
		if c.retryDelay > 0 {
			opts.RetryRate.PerSecond = workqueuectl.Unlimited
		}
		if c.metrics {
			opts.Registerer = prometheus.NewRegistry()
		}
		ctl, err := workqueuectl.New("bench", func(context.Context, K) (workqueuectl.Result, error) {
			return workqueuectl.Result{}, handle()
		}, opts)
		testkit.Check(tb, err)
		background(tb, ctl.Run)
		return ctl
	}}
}

// clientGo is the worker loop of Kubernetes' sample controller.
func clientGo[K comparable]() impl[K] {
	return impl[K]{"client-go", func(tb testing.TB, c config, handle func() error) adder[K] {
		tb.Helper()
		var queueConfig workqueue.TypedRateLimitingQueueConfig[K]
		if c.metrics {
			queueConfig.Name, queueConfig.MetricsProvider = "bench", provider{promauto.With(prometheus.NewRegistry())}
		}
		limiter := workqueue.DefaultTypedControllerRateLimiter[K]()
		if c.retryDelay > 0 {
			limiter = workqueue.NewTypedItemExponentialFailureRateLimiter[K](c.retryDelay, c.retryDelay)
		}
		queue := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, queueConfig)
		processNext := func() bool {
			key, shutdown := queue.Get()
			if shutdown {
				return false
			}
			defer queue.Done(key)
			if handle() != nil {
				queue.AddRateLimited(key)
			} else {
				queue.Forget(key)
			}
			return true
		}
		var workers sync.WaitGroup
		for range c.workers {
			workers.Go(func() {
				for more := true; more; {
					more = processNext()
				}
			})
		}
		tb.Cleanup(func() {
			queue.ShutDown()
			workers.Wait()
		})
		return queue
	}}
}

// controllerRuntime has its default priority queue, and metrics that it cannot turn off.
func controllerRuntime[K comparable]() impl[K] {
	return impl[K]{"controller-runtime", func(tb testing.TB, c config, handle func() error) adder[K] {
		tb.Helper()
		queues := make(chan adder[K], 1)
		startControllerRuntime(tb, c.workers, handle, source.TypedFunc[K](
			func(_ context.Context, queue workqueue.TypedRateLimitingInterface[K]) error {
				queues <- queue
				return nil
			}))
		return <-queues
	}}
}

func startControllerRuntime[K comparable](tb testing.TB, workers int, handle func() error, events source.TypedSource[K]) {
	tb.Helper()
	ctl, err := controller.NewTypedUnmanaged("bench", controller.TypedOptions[K]{
		SkipNameValidation:      new(true),
		MaxConcurrentReconciles: workers,
		LogConstructor:          func(*K) logr.Logger { return logr.Discard() },
		Reconciler: reconcile.TypedFunc[K](func(context.Context, K) (reconcile.Result, error) {
			return reconcile.Result{}, handle()
		}),
	})
	testkit.Check(tb, err)
	testkit.Check(tb, ctl.Watch(events))
	background(tb, ctl.Start)
}

func background(tb testing.TB, run func(context.Context) error) {
	tb.Helper()
	result := make(chan error)
	go func() { result <- run(klog.NewContext(tb.Context(), logr.Discard())) }()
	tb.Cleanup(func() { testkit.Check(tb, <-result) })
}

// provider gives client-go's queue the metrics that Kubernetes gives it.
type provider struct{ promauto.Factory }

func (p provider) gauge(name string) prometheus.Gauge {
	return p.NewGauge(prometheus.GaugeOpts{Name: name})
}

func (p provider) histogram(name string) prometheus.Histogram {
	return p.NewHistogram(prometheus.HistogramOpts{Name: name, Buckets: prometheus.ExponentialBuckets(10e-9, 10, 10)})
}

func (p provider) NewDepthMetric(string) workqueue.GaugeMetric { return p.gauge("depth") }

func (p provider) NewAddsMetric(string) workqueue.CounterMetric {
	return p.NewCounter(prometheus.CounterOpts{Name: "adds_total"})
}

func (p provider) NewRetriesMetric(string) workqueue.CounterMetric {
	return p.NewCounter(prometheus.CounterOpts{Name: "retries_total"})
}

func (p provider) NewLatencyMetric(string) workqueue.HistogramMetric { return p.histogram("queue") }

func (p provider) NewWorkDurationMetric(string) workqueue.HistogramMetric { return p.histogram("work") }

func (p provider) NewUnfinishedWorkSecondsMetric(string) workqueue.SettableGaugeMetric {
	return p.gauge("unfinished")
}

func (p provider) NewLongestRunningProcessorSecondsMetric(string) workqueue.SettableGaugeMetric {
	return p.gauge("longest")
}
