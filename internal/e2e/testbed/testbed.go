// Package testbed starts the real components that the end-to-end tests run on:
// kube-apiserver with etcd, the host-local plugin, and our own programs. All of
// them listen on loopback and end with the test that started them.
package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. It is long
// because a busy machine is no failure.
const Patience = 90 * time.Second

// Eventually fails the test unless check returns nil within Patience.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			tb.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Go calls run in the background, until stop is called or the test ends. An
// error from run fails the test.
func Go(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			tb.Errorf("Run: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	tb.Cleanup(stop)
	return stop
}

// Check fails the test at once if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Component returns the path of a program that hack/e2e.sh provides.
func Component(tb testing.TB, name string) string {
	tb.Helper()
	path, err := component(name)
	Check(tb, err)
	return path
}

func component(name string) (string, error) {
	path := filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name)
	if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) {
		return "", fmt.Errorf("no %s in $KUBEBUILDER_ASSETS: run these tests with hack/e2e.sh, which fetches it", name)
	}
	return path, nil
}

// Root returns the top folder of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := filepath.Abs("../../..") // every suite is a folder of internal/e2e
	Check(tb, err)
	return dir
}
