package condition

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxRetryAfter caps the pause that a server can ask for.
const maxRetryAfter = 5 * time.Minute

var errAltered = errors.New("the server accepted the write but stored something else, as it does when a mutating webhook or policy changes it")

// succeed takes the Node with which the server has answered req.
func (s *schedule) succeed(req request, node *snapshot, now time.Time) {
	s.inFlight, s.outage = false, outage{}
	allStored := true
	for _, it := range req.items {
		p := it.progress
		if node.find(it.typ) != it.record {
			allStored, p.written, p.drifted, p.unstored = false, record{}, false, max(p.unstored, textChange)
			s.refuse(p, req, errAltered, now)
			continue
		}
		if p.drifted {
			s.counts.repairs++
		}
		p.written, p.storedIn, p.unstored, p.drifted, p.refusal = it.record, req.number, noChange, false, nil
	}
	if !allStored {
		s.counts.failures++
	} else if len(req.items) > 0 {
		s.counts.successes++
		s.counts.lastSuccess = now
	}

	switch req.purpose {
	case readNode:
		if s.search != nil {
			s.search.takesOthers = true
		}
	case writeGroup:
		s.replaceGroup()
		fallthrough
	case writeAll:
		s.heartbeatAt = s.nextHeartbeat(req.sentAt)
	case writeRefused:
		if allStored {
			s.retryRefusedAt = now // what has cured this type may have cured the others
		}
	}
}

// fail takes the error with which req has ended.
func (s *schedule) fail(req request, err error, now time.Time) {
	s.inFlight = false
	s.counts.failures++
	switch {
	case len(req.items) == 0 || !mayBeRefusal(err):
		s.failAsAWhole(req, err, now)
	case req.purpose == writeAll:
		s.search = &search{err: err, groups: split(req.items)}
	case req.purpose == writeRefused:
		s.refuse(req.items[0].progress, req, err, now)
	case len(req.items) == 1:
		s.refuse(req.items[0].progress, req, err, now)
		s.replaceGroup()
	default:
		s.replaceGroup(split(req.items)...)
	}
}

func (s *schedule) failAsAWhole(req request, err error, now time.Time) {
	for _, it := range req.items {
		if it.progress.unstored != noChange {
			it.progress.written = record{} // it may have been stored, or may yet be
		}
	}
	switch req.purpose {
	case readNode:
		s.pace.take(totalRate, req.sentAt) // only a read that succeeds is free
	case writeRefused:
		s.refuse(req.items[0].progress, req, err, now)
	}
	s.search = nil
	s.outage.err = err
	s.outage.failures++
	s.outage.notBefore = now.Add(retryAfter(err))
	s.outage.retryAt = s.outage.notBefore.Add(s.retry.Delay(s.outage.failures))
}

// retryAfter returns the pause that the server asked for with err.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(max(0, seconds))*time.Second, maxRetryAfter)
}

// refuse keeps a type out of the writes of the others, until it is stored alone.
func (s *schedule) refuse(p *progress, req request, err error, now time.Time) {
	if !slices.ContainsFunc(s.types, func(p *progress) bool { return p.refusal != nil }) {
		s.refusals = 0
	}
	p.refusal, p.refusedIn = err, req.number
	s.refusals++
	s.retryRefusedAt = now.Add(s.retry.Delay(s.refusals))
}

// replaceGroup puts smaller groups in place of the search's first, or drops it.
func (s *schedule) replaceGroup(smaller ...[]*progress) {
	if s.search.groups = slices.Replace(s.search.groups, 0, 1, smaller...); len(s.search.groups) == 0 {
		s.search = nil
	}
}

// split divides the types of a refused write. The cause is most often a change, so it
// parts the changed types from the rest if it can, and else makes two halves.
func split(items []item) [][]*progress {
	var changed, rest []*progress
	for _, it := range items {
		if it.progress.pending() {
			changed = append(changed, it.progress)
		} else {
			rest = append(rest, it.progress)
		}
	}
	if len(changed) > 0 && len(rest) > 0 {
		return [][]*progress{changed, rest}
	}
	return slices.Collect(slices.Chunk(append(changed, rest...), (len(items)+1)/2))
}

// mayBeRefusal reports whether err may be about what a write says. A webhook or a
// policy can choose any status code, so their errors are also known by their text.
func mayBeRefusal(err error) bool {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || retryAfter(err) > 0 {
		return false
	}
	switch status := statusErr.Status(); status.Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	default:
		return slices.ContainsFunc([]string{"admission webhook", "failed calling webhook", "AdmissionPolicy"},
			func(text string) bool { return strings.Contains(status.Message, text) })
	}
}

// problem returns why writes do not reach the Node or do not last, or nil.
func (s *schedule) problem(now time.Time) error {
	switch {
	case s.outage.err != nil:
		return s.outage.err
	case s.search != nil:
		return s.search.err
	}
	var refused []*progress
	var contested []string
	for _, p := range s.types {
		if p.refusal != nil {
			refused = append(refused, p)
		}
		// A removed type does not count. In a rolling update the old process puts it back,
		// and will not be stopped until the new one is ready.
		if p.wanted.mode != removed && p.conflict.active(now) {
			contested = append(contested, string(p.wanted.Type))
		}
	}
	if refused == nil && contested != nil {
		return fmt.Errorf("in a conflict with another writer, which keeps changing %s", strings.Join(contested, ", "))
	}
	return refusalOf(refused)
}

// refusalOf names the refused types, with the cause of the first. It is nil for none.
func refusalOf(refused []*progress) error {
	if len(refused) == 0 {
		return nil
	}
	names := make([]string, len(refused))
	for i, p := range refused {
		names[i] = string(p.wanted.Type)
	}
	return fmt.Errorf("the server does not store %s: %w", strings.Join(names, ", "), refused[0].refusal)
}
