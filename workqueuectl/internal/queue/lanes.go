package queue

// lanes holds the keys that are ready, and chooses the next one to run.
type lanes[K comparable] struct {
	lists [laneCount]list[K]
	len   int // of all lists

	// passedOver counts, for each lane, the turns that it could have taken but
	// did not get since its last one.
	passedOver [laneCount]int
}

// A lane that was passed over this often goes ahead of the lanes before it, so
// that none starves.
const maxPassedOver = 7

func (l *lanes[K]) push(r *record[K], to lane) {
	r.lane = to
	l.lists[to].push(r)
	l.len++
}

func (l *lanes[K]) remove(r *record[K]) {
	l.lists[r.lane].remove(r)
	l.len--
}

// needingToken returns how many keys can run only with a retry token.
func (l *lanes[K]) needingToken() int { return l.lists[early].len + l.lists[retries].len }

// choose returns the lane whose turn it is. There must be a key that can run.
func (l *lanes[K]) choose(hasRetryToken bool) lane {
	for only := range laneCount {
		if l.lists[only].len == l.len { // it passes no other lane over
			l.passedOver[only] = 0
			return only
		}
	}
	canRun := func(candidate lane) bool {
		return l.lists[candidate].len > 0 && (hasRetryToken || !candidate.needsRetryToken())
	}
	chosen := fast
	for !canRun(chosen) {
		chosen++
	}
	starving := false
	for _, candidate := range [...]lane{slow, retries, early} {
		if !canRun(candidate) {
			continue
		}
		if l.passedOver[candidate]++; l.passedOver[candidate] > maxPassedOver && !starving {
			chosen, starving = candidate, true
		}
	}
	l.passedOver[chosen] = 0
	return chosen
}

// earlyRunSucceeded takes back the turn that the run cost the timed retries, since
// it gave its token back. Otherwise a timed retry that fails again would use up
// the token after every seven keys that a fix has mended.
func (l *lanes[K]) earlyRunSucceeded() { l.passedOver[retries] = max(l.passedOver[retries]-1, 0) }
