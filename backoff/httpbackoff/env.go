package httpbackoff

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nodekit/nodekit/backoff"
)

const (
	baseVariable     = "KUBE_CLIENT_BACKOFF_BASE"
	durationVariable = "KUBE_CLIENT_BACKOFF_DURATION"
)

// PolicyFromEnv returns the policy that client-go reads from the environment:
// from KUBE_CLIENT_BACKOFF_BASE seconds, doubling with no jitter, up to
// KUBE_CLIENT_BACKOFF_DURATION seconds. If either is unset or 0, it is Disabled.
// A value that client-go would silently ignore is an error.
func PolicyFromEnv() (backoff.Policy, error) {
	base, baseErr := secondsFromEnv(baseVariable)
	limit, limitErr := secondsFromEnv(durationVariable)
	switch err := errors.Join(baseErr, limitErr); {
	case err != nil:
		return backoff.Policy{}, err
	case base == 0 || limit == 0:
		return backoff.Policy{Disabled: true}, nil
	case limit < base:
		return backoff.Policy{}, fmt.Errorf("httpbackoff: %s is %v: it must be at least %s, %v", durationVariable, limit, baseVariable, base)
	}
	return backoff.Policy{Initial: base, Max: limit, Jitter: backoff.NoJitter}, nil
}

func secondsFromEnv(name string) (time.Duration, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		return 0, nil
	}
	seconds, err := strconv.ParseInt(value, 10, 32)
	if err != nil || seconds < 0 {
		return 0, fmt.Errorf("httpbackoff: %s is %q: it must be a whole number of seconds, from 0 to 2147483647", name, value)
	}
	return time.Duration(seconds) * time.Second, nil
}
