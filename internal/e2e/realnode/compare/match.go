package compare

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// tolerance is how far a record's time may be from its kill. A status has the time at
// which the runtime noticed.
const tolerance = 15 * time.Second

// A record is oomwatch's JSON, read as a user's program would, or an Event of the agent.
type record struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	Container string    `json:"container"`
	Process   string    `json:"process"`
	Limit     string    `json:"limitReached"`
	ExitCode  *int      `json:"exitCode"`

	seen time.Time
}

func (r record) container() capture.Container {
	return capture.Container{Namespace: r.Namespace, Pod: r.Pod, Name: r.Container}
}

func (r record) String() string {
	return fact{kind: r.Kind, container: r.container(), at: r.Time}.String()
}

// describes reports whether r can be the record of f.
func (r record) describes(f fact) bool {
	// The API gives these no time of the kill, and an eviction has no single one.
	untimed := r.Kind == evicted || r.Container == "" || r.Kind == processKilled && r.ExitCode != nil
	return r.Kind == f.kind && r.container() == f.container && (untimed || r.Time.Sub(f.at).Abs() <= tolerance)
}

// A verdict is how one watcher's records fit the facts.
type verdict struct {
	found  map[int]record // by the index of the fact
	missed []fact
	twice  []record
	wrong  []string // records of nothing that happened, or with a wrong detail
}

// match gives each record the nearest fact that it describes and that has none yet.
func match(facts []fact, records []record) verdict {
	v, ids := verdict{found: map[int]record{}}, map[string]bool{}
	for _, r := range records {
		nearest := v.nearestFree(facts, r)
		switch {
		case ids[r.ID], nearest < 0 && slices.ContainsFunc(facts, r.describes):
			v.twice = append(v.twice, r)
		case nearest < 0:
			v.wrong = append(v.wrong, r.String()+" did not happen")
		default:
			v.found[nearest] = r
		}
		ids[r.ID] = true
	}
	v.putInOrder(facts)
	for i, f := range facts {
		if r, found := v.found[i]; found {
			v.checkDetail(r, "process", r.Process, f.process)
			v.checkDetail(r, "limit", r.Limit, f.limit)
		} else if !f.hidden {
			v.missed = append(v.missed, f)
		}
	}
	return v
}

// putInOrder pairs a container's killed processes with their records in the order of
// arrival. In a burst the kills are closer together than a record's time is exact.
func (v *verdict) putInOrder(facts []fact) {
	indexes := map[capture.Container][]int{}
	for i, f := range facts {
		if f.kind == processKilled && v.found[i].Process != "" {
			indexes[f.container] = append(indexes[f.container], i)
		}
	}
	for _, group := range indexes {
		var records []record
		for _, i := range group {
			records = append(records, v.found[i])
		}
		slices.SortStableFunc(records, func(a, b record) int { return a.seen.Compare(b.seen) })
		for n, i := range group {
			v.found[i] = records[n]
		}
	}
}

func (v *verdict) nearestFree(facts []fact, r record) int {
	distance := func(f fact) time.Duration { return r.Time.Sub(f.at).Abs() }
	nearest := -1
	for i, f := range facts {
		_, taken := v.found[i]
		// A record that names the process comes from a report, which a hidden kill lacks.
		if !taken && r.describes(f) && (!f.hidden || r.Process == "") && (nearest < 0 || distance(f) < distance(facts[nearest])) {
			nearest = i
		}
	}
	return nearest
}

// checkDetail lets a record leave out what it does not know.
func (v *verdict) checkDetail(r record, name, got, want string) {
	if got != "" && want != "" && got != want {
		v.wrong = append(v.wrong, fmt.Sprintf("%s has the %s %q, not %q", r, name, got, want))
	}
}

func (v *verdict) faults() (faults []string) {
	for _, f := range v.missed {
		faults = append(faults, "missed "+f.String())
	}
	for _, r := range v.twice {
		faults = append(faults, "repeated "+r.String())
	}
	return append(faults, v.wrong...)
}

// delays returns the times from each kill of that kind to its record, in rising order.
func (v *verdict) delays(facts []fact, kind string) (delays []time.Duration) {
	for i, r := range v.found {
		if facts[i].kind == kind {
			delays = append(delays, r.seen.Sub(facts[i].at))
		}
	}
	slices.Sort(delays)
	return delays
}
