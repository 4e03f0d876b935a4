package condition_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestARefusedTypeKeepsNoOtherFromTheNodeAndIsNamed(t *testing.T) {
	for _, refusal := range []error{
		errDenied, errForbidden, apierrors.NewBadRequest("no"), apierrors.NewRequestEntityTooLargeError("no"),
		apierrors.NewUnauthorized("ValidatingAdmissionPolicy 'p' denied request"),
		apierrors.NewInternalError(errors.New(`failed calling webhook "w"`)),
		&apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusConflict, Message: `admission webhook "w" denied the request`}},
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.server.admit(deny(refusal, disk))
			r.set(disk, yes)
			r.put(condition.Condition{Type: network, Status: no, TTL: time.Minute})
			r.run()
			r.wantStored(network, no)
			for _, err := range []error{r.Err(), r.flush(time.Hour)} {
				testkit.ErrorContains(r.t, err, "does not store DiskFailing: ")
				equal(r.t, "has the cause", errors.Is(err, refusal), true)
			}
			synctest.Sleep(time.Minute)
			r.wantStored(network, unknown)
			equal(r.t, "in_sync", r.metric("in_sync"), 0)
			equal(r.t, "is logged", len(r.log.Containing("does not store DiskFailing")) > 0, true)

			r.server.admit(nil)
			synctest.Sleep(time.Minute)
			r.wantStored(disk, yes)
			r.check(r.Err())
		})
	}
}

func manyTypes(n int) (types []corev1.NodeConditionType) {
	for i := range n {
		types = append(types, corev1.NodeConditionType(fmt.Sprintf("T%03d", i)))
	}
	return types
}

func TestAFewRefusedTypesAmongManyAreFoundInFewRequests(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.admit(deny(errDenied, "T005", "T040"))
		for _, typ := range manyTypes(64) {
			r.set(typ, yes)
		}
		r.run()
		testkit.ErrorContains(r.t, r.Err(), "invalid") // while the search goes on
		testkit.ErrorContains(r.t, r.flush(30*time.Second), "does not store T005, T040: ")
		equal(r.t, "conditions", len(r.server.conditions()), 1+62)
		r.wantWrites(23)
		wantTotalRate(r.t, r.server.writes())

		// A type that is refused later is the first suspect.
		synctest.Sleep(time.Hour)
		r.server.admit(deny(errDenied, "T020"))
		r.check(r.flush(time.Minute))
		synctest.Sleep(10 * time.Second)
		r.set("T020", no)
		testkit.ErrorContains(r.t, r.flush(time.Second), "does not store T020: ")
	})
}

func TestManyRefusedTypesTakeTurnsInOneBackoffAndReturnTogether(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		types := manyTypes(10)
		r.server.admit(deny(errDenied, types...))
		for _, typ := range types {
			r.set(typ, yes)
		}
		r.run()
		synctest.Sleep(time.Minute)
		before := len(r.server.sent())
		synctest.Sleep(time.Hour)
		if n := len(r.server.sent()) - before; n < 60 || n > 120 {
			r.t.Errorf("%d requests in an hour", n)
		}

		r.server.admit(deny(errDenied, types[0], types[9]))
		synctest.Sleep(3*time.Minute + 10*time.Second) // a backoff, and one for each that still fails
		equal(r.t, "conditions", len(r.server.conditions()), 1+8)
	})
}

func TestANewStatusOfARefusedTypeIsTriedAtOnceButAtItsPace(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.admit(func(_, patched *corev1.Node) error {
			if find(patched.Status.Conditions, disk).Status == yes {
				return errDenied
			}
			return nil
		})
		r.run()
		r.set(disk, yes)
		synctest.Sleep(time.Hour)
		r.set(disk, no)
		r.wantStored(disk, no)
		r.check(r.Err())

		r.server.admit(deny(errDenied, disk))
		before := len(r.server.writes())
		for i := range 600 {
			r.put(condition.Condition{Type: disk, Status: flip(i), Message: fmt.Sprint(i)})
			synctest.Sleep(time.Second)
		}
		if n := len(r.server.writes()) - before; n > 135 {
			r.t.Errorf("%d writes in 10 minutes", n)
		}
	})
}

