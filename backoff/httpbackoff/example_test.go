package httpbackoff_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/clock/clocktest"
)

func ExampleHosts_Wrap() {
	config := &rest.Config{Host: "https://cluster.example", Transport: replying(http.StatusServiceUnavailable)}

	hosts, err := httpbackoff.New(httpbackoff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	config.Wrap(hosts.Wrap)

	client, err := rest.HTTPClientFor(config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(call(context.Background(), client, http.MethodGet, config.Host+"/api/v1/pods"))
	// Output: 503 <nil>
}

// An aggregated API whose backend is down does not hold back the other APIs.
func ExampleHosts() {
	hosts, err := httpbackoff.New(httpbackoff.Options{Clock: clocktest.NewFake(time.Now())})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	metrics := parse("https://cluster.example/apis/metrics.k8s.io/v1beta1/pods")
	pods := parse("https://cluster.example/api/v1/pods")
	hosts.UpdateBackoffWithContext(ctx, metrics, nil, http.StatusServiceUnavailable)
	fmt.Println(hosts.CalculateBackoffWithContext(ctx, metrics) > 0, hosts.CalculateBackoffWithContext(ctx, pods) > 0)
	// Output: true false
}

// With this Key, any failure delays every request to its host.
func ExampleOptions_keyByHost() {
	hosts, err := httpbackoff.New(httpbackoff.Options{
		Policy: backoff.Policy{Initial: time.Minute},
		Key:    func(u *url.URL) string { return u.Host },
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	hosts.UpdateBackoffWithContext(ctx, parse("https://files.example/a"), nil, http.StatusInternalServerError)
	fmt.Println(hosts.CalculateBackoffWithContext(ctx, parse("https://files.example/b")) > 0)
	// Output: true
}
