package main

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestEachFileIsTriedAsOftenAsItsFailuresDeserve(t *testing.T) {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		server := httptest.NewTestServer(t, flakyFiles())
		testkit.Check(t, run(t.Context(), server.Client(), "http://files.example", &out))
	})
	for line, want := range map[string]int{
		"/flaky    503": 4, "/flaky    done": 1, "/limited  429": 1, "0.50s  /limited  done": 1, "/missing  404": 1, "/missing  gave up": 1,
	} {
		if got := strings.Count(out.String(), line); got != want {
			t.Errorf("%q appears %d times, want %d, in\n%s", line, got, want, &out)
		}
	}
}
