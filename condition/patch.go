package condition

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A nodePatch is a strategic merge patch. With no conditions it must be empty:
// "conditions": null would erase them all, Ready too.
type nodePatch struct {
	Status struct {
		Conditions []conditionPatch `json:"conditions"`
	} `json:"status,omitzero"`
}

type conditionPatch struct {
	Type      corev1.NodeConditionType `json:"type"`
	Directive string                   `json:"$patch,omitempty"`
	*conditionFields
}

// conditionFields omits nothing, since the server keeps the old value of a field
// that a patch leaves out.
type conditionFields struct {
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason"`
	Message            string                 `json:"message"`
	LastHeartbeatTime  metav1.Time            `json:"lastHeartbeatTime"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
}

func (r request) patch() ([]byte, error) {
	var patch nodePatch
	for _, it := range r.items {
		c := conditionPatch{Type: it.typ}
		if it.status == "" {
			c.Directive = "delete"
		} else {
			c.conditionFields = &conditionFields{it.status, it.reason, it.message, metav1.NewTime(r.sentAt), metav1.NewTime(it.sinceTime())}
		}
		patch.Status.Conditions = append(patch.Status.Conditions, c)
	}
	return json.Marshal(patch)
}
