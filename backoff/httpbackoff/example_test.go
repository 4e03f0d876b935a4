package httpbackoff_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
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
	fmt.Println(get(context.Background(), client, config.Host+"/api/v1/pods"))
	fmt.Println(hosts.CalculateBackoffWithContext(context.Background(), parse(config.Host)) > 0)
	// Output:
	// 503 <nil>
	// true
}

// A client that calls many APIs keeps one that fails, such as an aggregated API
// whose backend is down, from holding back the others.
func ExampleOptions_keyByAPIGroup() {
	hosts, err := httpbackoff.New(httpbackoff.Options{Key: func(u *url.URL) string {
		_, path, _ := strings.Cut(u.Path, "/apis/") // empty for the core group
		group, _, _ := strings.Cut(path, "/")
		return u.Host + "/" + group
	}})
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
