package queue

// Add has key run once more.
func (q *Queue[K]) Add(hash uint64, key K, why Cause, now Instant) {
	if r, created := q.findOrCreate(hash, key); created && why > Listed {
		q.enqueue(r, fast, now) // the usual case, in which no rule has a say
	} else {
		q.request(r, why, now)
	}
}

// AddFromRun is Add as a result of key's run under way. Like any other result, it
// does not count if that run is obsolete.
func (q *Queue[K]) AddFromRun(hash uint64, key K, why Cause) {
	if r := q.find(hash, key); !r.obsolete {
		q.request(r, why, Untimed)
	}
}

// AddAt has key run once more when due has come. Only the earliest such add of a
// key is kept.
func (q *Queue[K]) AddAt(hash uint64, key K, due Instant) {
	if r, _ := q.findOrCreate(hash, key); due < r.addAt {
		r.addAt = due
		q.reschedule(r)
	}
}

// Forget cancels all that is to come for key, and clears its failures.
func (q *Queue[K]) Forget(hash uint64, key K) {
	r := q.find(hash, key)
	if r == nil {
		return
	}
	q.startOver(r)
	r.again, r.addAt, r.leaveAt = noCause, Never, Never
	if r.phase != running {
		q.markTried(r)
		q.detach(r)
		r.phase = resting
	}
	q.reschedule(r)
}

// Advance queues the keys whose time has come, and lets the rate limits refill.
func (q *Queue[K]) Advance(now Instant) {
	now = q.resolve(now)
	q.timers.fire(now, func(r *record[K]) {
		if r.leaveAt <= now {
			q.endWait(r, now)
		}
		if r.addAt <= now {
			r.addAt = Never
			q.request(r, delayEnded, now)
		}
		q.reschedule(r)
	})
	q.wakeAt = q.timers.next()
	q.wakeForTokens()
}

func (q *Queue[K]) endWait(r *record[K], now Instant) {
	switch r.phase {
	case resting:
		q.enqueue(r, r.home, now)
	case backingOff:
		q.enqueue(r, r.failure.retryLane, now)
	case dropped:
		q.clearFailure(r)
		r.phase, r.leaveAt = resting, Never
	}
}

func (q *Queue[K]) request(r *record[K], why Cause, now Instant) {
	if why == Listed && !r.untried {
		r.untried = true
		q.untried++
	}
	if why == Replaced {
		q.startOver(r)
	}
	if r.phase == running {
		r.again = max(r.again, why)
		return
	}
	if r.phase == dropped {
		if now = q.resolve(now); why >= Urgent || now >= r.leaveAt {
			q.endWait(r, now)
		}
	}
	switch {
	case why > Listed:
		r.home = fast
	case r.phase == resting:
		r.home = slow
	}
	switch {
	case r.failure != nil && why < Urgent:
		q.requestWhileFailing(r, why, q.resolve(now))
	case r.phase != queued || r.lane != r.home:
		q.enqueue(r, r.home, now)
	}
}

// requestWhileFailing decides whether an add brings a failing key's next run
// forward. If it does not, the retry is the run that the add asked for.
func (q *Queue[K]) requestWhileFailing(r *record[K], why Cause, now Instant) {
	f := r.failure
	switch {
	case r.phase == dropped:
		// No retry is planned, so plan one. To run at once would let a handler
		// that writes to its object and then fails for good wake itself for ever.
		q.backOff(r)
		q.retryWhenDue(r, now)
	case now < f.ownUntil:
	case why == SpecChanged:
		q.runEarly(r, now, now)
	case why == Changed:
		lone := now >= f.loneFrom
		f.loneFrom = now.Add(q.config.LoneAfter)
		if lone {
			q.runEarly(r, f.notBefore, now)
		}
	}
}

// runEarly moves a failing key to the early lane, as soon as notBefore allows.
func (q *Queue[K]) runEarly(r *record[K], notBefore, now Instant) {
	switch {
	case r.phase == backingOff:
		r.leaveAt, r.failure.retryLane = min(r.leaveAt, notBefore), early
		q.retryWhenDue(r, now)
	case r.lane == retries:
		q.enqueue(r, early, now)
	}
}

func (q *Queue[K]) retryWhenDue(r *record[K], now Instant) {
	if r.leaveAt <= now {
		q.endWait(r, now)
	} else {
		q.reschedule(r)
	}
}
