package condition

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The API server has no limits of its own here. Ours keep the Node well below
// the size that etcd refuses, which would fail the kubelet's writes too.
const (
	maxTypes        = 256
	maxReasonBytes  = 256
	maxMessageBytes = 1024
)

// A Condition is one fact about a Node.
type Condition struct {
	// Type has the form of a label key, such as DiskFailing or
	// example.com/DiskFailing. It is not one of the kubelet's: Ready,
	// MemoryPressure, DiskPressure and PIDPressure.
	Type corev1.NodeConditionType
	// Status is True, False or Unknown.
	Status corev1.ConditionStatus
	// Reason and Message are made valid UTF-8, and cut at 256 and 1,024 bytes.
	Reason, Message string
	// Since is when Status began; zero means now. It counts only when Status
	// changes. The Node stores it in whole seconds.
	Since time.Time
	// TTL is how long the condition holds unless it is set again; zero means for
	// ever. Then it becomes Unknown, with the reason TTLExpired.
	TTL time.Duration
}

// check covers all but the type, which is checked once, when it is first seen.
func (c *Condition) check() error {
	switch {
	case c.Status != corev1.ConditionTrue && c.Status != corev1.ConditionFalse && c.Status != corev1.ConditionUnknown:
		return fmt.Errorf("condition: Status of %.80q is %.80q: it must be True, False or Unknown", c.Type, c.Status)
	case c.TTL < 0:
		return fmt.Errorf("condition: TTL of %.80q is %v: it must not be negative", c.Type, c.TTL)
	case !c.Since.IsZero() && (c.Since.Unix() < 0 || c.Since.UTC().Year() > 9999):
		// The server would refuse the patch, and every other condition with it.
		return fmt.Errorf("condition: Since of %.80q is %v: it must be in the years 1970 to 9999", c.Type, c.Since)
	}
	return nil
}

func checkType(typ corev1.NodeConditionType) error {
	switch typ {
	case corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
		return fmt.Errorf("condition: Type is %q: it belongs to the kubelet", typ)
	}
	if faults := validation.IsQualifiedName(string(typ)); len(faults) > 0 {
		return fmt.Errorf("condition: Type is %.80q: %s", typ, strings.TrimSpace(faults[0]))
	}
	return nil
}
