// Retry downloads three files from a flaky server of its own, each with its own
// backoff, and prints every attempt. It needs nothing installed:
//
//	go run ./examples/retry
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/examples/internal/cli"
)

func main() {
	cli.Main(func(ctx context.Context) error {
		server := httptest.NewServer(flakyFiles())
		defer server.Close()
		return run(ctx, server.Client(), server.URL, os.Stdout)
	})
}

func run(ctx context.Context, client *http.Client, server string, out io.Writer) error {
	files, err := backoff.New[string](backoff.Options{Policy: backoff.Policy{Initial: 50 * time.Millisecond, Max: time.Second}})
	if err != nil {
		return err
	}

	start, lines := time.Now(), log.New(out, "", 0)
	report := func(file, news string) { lines.Printf("%5.2fs  %-9s %s", time.Since(start).Seconds(), file, news) }
	var downloads sync.WaitGroup
	for _, file := range []string{"/flaky", "/limited", "/missing"} {
		downloads.Go(func() {
			err := files.Retry(ctx, file, func(ctx context.Context) error {
				err := download(ctx, client, server+file)
				if err != nil {
					report(file, err.Error())
				}
				return err
			})
			if err != nil {
				report(file, "gave up")
			} else {
				report(file, "done")
			}
		})
	}
	downloads.Wait()
	return nil
}

// download tells Retry which failures are hopeless and which need a longer wait.
func download(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return backoff.Permanent(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch failure := errors.New(response.Status); response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		return backoff.Permanent(failure)
	case http.StatusTooManyRequests:
		return backoff.RetryAfter(fmt.Errorf("%w: waiting half a second", failure), time.Second/2)
	default:
		return failure
	}
}

func flakyFiles() http.Handler {
	failing := func(times int64, code int) http.HandlerFunc {
		var requests atomic.Int64
		return func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) <= times {
				w.WriteHeader(code)
			}
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/flaky", failing(4, http.StatusServiceUnavailable))
	mux.Handle("/limited", failing(1, http.StatusTooManyRequests))
	return mux
}
