// Ratios reads the output of Go benchmarks and prints a Markdown table with the
// median of each workload for nodekit and for its peers. See package bench for
// how they are matched.
package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/perf/benchfmt"
)

func main() {
	table, err := tabulate(os.Stdin)
	if err != nil {
		fmt.Fprintln(os.Stderr, "ratios:", err)
		os.Exit(1)
	}
	fmt.Print(table)
}

const ours = "nodekit"

// A workload holds the samples of one benchmark in one unit.
type workload struct {
	name, unit string
	peers      []string
	samples    map[string][]float64 // by implementation
	allocs     []float64            // ours
}

func tabulate(benchmarks io.Reader) (string, error) {
	workloads, err := read(benchmarks)
	if err != nil {
		return "", err
	}
	lines := []string{"| Workload | nodekit | Allocations | Peer | Peer's figure | Ratio |", "|---|--:|--:|---|--:|--:|"}
	for _, w := range workloads {
		if len(w.samples[ours]) == 0 {
			return "", fmt.Errorf("%s has no impl=%s", w.name, ours)
		}
		own := median(w.samples[ours])
		row := fmt.Sprintf("| %s | %s | %s |", w.name, format(own, w.unit), format(median(w.allocs), ""))
		if len(w.peers) == 0 {
			lines = append(lines, row+" | | |")
		}
		for _, peer := range w.peers {
			theirs := median(w.samples[peer])
			lines = append(lines, fmt.Sprintf("%s %s | %s | %sx |", row, peer, format(theirs, w.unit), format(theirs/own, "")))
		}
	}
	return strings.Join(lines, "\n") + "\n", nil
}

func read(benchmarks io.Reader) ([]*workload, error) {
	var workloads []*workload
	reader := benchfmt.NewReader(benchmarks, "input")
	for reader.Scan() {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		name, impl := identify(result.Name)
		for _, value := range compared(result) {
			i := slices.IndexFunc(workloads, func(w *workload) bool { return w.name == name && w.unit == value.Unit })
			if i < 0 {
				i, workloads = len(workloads), append(workloads, &workload{name: name, unit: value.Unit, samples: map[string][]float64{}})
			}
			workloads[i].add(impl, value.Value, result)
		}
	}
	if err := reader.Err(); err != nil || len(workloads) > 0 {
		return workloads, err
	}
	return nil, errors.New("no benchmark results in the input")
}

func (w *workload) add(impl string, sample float64, result *benchfmt.Result) {
	if impl != ours && len(w.samples[impl]) == 0 {
		w.peers = append(w.peers, impl)
	}
	w.samples[impl] = append(w.samples[impl], sample)
	if allocs, ok := result.Value("allocs/op"); ok && impl == ours && w.unit == "sec/op" {
		w.allocs = append(w.allocs, allocs)
	}
}

func identify(full benchfmt.Name) (name, impl string) {
	base, parts := full.Parts()
	name, impl = string(base), ours
	for _, part := range parts {
		if peer, ok := strings.CutPrefix(string(part), "/impl="); ok {
			impl = peer
		} else if part[0] == '/' { // else it is the -N for GOMAXPROCS
			name += " " + string(part[1:])
		}
	}
	return name, impl
}

// compared returns a result's own metrics, or else its time.
func compared(result *benchfmt.Result) []benchfmt.Value {
	own := slices.DeleteFunc(slices.Clone(result.Values), func(v benchfmt.Value) bool {
		return v.Unit == "sec/op" || v.Unit == "B/op" || v.Unit == "allocs/op"
	})
	if len(own) > 0 {
		return own
	}
	return result.Values[:1]
}

func median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// format gives three significant digits, which is more than the noise allows.
func format(value float64, unit string) string {
	if math.IsNaN(value) {
		return ""
	}
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if kind, per, isTime := strings.Cut(unit, "sec"); isTime { // benchfmt turns ns into sec
		duration := time.Duration(math.Round(value * 1e9))
		return strings.TrimSpace(duration.String() + strings.TrimSuffix(per, "/op") + " " + strings.TrimSuffix(kind, "-"))
	}
	return strings.TrimSpace(strconv.FormatFloat(value, 'f', -1, 64) + " " + unit)
}
