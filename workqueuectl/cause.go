package workqueuectl

// A cause is why a key is added. Each one asks for more than those before it.
type cause uint8

const (
	noCause  cause = iota
	resynced       // take the slow lane
	listed         // and count towards HasSynced
	changed        // take the fast lane
	urgent         // and skip the backoff
	replaced       // and clear the failures, which were another object's
)

func (c cause) lane() lane {
	if c < changed {
		return slow
	}
	return fast
}
