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

// A record is a condition as the Node stores it, less the heartbeat time.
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
	return record{c.Type, c.Status, c.Reason, c.Message, c.Since.Unix()}
}

func (r record) sinceTime() time.Time { return time.Unix(r.since, 0) }

// index returns the type's position on the Node, or -1.
func (n *snapshot) index(typ corev1.NodeConditionType) int {
	if n == nil {
		return -1
	}
	return slices.IndexFunc(n.records, func(r record) bool { return r.typ == typ })
}

func (n *snapshot) find(typ corev1.NodeConditionType) (record, bool) {
	if i := n.index(typ); i >= 0 {
		return n.records[i], true
	}
	return record{}, false
}

func (n *snapshot) sameAs(other *snapshot) bool {
	return n.uid == other.uid && slices.Equal(n.records, other.records)
}
