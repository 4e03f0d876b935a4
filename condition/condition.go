package condition

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// The API server has no limits of its own here. These and the limits in text.go keep
// all our conditions under 512 KiB. etcd refuses a Node of 1.5 MiB, and would then
// refuse the kubelet's writes too.
const (
	maxTypes     = 256
	maxTypeBytes = 317 // as long as a label key
)

// A Condition is one fact about a Node.
type Condition struct {
	// Type is printable text of at most 317 bytes, such as DiskFailing or
	// example.com/DiskFailing. It is not one of the kubelet's: Ready,
	// MemoryPressure, DiskPressure and PIDPressure.
	Type corev1.NodeConditionType
	// Status is True, False or Unknown.
	Status corev1.ConditionStatus
	// Reason and Message are made valid UTF-8, and cut at 256 and 4,096 bytes. A
	// Manager has room for 64 messages of that length, and cuts further ones at 512.
	Reason, Message string
	// Since is when Status began; zero means now. It counts only when Status
	// changes. The Node stores it in whole seconds.
	Since time.Time
	// TTL is how long the condition holds unless it is set again; zero means for
	// ever. Then it becomes Unknown, with the reason TTLExpired. NetworkUnavailable
	// gets that reason too, but stays True if it was.
	TTL time.Duration
}

// validate covers all but the type, which is validated once, when it is first seen.
func (c *Condition) validate() error {
	switch {
	case !isStatus(c.Status):
		return fmt.Errorf("condition: Status of %.80q is %.80q: it must be True, False or Unknown", c.Type, c.Status)
	case c.TTL < 0:
		return fmt.Errorf("condition: TTL of %.80q is %v: it must not be negative", c.Type, c.TTL)
	case !c.Since.IsZero() && (c.Since.Unix() < 0 || c.Since.UTC().Year() > 9999):
		// The server would refuse the patch, and every other condition with it.
		return fmt.Errorf("condition: Since of %.80q is %v: it must be in the years 1970 to 9999", c.Type, c.Since)
	}
	return nil
}

func isStatus(s corev1.ConditionStatus) bool {
	return s == corev1.ConditionTrue || s == corev1.ConditionFalse || s == corev1.ConditionUnknown
}

func validateType(typ corev1.NodeConditionType) error {
	switch typ {
	case corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
		return fmt.Errorf("condition: Type is %q: it belongs to the kubelet", typ)
	}
	text := string(typ)
	switch {
	case len(text) > maxTypeBytes:
		return fmt.Errorf("condition: Type is %.80q: it has %d bytes, and may have %d", typ, len(text), maxTypeBytes)
	case strings.TrimSpace(text) == "":
		return fmt.Errorf("condition: Type is %q: it must not be blank", typ)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return fmt.Errorf("condition: Type is %.80q: it must be printable UTF-8", typ)
	}
	return nil
}
