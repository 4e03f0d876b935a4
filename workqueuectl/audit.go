package workqueuectl

import "time"

// While there are runs to watch, they are looked over this often. One that has
// gone on for overdueAfter is named in the log, once.
const (
	auditPeriod  = time.Second
	overdueAfter = 30 * time.Second
)

// audit returns the keys whose runs have become overdue, and when to look again.
func (q *queue[K]) audit(now instant) (overdue []K, next instant) {
	next = never
	for r := range q.running.all() {
		if r.since == untimed {
			r.since = now // late by auditPeriod at most
		}
		switch {
		case r.overdue:
		case now.since(r.since) >= overdueAfter:
			r.overdue = true
			overdue = append(overdue, r.entry.Key)
		default:
			next = now.add(auditPeriod)
		}
	}
	return overdue, next
}
