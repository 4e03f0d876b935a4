package condition

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A snapshot is all that is kept of one version of the Node.
type snapshot struct {
	uid     types.UID
	version string
	records []record // in the Node's order
}

// A record is a condition as the Node stores it, less the heartbeat time. One with
// only a type says that the Node lacks that type.
type record struct {
	typ             corev1.NodeConditionType
	status          corev1.ConditionStatus
	reason, message string
	since           int64 // Unix seconds
}

func snapshotOf(node *corev1.Node) *snapshot {
	records := make([]record, len(node.Status.Conditions))
	for i, c := range node.Status.Conditions {
		records[i] = record{c.Type, c.Status, c.Reason, c.Message, c.LastTransitionTime.Unix()}
	}
	return &snapshot{node.UID, node.ResourceVersion, records}
}

func recordOf(c *Condition) record {
	if c.Status == "" {
		return record{typ: c.Type}
	}
	return record{c.Type, c.Status, c.Reason, c.Message, c.Since.Unix()}
}

// condition has a zero Since if the Node has no transition time.
func (r record) condition() Condition {
	c := Condition{Type: r.typ, Status: r.status, Reason: r.reason, Message: r.message}
	if r.since > 0 {
		c.Since = time.Unix(r.since, 0)
	}
	return c
}

// agreesButEarlier reports whether r differs from ours only by an earlier transition time.
func (r record) agreesButEarlier(ours record) bool {
	isEarlier := 0 < r.since && r.since < ours.since
	r.since = ours.since
	return isEarlier && r == ours
}

// index returns the type's position on the Node, or -1.
func (n *snapshot) index(typ corev1.NodeConditionType) int {
	return slices.IndexFunc(n.records, func(r record) bool { return r.typ == typ })
}

func (n *snapshot) find(typ corev1.NodeConditionType) record {
	if i := n.index(typ); i >= 0 {
		return n.records[i]
	}
	return record{typ: typ}
}

func (n *snapshot) sameAs(other *snapshot) bool {
	return n.uid == other.uid && slices.Equal(n.records, other.records)
}
