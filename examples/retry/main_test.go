package main

import (
	"strings"
	"testing"
)

func TestEachFileIsTriedAsOftenAsItsFailuresDeserve(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]int{
		"/flaky    503": 4, "/flaky    done": 1, "/limited  429": 1, "/limited  done": 1, "/missing  404": 1, "/missing  gave up": 1,
	} {
		if got := strings.Count(out.String(), line); got != want {
			t.Errorf("%q appears %d times, want %d, in\n%s", line, got, want, &out)
		}
	}
}
