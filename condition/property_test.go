package condition_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestWhateverHappensTheNodeEndsUpAsWantedWithinTheLimits(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &model{random: rand.New(rand.NewPCG(seed, 0)), types: map[corev1.NodeConditionType]*modelType{}}
			// Without a heartbeat, which would hide a change that the Manager forgot.
			inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
				m.rig = r
				r.run()
				for range 150 {
					if m.random.IntN(2) == 0 {
						m.use()
					} else {
						m.disturb()
					}
					synctest.Sleep(time.Duration(m.random.IntN(3)) * time.Duration(m.random.IntN(2000)) * time.Millisecond)
				}
				// First all is mended but one type's refusal, which must hold up no other.
				heal(r.server)
				r.server.admit(deny(errDenied, "T0"))
				synctest.Sleep(20 * time.Minute)
				m.wantAllBut("T0")
				r.server.admit(nil)
				synctest.Sleep(5 * time.Minute)
				m.wantAllBut("")

				r.check(r.Err())
				equal(r.t, "Ready", r.server.stored(corev1.NodeReady), ready)
				wantTotalRate(r.t, r.server.writes())
				equal(r.t, "requests in flight", r.server.maxInFlight, 1)

				settled := len(r.server.sent())
				synctest.Sleep(time.Hour)
				r.check(r.stop())
				equal(r.t, "patches once settled", len(r.server.sent()), settled)
				for line := range strings.Lines(r.heard.String()) {
					_, change, _ := strings.Cut(strings.TrimSpace(line), " ")
					if old, cur, _ := strings.Cut(change, ">"); old == cur {
						r.t.Errorf("heard %q", line)
					}
				}
			})
		})
	}
}

// A model calls the Manager at random, and knows what the Node must end up with.
type model struct {
	*rig
	random *rand.Rand
	types  map[corev1.NodeConditionType]*modelType // those that are managed
}

type modelType struct {
	condition.Condition      // without a Status if it is removed or adopted
	adopted             bool // it must have some status
	checked             bool
	sinceIsOurs         bool // otherwise the Node may have had that status already
}

func (m *model) randomType() corev1.NodeConditionType {
	return corev1.NodeConditionType("T" + strconv.Itoa(m.random.IntN(4)))
}

func (m *model) use() {
	typ := m.randomType()
	was := m.types[typ]
	c := condition.Condition{Type: typ, Status: flip(m.random.IntN(2)), Message: strconv.Itoa(m.random.IntN(2))}
	switch choice := m.random.IntN(12); {
	case choice < 2:
		m.remove(typ)
		m.types[typ] = &modelType{Type: typ}
	case choice < 4:
		m.flushAndVerify()
	case choice == 4:
		m.check(m.Release(typ))
		delete(m.types, typ)
	case was != nil && was.checked:
		testkit.ErrorContains(m.t, m.Set(c), "has a check")
	case choice == 5 && was == nil:
		m.check(m.Adopt(c))
		m.types[typ] = &modelType{Type: typ, adopted: true}
	case choice == 6:
		m.addCheck(condition.Check{Type: typ, Healthy: c.Status, Probe: returns(nil), Every: 10 * time.Minute})
		m.types[typ] = &modelType{Type: typ, Status: c.Status, checked: true}
	default:
		m.put(c)
		c.Since = time.Now()
		next := &modelType{Condition: c, sinceIsOurs: was != nil && !was.adopted}
		if was != nil && was.Status == c.Status {
			next.Since, next.sinceIsOurs = was.Since, was.sinceIsOurs
		}
		m.types[typ] = next
	}
}

// flushAndVerify checks that a change is on the Node if Flush says that it is stored.
func (m *model) flushAndVerify() {
	const typ = "Flushed" // nobody else writes it, though admission may strip it
	message := strconv.Itoa(m.random.Int())
	m.put(condition.Condition{Type: typ, Status: yes, Message: message})
	if m.flush(5*time.Second) == nil { // the server may be down
		equal(m.t, "after Flush", m.server.stored(typ).Message, message)
	}
}

func (m *model) wantAllBut(refused corev1.NodeConditionType) {
	for typ, want := range m.types {
		stored := m.server.stored(typ)
		got, _ := m.Get(typ)
		switch {
		case typ == refused:
			continue
		case want.adopted && stored.Status != "":
			want = &modelType{Status: got.Status, Message: got.Message}
		case want.adopted:
			m.t.Errorf("%s was adopted, and is missing", typ)
		case want.sinceIsOurs:
			equal(m.t, "Since", got.Since, want.Since)
		}
		equal(m.t, string(typ), fmt.Sprint(stored.Status, stored.Message), fmt.Sprint(want.Status, want.Message))
		equal(m.t, "transition time", stored.LastTransitionTime.Unix(), got.Since.Unix())
	}
}

func (m *model) disturb() {
	s := m.server
	switch m.random.IntN(15) {
	case 0:
		s.erase(m.randomType())
	case 1:
		s.overwrite(m.randomType(), func(c *corev1.NodeCondition) { c.Status = unknown })
	case 2:
		s.put(m.randomType(), flip(m.random.IntN(2)))
	case 3:
		s.deleteNode()
	case 4:
		s.create(ready)
	case 5:
		s.inject([]fault{hang, storeThenHang, failWith(errInternal), failWith(errForbidden), s.slow(time.Second)}[m.random.IntN(5)])
	case 6:
		s.breakWatch([]error{nil, errInternal, errForbidden}[m.random.IntN(3)])
	case 7:
		s.admit([]rule{deny(errDenied, m.randomType(), m.randomType()), strip(m.randomType()), strip("Flushed"), nil}[m.random.IntN(4)])
	case 8:
		s.lag(true)
	case 9, 10:
		s.deliverOne()
	default:
		heal(s)
	}
}

func heal(s *server) {
	s.inject(nil)
	s.locked(func() { s.watchErr = nil })
	for s.deliverOne() {
		synctest.Wait()
	}
	s.lag(false)
	if s.conditions() == nil {
		s.create(ready)
	}
}

func TestNothingGrowsInAWeekOfChurn(t *testing.T) {
	clock := clocktest.NewFake(time.Now())
	inBubble(t, condition.Options{Clock: clock}, func(r *rig) {
		r.run()
		var held, goroutines int
		const roundsADay = 24 * 4
		for round := range 7 * roundsADay {
			r.put(condition.Condition{Type: corev1.NodeConditionType(fmt.Sprint("T", round)), Status: yes, TTL: time.Minute})
			r.remove(corev1.NodeConditionType(fmt.Sprint("T", round-2)))
			if round%10 == 0 {
				r.server.create(ready)
				r.server.breakWatch(nil)
			}
			synctest.Wait()
			clock.Step(24 * time.Hour / roundsADay)
			synctest.Wait()

			if round < 3*roundsADay { // by then it remembers as many removed types as it may
				held, goroutines = max(held, r.Held()), max(goroutines, runtime.NumGoroutine())
			} else if r.Held() > held || runtime.NumGoroutine() > goroutines+10 { // some may be on their way out
				r.t.Fatalf("round %d: %d elements and %d goroutines, after %d and %d in the first days",
					round, r.Held(), runtime.NumGoroutine(), held, goroutines)
			}
		}
		equal(r.t, "conditions on the Node", len(r.server.conditions()), 3)
	})
}
