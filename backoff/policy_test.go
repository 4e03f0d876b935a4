package backoff_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
)

func TestEachZeroFieldTakesItsOwnDefault(t *testing.T) {
	const ms, minute, hour = time.Millisecond, time.Minute, time.Hour
	type policy = backoff.Policy
	for _, tc := range []struct{ given, defaults, want policy }{
		{want: policy{Initial: 100 * ms, Max: minute, Factor: 2, Jitter: 0.2, ResetAfter: 2 * minute}},
		{given: policy{Max: ms}, want: policy{Initial: ms, Max: ms, Factor: 2, Jitter: 0.2, ResetAfter: 2 * ms}},
		{given: policy{Initial: hour}, want: policy{Initial: hour, Max: hour, Factor: 2, Jitter: 0.2, ResetAfter: 2 * hour}},
		{given: policy{ResetAfter: 500 * ms}, want: policy{Initial: 100 * ms, Max: 500 * ms, Factor: 2, Jitter: 0.2, ResetAfter: 500 * ms}},
		{given: policy{Factor: 1}, defaults: policy{Initial: ms}, want: policy{Initial: ms, Max: minute, Factor: 1, Jitter: 0.2, ResetAfter: 2 * minute}},
		{
			given: policy{Max: hour, Jitter: backoff.NoJitter}, defaults: policy{Initial: ms, Max: minute, Factor: 3, Jitter: 1, ResetAfter: minute},
			want: policy{Initial: ms, Max: hour, Factor: 3, Jitter: backoff.NoJitter, ResetAfter: hour},
		},
	} {
		expect(t, fmt.Sprintf("%+v", tc.given), tc.given.WithDefaults(tc.defaults), tc.want)
		expect(t, "Validate", tc.given.Validate(), nil)
	}
}

func TestANonsensicalPolicyIsAnErrorThatNamesTheField(t *testing.T) {
	for field, policies := range map[string][]backoff.Policy{
		"Initial":    {{Initial: -1}},
		"Max":        {{Max: -1}, {Initial: 2, Max: 1}},
		"Factor":     {{Factor: 0.5}, {Factor: -2}, {Factor: math.NaN()}, {Factor: math.Inf(1)}},
		"Jitter":     {{Jitter: 1.5}, {Jitter: -0.5}, {Jitter: math.NaN()}},
		"ResetAfter": {{ResetAfter: -1}, {Max: 2, ResetAfter: 1}, {Initial: 2, ResetAfter: 1}},
	} {
		for _, policy := range policies {
			if err := policy.Validate(); err == nil || !strings.HasPrefix(err.Error(), "Policy."+field+" ") {
				t.Errorf("%+v: got %v, want an error about %s", policy, err, field)
			}
		}
	}
}

func TestDelayGrowsByTheFactorUpToMax(t *testing.T) {
	for factor, wants := range map[float64][]int{1: {0, 8, 8, 8}, 1.5: {0, 8, 12, 18, 27, 40}, 2: {0, 8, 16, 32, 40}, 1e300: {0, 8, 40, 40}} {
		policy := backoff.Policy{Initial: 8 * time.Second, Max: 40 * time.Second, Factor: factor, Jitter: backoff.NoJitter}
		for failures, want := range wants {
			expect(t, fmt.Sprintf("factor %v, %d failures", factor, failures), policy.Delay(failures), seconds(want))
		}
		expect(t, "the most failures", policy.Delay(math.MaxInt), seconds(wants[len(wants)-1]))
		expect(t, "the fewest", policy.Delay(math.MinInt), 0)
	}
}

func TestDelayFillsInWhicheverFieldIsZero(t *testing.T) {
	const second, none = time.Second, backoff.NoJitter
	expect(t, "Initial", backoff.Policy{Max: second, Factor: 2, Jitter: none}.Delay(1), 100*time.Millisecond)
	expect(t, "Max", backoff.Policy{Initial: second, Factor: 2, Jitter: none}.Delay(100), time.Minute)
	expect(t, "Factor", backoff.Policy{Initial: second, Max: time.Hour, Jitter: none}.Delay(2), 2*second)
	jittered := backoff.Policy{Initial: time.Hour, Max: time.Hour, Factor: 2}
	expect(t, "Jitter", min(jittered.Delay(1), jittered.Delay(1)) < time.Hour, true)
}

func TestDelaysAreExactAtTheEdges(t *testing.T) {
	const beyondFloat64, longest, none = 1<<53 + 1, math.MaxInt64, backoff.NoJitter
	expect(t, "just below Max", backoff.Policy{Initial: 1, Max: 3, Jitter: none}.Delay(2), 2)
	expect(t, "doubled", backoff.Policy{Initial: beyondFloat64, Max: longest, Jitter: none}.Delay(2), 2*beyondFloat64)
	expect(t, "the first", backoff.Policy{Initial: beyondFloat64, Max: longest, Factor: 3, Jitter: none}.Delay(1), beyondFloat64)
	expect(t, "one past the longest", backoff.Policy{Initial: 1 << 61, Max: longest, Factor: 4, Jitter: none}.Delay(2), longest)
}

func TestFullJitterStaysWithinBounds(t *testing.T) {
	for _, limit := range []time.Duration{1, time.Minute, math.MaxInt64} {
		for failures := 1; failures < 2000; failures++ {
			if delay := (backoff.Policy{Max: limit, Factor: 3, Jitter: 1}).Delay(failures); delay <= 0 || delay > limit {
				t.Fatalf("Max %v, %d failures: a delay of %v", limit, failures, delay)
			}
		}
	}
}
