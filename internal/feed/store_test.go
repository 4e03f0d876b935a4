package feed

import (
	"runtime"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/testkit"
)

type ballast [100]byte

func fullStore(pods int) *store[*corev1.Pod, ballast] {
	s := newStore(&Source[*corev1.Pod]{}, Handler[*corev1.Pod, ballast]{Update: func(ballast, *corev1.Pod, bool) ballast { return ballast{} }})
	for i := range pods {
		s.see(pod(strconv.Itoa(i), ""), false)
	}
	return s
}

func TestTheStoreShrinksAsObjectsGo(t *testing.T) {
	const pods = 10_000
	for name, leaveTen := range map[string]func(*store[*corev1.Pod, ballast]){
		"deleted": func(s *store[*corev1.Pod, ballast]) {
			for i := 10; i < pods; i++ {
				s.remove(nameOf(pod(strconv.Itoa(i), "")), nil)
			}
		},
		"missing from a list": func(s *store[*corev1.Pod, ballast]) {
			s.beginPass()
			for i := range 10 {
				s.see(pod(strconv.Itoa(i), ""), false)
			}
			s.endList()
		},
	} {
		before, s := testkit.LiveHeap(), fullStore(pods)
		leaveTen(s)
		if held := testkit.LiveHeap() - before; len(s.items) != 10 || held > 200<<10 {
			t.Errorf("%s: %d items in %d bytes, want 10 in a few kilobytes", name, len(s.items), held)
		}
		runtime.KeepAlive(s)
	}
}

func TestOneDeletionAmongManyCopiesNothing(t *testing.T) {
	s, comesAndGoes := fullStore(1000), pod("0", "")
	if allocations := testing.AllocsPerRun(20, func() {
		s.remove(nameOf(comesAndGoes), nil)
		s.see(comesAndGoes, false)
	}); allocations > 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}
