package backoff_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/nodekit/nodekit/backoff"
)

func TestMarksKeepTheErrorAndSurviveWrapping(t *testing.T) {
	err := fmt.Errorf("x: %w", backoff.RetryAfter(backoff.Permanent(backoff.RetryAfter(errBroken, time.Hour)), time.Second))
	delay, asked := backoff.RetryDelay(err)
	if !backoff.IsPermanent(err) || !asked || delay != time.Hour || !errors.Is(err, errBroken) || err.Error() != "x: broken" {
		t.Errorf("%q: permanent %v, delay %v", err, backoff.IsPermanent(err), delay)
	}
	if _, asked := backoff.RetryDelay(errBroken); asked || backoff.IsPermanent(errBroken) {
		t.Error("a plain error has a mark")
	}
	expect(t, "Permanent(nil)", backoff.Permanent(nil), nil)
	expect(t, "RetryAfter(nil)", backoff.RetryAfter(nil, time.Second), nil)
}

func TestOfJoinedErrorsTheLongestDelayHolds(t *testing.T) {
	delay, _ := backoff.RetryDelay(errors.Join(backoff.RetryAfter(errBroken, time.Second), errBroken, backoff.RetryAfter(errBroken, time.Hour)))
	expect(t, "RetryDelay", delay, time.Hour)
}

func TestAnErrorIsPermanentOnlyIfAllOfItsPartsAre(t *testing.T) {
	permanent := backoff.Permanent(errBroken)
	mixed := errors.Join(permanent, errBroken)
	for name, tc := range map[string]struct {
		err  error
		want bool
	}{
		"nil":                    {nil, false},
		"joined, all":            {errors.Join(permanent, fmt.Errorf("x: %w", permanent)), true},
		"joined, the first":      {mixed, false},
		"joined, the last":       {errors.Join(errBroken, permanent), false},
		"joined deep inside":     {fmt.Errorf("x: %w", errors.Join(permanent, mixed)), false},
		"formatted, one of two":  {fmt.Errorf("%w and %w", permanent, errBroken), false},
		"marked as a whole":      {backoff.Permanent(mixed), true},
		"an Aggregate, all":      {utilerrors.NewAggregate([]error{permanent, permanent}), true},
		"an Aggregate, only one": {utilerrors.NewAggregate([]error{permanent, errBroken}), false},
	} {
		expect(t, name, backoff.IsPermanent(tc.err), tc.want)
	}
}