func TestFlushTriesARefusedTypeAgain(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.admit(deny(errDenied, disk))
		r.run()
		r.set(disk, yes)
		synctest.Sleep(time.Hour)
		testkit.ErrorContains(r.t, r.flush(time.Millisecond), "flush: Node node-1: the server does not store DiskFailing")
		r.server.admit(nil)
		r.check(r.flush(time.Millisecond))
		r.wantStored(disk, yes)
	})
}

func TestRemovingOrReleasingARefusedTypeClearsErr(t *testing.T) {
	for _, end := range []func(*condition.Manager, corev1.NodeConditionType) error{(*condition.Manager).Remove, (*condition.Manager).Release} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.server.admit(deny(errDenied, disk))
			r.run()
			r.set(disk, yes)
			r.check(end(r.Manager, disk))
			synctest.Wait()
			r.check(r.Err())
			r.check(r.stop())
		})
	}
}

func TestWithoutPermissionNoTypeIsBlamedAndTheRetriesBackOff(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errForbidden))
		for _, typ := range manyTypes(20) {
			r.set(typ, yes)
		}
		synctest.Sleep(time.Hour)
		equal(r.t, "Err", r.Err().Error(), "condition: Node node-1: "+errForbidden.Error())
		if n := len(r.server.sent()); n > 2*(120+8) {
			r.t.Errorf("%d requests in an hour", n)
		}
		r.server.inject(nil)
		synctest.Sleep(time.Minute)
		equal(r.t, "conditions", len(r.server.conditions()), 1+20)
	})
}

func TestARuleAgainstTheNodeAsItIsStillLetsTheCureThrough(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.server.admit(func(_, patched *corev1.Node) error {
			if find(patched.Status.Conditions, disk).Type != "" {
				return errDenied // the empty patch too
			}
			return nil
		})
		r.run()
		r.set(network, yes)
		r.remove(disk)
		r.check(r.flush(time.Minute))
		r.wantStored(network, yes)
	})
}

func TestAnAnswerThatLacksWhatWasWrittenIsAnError(t *testing.T) {
	change := func(f func(*corev1.NodeCondition)) rule {
		return func(_, patched *corev1.Node) error {
			if i := slices.IndexFunc(patched.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == disk }); i >= 0 {
				f(&patched.Status.Conditions[i])
			}
			return nil
		}
	}
	for name, mutation := range map[string]rule{
		"stripped": strip(disk),
		"status":   change(func(c *corev1.NodeCondition) { c.Status = no }),
		"message":  change(func(c *corev1.NodeCondition) { c.Message = "redacted" }),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{}, func(r *rig) {
				r.server.admit(mutation)
				r.set(disk, yes)
				r.set(network, yes)
				r.run()
				r.wantStored(network, yes)
				equal(r.t, "successes", r.metric("writes_total", "success"), 0)
				equal(r.t, "errors", r.metric("writes_total", "error"), 1)
				synctest.Sleep(time.Hour)
				if n := len(r.server.sent()); n > 150 {
					r.t.Errorf("%d requests in an hour", n)
				}
				equal(r.t, "repairs", r.metric("repairs_total"), 0)
				equal(r.t, "is logged again and again", len(r.log.Containing("does not store DiskFailing")) >= 30, true)
				for _, err := range []error{r.Err(), r.flush(time.Minute), r.stop()} {
					testkit.ErrorContains(r.t, err, "does not store DiskFailing: ", "mutating webhook")
					equal(r.t, "waited in vain", errors.Is(err, context.DeadlineExceeded), false)
				}
			})
		})
	}
}

func TestARemovalThatAdmissionUndoesIsAnError(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.server.admit(func(old, patched *corev1.Node) error {
			patched.Status = old.Status
			return nil
		})
		r.run()
		r.remove(disk)
		testkit.ErrorContains(r.t, r.flush(time.Minute), "does not store DiskFailing")
	})
}

func TestTheFinalFlushStoresAllButTheRefusedType(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.admit(deny(errDenied, "T003"))
		for _, typ := range manyTypes(8) {
			r.set(typ, yes)
		}
		ended, cancel := context.WithCancel(r.t.Context())
		cancel()
		start := time.Now()
		testkit.ErrorContains(r.t, r.Run(ended), "changes not stored", "does not store T003: ")
		equal(r.t, "time", time.Since(start), 0)
		equal(r.t, "conditions", len(r.server.conditions()), 1+7)
	})
}

