package httpbackoff

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzARouteIsMadeOfPiecesOfItsPath(f *testing.F) {
	for _, path := range []string{"", "/apis/", "/api/v1/namespaces/apis/pods/b/log", "/gateway/apis/a.b/v1/namespaces/c/d/e/proxy/api/v1/f"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		r := parseRoute(http.MethodGet, path)
		rest, found := strings.CutPrefix(path, r.api)
		for _, piece := range []string{r.namespace, r.resource, r.object, r.subresource} {
			if !found {
				break
			}
			_, rest, found = strings.Cut(rest, piece)
		}
		if !found || r.object != "" && !r.single {
			t.Errorf("%q gives %+v", path, r)
		}
	})
}

func FuzzRetryAfterIsBounded(f *testing.F) {
	f.Add("7", "")
	f.Add("Fri, 31 Dec 9999 00:00:00 GMT", "Sat, 01 Jan 2000 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, value, date string) {
		reply := failure{http.StatusTooManyRequests, http.Header{"Retry-After": {value}, "Date": {date}}}
		if wait := reply.retryAfter(func() time.Time { return time.Time{} }); wait > maxRetryAfter {
			t.Errorf("%q at %q asks for %v", value, date, wait)
		}
	})
}
