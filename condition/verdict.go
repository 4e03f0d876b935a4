package condition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A result is how one round of a check has ended. It is also a metric's label.
type result string

const (
	passed       result = "passed"
	failed       result = "failed"
	inconclusive result = "inconclusive"
	timedOut     result = "timed_out"
	stuck        result = "stuck"
	panicked     result = "panicked"
)

var allResults = [...]result{passed, failed, inconclusive, timedOut, stuck, panicked}

func (r result) reason(check *Check) string {
	switch r {
	case passed:
		return "CheckPassed"
	case inconclusive:
		return "CheckInconclusive"
	case timedOut:
		return "CheckTimedOut"
	case stuck:
		return "CheckStuck"
	case panicked:
		return "CheckPanicked"
	default:
		return check.Reason
	}
}

// A verdict is the condition that a check's last result speaks for.
type verdict struct {
	Condition
	// A decisive verdict replaces any status. Another one replaces only its own status
	// and those in replaces, where "" stands for a type that the Node lacks.
	decisive bool
	replaces []corev1.ConditionStatus
}

func (v *verdict) appliesTo(status corev1.ConditionStatus) bool {
	return v.decisive || status == v.Status || slices.Contains(v.replaces, status)
}

// A tally counts a check's latest results.
type tally struct {
	passes, unknowns      int // in a row
	failures, withoutPass int // since the last pass
}

func (t *tally) judge(check *Check, r result, message string) verdict {
	v := verdict{Type: check.Type, Reason: r.reason(check), Message: message}
	switch r {
	case passed:
		*t = tally{passes: t.passes + 1}
		v.Status, v.decisive = check.Healthy, t.passes >= check.HealAfter
		v.replaces = []corev1.ConditionStatus{""}
	case failed:
		*t = tally{failures: t.failures + 1, withoutPass: t.withoutPass + 1}
		v.Status, v.decisive = check.failing(), t.failures >= check.FailAfter
	default:
		*t = tally{unknowns: t.unknowns + 1, failures: t.failures, withoutPass: t.withoutPass + 1}
		v.Status, v.decisive = corev1.ConditionUnknown, t.unknowns >= check.FailAfter
		if t.withoutPass >= check.FailAfter {
			// A probe that fails and hangs by turns must not leave the node healthy.
			v.replaces = []corev1.ConditionStatus{check.Healthy, ""}
		}
	}
	return v
}
