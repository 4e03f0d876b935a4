package backoff

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/nodekit/nodekit/internal/expiring"
)

// A Policy says how a delay grows with each failure. Each zero field takes its
// own default.
type Policy struct {
	// Initial is the delay after the first failure. Default: 100 ms, or Max if
	// that is less.
	Initial time.Duration
	// Max caps the delay. Default: one minute, but at least Initial and at most
	// ResetAfter.
	Max time.Duration
	// Factor multiplies the delay at each further failure. It is at least 1.
	// Default: 2.
	Factor float64
	// Jitter is the largest share, up to 1, that is taken off a delay at random.
	// It also applies at Max. Default: 0.2. Use NoJitter for none.
	Jitter float64
	// ResetAfter is the quiet time after which a key starts over: strictly more
	// than this since its last failure. It is at least Max. Default: twice Max.
	ResetAfter time.Duration
	// Disabled makes every delay zero. [Backoff.Retry] still pauses between tries.
	Disabled bool
}

// NoJitter is the [Policy.Jitter] that makes delays exact.
const NoJitter = -1

// WithDefaults returns p with every zero field filled in: from defaults, or else
// with the field's own default. A value filled in gives way to one that p sets,
// as Initial does to a lower Max. Disabled is always p's own.
func (p Policy) WithDefaults(defaults Policy) Policy { return p.fillFrom(defaults).complete() }

// fillFrom takes each zero field from defaults, within the limits that p's other fields set.
func (p Policy) fillFrom(defaults Policy) Policy {
	if p.Max == 0 && defaults.Max != 0 {
		p.Max = defaults.Max
		if p.ResetAfter > 0 {
			p.Max = min(p.Max, p.ResetAfter)
		}
		p.Max = max(p.Max, p.Initial)
	}
	if p.Initial == 0 {
		p.Initial = defaults.Initial
		if p.Max > 0 {
			p.Initial = min(p.Initial, p.Max)
		}
	}
	if p.ResetAfter == 0 && defaults.ResetAfter != 0 {
		p.ResetAfter = max(defaults.ResetAfter, p.Max)
	}
	p.Factor = cmp.Or(p.Factor, defaults.Factor)
	p.Jitter = cmp.Or(p.Jitter, defaults.Jitter)
	return p
}

// Validate returns an error that names the first field that makes no sense.
func (p Policy) Validate() error {
	full := p.complete()
	switch {
	case p.Initial < 0:
		return fmt.Errorf("Policy.Initial is %v: it must not be negative", p.Initial)
	case p.Max < 0:
		return fmt.Errorf("Policy.Max is %v: it must not be negative", p.Max)
	case full.Max < full.Initial:
		return fmt.Errorf("Policy.Max is %v: it must be at least Initial, %v", p.Max, p.Initial)
	case full.ResetAfter < full.Max:
		return fmt.Errorf("Policy.ResetAfter is %v: it must be at least Max, %v", p.ResetAfter, full.Max)
	case full.Factor < 1 || math.IsNaN(p.Factor) || math.IsInf(p.Factor, 0):
		return fmt.Errorf("Policy.Factor is %v: it must be finite and at least 1", p.Factor)
	case p.Jitter < 0 && p.Jitter != NoJitter || p.Jitter > 1 || math.IsNaN(p.Jitter):
		return fmt.Errorf("Policy.Jitter is %v: it must be from 0 to 1, or NoJitter", p.Jitter)
	}
	return nil
}

// Delay returns the delay after that many failures in a row, with fresh jitter.
// It is zero for no failures, and never more than Max. p must be valid.
func (p Policy) Delay(failures int) time.Duration {
	if failures <= 0 || p.Disabled {
		return 0
	}
	if p.Initial == 0 || p.Max == 0 || p.Factor == 0 || p.Jitter == 0 {
		p = p.complete()
	}
	return p.withJitter(p.withoutJitter(failures), rand.Float64())
}

// complete fills in every default.
func (p Policy) complete() Policy {
	p = p.fillFrom(Policy{Initial: 100 * time.Millisecond, Max: time.Minute, Factor: 2, Jitter: 0.2})
	p.ResetAfter = cmp.Or(p.ResetAfter, expiring.Add(p.Max, p.Max))
	return p
}

// withoutJitter returns a complete policy's delay after one or more failures.
func (p *Policy) withoutJitter(failures int) time.Duration {
	doublings := failures - 1
	if p.Factor == 2 || doublings == 0 { // integers are exact, and faster than Pow
		if p.Initial > p.Max>>doublings {
			return p.Max
		}
		return p.Initial << doublings
	}
	if d := math.Round(float64(p.Initial) * math.Pow(p.Factor, float64(doublings))); d < float64(p.Max) {
		return time.Duration(d)
	}
	return p.Max
}

// withJitter applies a complete policy's jitter to d, for a draw in [0, 1).
func (p *Policy) withJitter(d time.Duration, draw float64) time.Duration {
	if p.Jitter <= 0 {
		return d
	}
	// A delay stays above zero, which stands for a healthy key.
	return max(d-time.Duration(p.Jitter*draw*float64(d)), 1)
}
