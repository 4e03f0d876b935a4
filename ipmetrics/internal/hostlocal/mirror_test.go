package hostlocal

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

var someAddr = netip.MustParseAddr("10.0.0.2")

func ownedBy(id string) Content { return Content{Owner: Owner{ContainerID: id}} }

// holding returns a listing with someAddr's file, or with none if id is "-".
func holding(id string) listing {
	if id == "-" {
		return listing{}
	}
	return listing{files: []addressFile{{someAddr, ownedBy(id), time.Unix(7, 0)}}}
}

// drain describes the changes since the last call, such as "released, allocated b timed".
func (m *mirror) drain() string {
	var texts []string
	for _, c := range m.changes {
		text := strings.TrimSpace([]string{"found", "allocated", "rewritten", "released"}[c.Kind] + " " + c.Content.Owner.ContainerID)
		if c.Timed {
			text += " timed"
		}
		texts = append(texts, text)
	}
	m.changes = nil
	return strings.Join(texts, ", ")
}

func TestWhatAScanMakesOfEachDifference(t *testing.T) {
	// The results are for a scan that is unseen, polled, delayed and watched.
	for _, test := range []struct {
		before, after string
		want          [4]string
	}{
		{"-", "-", [4]string{}},
		{"a", "a", [4]string{}},
		{"-", "a", [4]string{"allocated a", "allocated a timed", "allocated a", "disputed"}},
		{"a", "-", [4]string{"released", "released timed", "released", "disputed"}},
		{"a", "b", [4]string{"released, allocated b", "released, allocated b", "released, allocated b", "rewritten b"}},
		{"", "a", [4]string{"rewritten a", "rewritten a", "rewritten a", "rewritten a"}},
		{"a", "", [4]string{"rewritten", "rewritten", "rewritten", "rewritten"}},
	} {
		for since, want := range test.want {
			var m mirror
			m.scanned(holding(test.before), unseen)
			m.drain()
			m.scanned(holding(test.after), continuity(since))
			if got := m.drain() + strings.Repeat("disputed", len(m.disputed)); got != want {
				t.Errorf("from %q to %q with continuity %d: got %q, want %q", test.before, test.after, since, got, want)
			}
			if m.scanned(holding(test.after), continuity(since)); len(m.changes) > 0 {
				t.Errorf("from %q to %q with continuity %d: the same scan again gave %q", test.before, test.after, since, m.drain())
			}
		}
	}
}

func TestAnotherInterfaceOfOneContainerIsANewOwner(t *testing.T) {
	var m mirror
	m.scanned(holding("a"), unseen)
	next := holding("a")
	next.files[0].Owner.Interface = "net1"
	m.scanned(next, polled)
	if got, want := m.drain(), "found a, released, allocated a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheFirstScanFindsFilesAndEachKeepsItsTime(t *testing.T) {
	var m mirror
	m.scanned(holding("a"), unseen)
	m.scanned(holding("b"), unseen)
	want := []Change{
		{Kind: Found, Addr: someAddr, Content: ownedBy("a"), Modified: time.Unix(7, 0)},
		{Kind: Released, Addr: someAddr},
		{Kind: Allocated, Addr: someAddr, Content: ownedBy("b"), Modified: time.Unix(7, 0)},
	}
	if !slices.Equal(m.changes, want) {
		t.Errorf("got %v, want %v", m.changes, want)
	}
}

func TestAnEventThatChangesNothingIsNoChange(t *testing.T) {
	var m mirror
	m.scanned(listing{}, unseen)
	m.removed(someAddr, true)
	m.rewritten(someAddr, ownedBy("a"))
	m.created(someAddr, ownedBy("b"), false)
	m.created(someAddr, ownedBy("b"), true)
	m.created(someAddr, ownedBy("c"), true)
	m.removed(someAddr, true)
	if got, want := m.drain(), "allocated b, rewritten c, released timed"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestScansThatOvertakeEventsCountNothingTwice(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 3))
		var m mirror
		m.scanned(listing{}, unseen)
		var queue []bool // true for the event of a new file
		owner, happened := "-", 0
		handleOne := func() {
			if queue[0] {
				m.created(someAddr, ownedBy(owner), true)
			} else {
				m.removed(someAddr, true)
			}
			queue = queue[1:]
		}
		for step := range 40 {
			switch random.IntN(3) {
			case 0:
				allocates := owner == "-"
				if owner, queue, happened = "-", append(queue, allocates), happened+1; allocates {
					owner = fmt.Sprint(step)
				}
			case 1:
				m.scanned(holding(owner), watched)
			case 2:
				if len(queue) > 0 {
					handleOne()
				}
			}
		}
		for len(queue) > 0 {
			handleOne()
		}
		counted := slices.DeleteFunc(m.changes, func(c Change) bool { return c.Kind == Rewritten })
		if len(counted) != happened || len(m.disputed) > 0 || len(m.files) != happened%2 {
			t.Fatalf("seed %d: %d of %d changes were counted, with %d disputed", seed, len(counted), happened, len(m.disputed))
		}
	}
}

func TestAMarkerThatIsBeingRewrittenKeepsItsAddress(t *testing.T) {
	var m mirror
	marker := Marker{someAddr, time.Unix(7, 0)}
	m.scanned(listing{markers: map[string]Marker{"0": marker, "1": marker}}, unseen)
	m.scanned(listing{markers: map[string]Marker{"0": {}, "2": {}}}, watched)
	if want := map[string]Marker{"0": marker}; !maps.Equal(m.markers, want) {
		t.Errorf("got %v, want %v", m.markers, want)
	}
}

func TestAScanWithANewWatchSettlesEveryDispute(t *testing.T) {
	var m mirror
	m.scanned(listing{}, unseen)
	m.scanned(holding("a"), watched)
	m.scanned(holding("a"), unseen)
	if got := m.drain(); got != "allocated a" || len(m.disputed) > 0 {
		t.Errorf("got %q, with %d disputed", got, len(m.disputed))
	}
}
