package queue

// A Cause is why a key is added. Each one asks for more than those before it, so
// of several adds during one run it is enough to keep the greatest.
type Cause uint8

// The causes. Those before Urgent do not simply skip a failing key's backoff.
const (
	noCause     Cause = iota
	Resynced          // nothing changed: the key takes the slow lane
	Listed            // the same, and the key counts as untried until a run ends
	delayEnded        // an AddAt is due: the key takes the fast lane
	Changed           // a failing key runs early if this is a lone change
	SpecChanged       // a failing key runs early, unless its handler may have made the change
	Urgent            // a failing key runs at once, and needs no retry token
	Replaced          // the same, and its failures are cleared: they were another object's
)