func TestAWebhookMayTakeThirtySeconds(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(r.server.slow(30 * time.Second))
		r.set(disk, yes)
		r.check(r.flush(31 * time.Second))
		r.wantWrites(1)
	})
}

func TestATypeThatIsReleasedDuringASearchIsNotWritten(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.admit(deny(errDenied, disk))
		r.server.inject(r.server.slow(time.Second))
		r.set(disk, yes)
		r.set(network, yes)
		r.run()
		synctest.Sleep(2500 * time.Millisecond)
		r.check(r.Release(network))
		synctest.Sleep(time.Minute)
		r.wantStored(network, "")
	})
}

func TestARefusedRepairBacksOff(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.server.admit(deny(errDenied, disk))
		r.server.erase(disk)
		synctest.Sleep(10 * time.Minute)
		if n := len(r.server.sent()); n > 32 {
			r.t.Errorf("%d requests in 10 minutes", n)
		}
	})
}

func TestARefusedTypeThatFailsInAnotherWayStillHoldsUpNoOther(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.server.admit(deny(errDenied, disk))
		r.run()
		r.set(disk, yes)
		synctest.Sleep(time.Hour)
		r.server.admit(deny(errInternal, disk))
		before := len(r.server.sent())
		for i := range 10 {
			synctest.Sleep(time.Minute)
			r.set(network, flip(i))
			synctest.Sleep(time.Second)
			r.wantStored(network, flip(i))
		}
		if n := len(r.server.sent()) - before; n > 60 {
			r.t.Errorf("%d requests in 10 minutes", n)
		}
	})
}

func TestARefusalThatAsksForAPauseGetsIt(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.admit(deny(apierrors.NewTooManyRequests(`admission webhook "w" denied the request`, 20), disk))
		r.set(disk, yes)
		synctest.Sleep(20 * time.Second)
		equal(r.t, "patches", len(r.server.sent()), 1)
	})
}

func TestATypeWhoseHeartbeatIsRefusedStopsNoOtherHeartbeatAndLosesNoChange(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.set(disk, yes)
		r.set(network, yes)
		r.run()
		r.server.admit(deny(errDenied, disk))
		synctest.Sleep(time.Hour)
		equal(r.t, "the other's heartbeat is recent", time.Since(r.server.stored(network).LastHeartbeatTime.Time) < 7*time.Minute, true)
		testkit.ErrorContains(r.t, r.Err(), "does not store DiskFailing: ")
		r.check(r.stop())
	})
}

func TestWhenAdmissionIsLiftedAllRefusedTypesReturnWithinOneBackoff(t *testing.T) {
	inBubble(t, condition.Options{Retry: backoff.Policy{Initial: time.Hour, Jitter: backoff.NoJitter}}, func(r *rig) {
		r.server.admit(deny(errDenied, disk, network))
		r.set(disk, yes)
		r.set(network, yes)
		r.run()
		r.server.admit(nil)
		synctest.Sleep(time.Hour)
		r.check(r.Err())
		equal(r.t, "conditions", len(r.server.conditions()), 1+2)
	})
}

func TestWhenOneRefusedTypeIsStoredTheOthersAreTriedAtOnce(t *testing.T) {
	inBubble(t, condition.Options{Retry: backoff.Policy{Initial: time.Hour}}, func(r *rig) {
		r.server.admit(deny(errDenied, disk, network))
		r.set(disk, yes)
		r.set(network, yes)
		r.run()
		synctest.Sleep(time.Minute)
		r.server.admit(nil)
		r.set(disk, no)
		r.wantStored(network, yes)
	})
}

func TestTheBackoffOfRefusalsStartsOverOnceAllTypesAreStored(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for i, refusedFor := range []time.Duration{10 * time.Minute, 0} {
			r.server.admit(deny(errDenied, disk))
			r.set(disk, flip(i))
			synctest.Sleep(refusedFor)
			r.server.admit(nil)
			synctest.Sleep(time.Second + refusedFor)
			r.wantStored(disk, flip(i))
		}
	})
}

func TestTheFinalFlushSearchesEvenAfterAnOutage(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errForbidden))
		r.set(disk, yes)
		r.set(network, yes)
		r.server.inject(nil)
		r.server.admit(deny(errDenied, disk))
		testkit.ErrorContains(r.t, r.stop(), "does not store DiskFailing: ")
		r.wantStored(network, yes)
	})
}
