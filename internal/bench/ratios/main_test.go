package main

import (
	"strings"
	"testing"
)

func TestMediansArePairedByName(t *testing.T) {
	got, err := tabulate(strings.NewReader(`
BenchmarkAdd/keys=10/impl=nodekit-2   	100	 10 ns/op	0 B/op	0 allocs/op
BenchmarkAdd/keys=10/impl=client-go-2 	100	 50 ns/op	8 B/op	1 allocs/op
BenchmarkAdd/keys=10/impl=nodekit-2   	100	 20 ns/op	0 B/op	0 allocs/op
BenchmarkAdd/keys=10/impl=nodekit-2   	100	900 ns/op	0 B/op	0 allocs/op
BenchmarkHeld/impl=nodekit-2          	1	  7 ns/op	30 B/key
BenchmarkHeld/impl=client-go-2        	1	  7 ns/op	90 B/key
BenchmarkBusy-2                       	1	  7 ns/op	5000 cpu-ns/op
BenchmarkAlone-2                      	1	  1234567 ns/op
`))
	want := `| Workload | nodekit | Allocations | Peer | Peer's figure | Ratio |
|---|--:|--:|---|--:|--:|
| Add keys=10 | 20ns | 0 | client-go | 50ns | 2.5x |
| Held | 30 B/key |  | client-go | 90 B/key | 3x |
| Busy | 5µs cpu |  | | | |
| Alone | 1.23ms |  | | | |
`
	if got != want || err != nil {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}

func TestInputWithoutOurResultsIsAnError(t *testing.T) {
	for _, input := range []string{"FAIL\n", "BenchmarkAdd/impl=client-go 1 5 ns/op\n"} {
		if table, err := tabulate(strings.NewReader(input)); err == nil {
			t.Errorf("%q gave no error and\n%s", input, table)
		}
	}
}
