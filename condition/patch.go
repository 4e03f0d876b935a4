package condition

import (
	"context"
	"encoding/json/v2"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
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
			c.conditionFields = &conditionFields{it.status, it.reason, it.message, metav1.NewTime(r.sentAt), metav1.NewTime(time.Unix(it.since, 0))}
		}
		patch.Status.Conditions = append(patch.Status.Conditions, c)
	}
	return json.Marshal(patch)
}

// patchStatus sends a patch once. A real client would retry a 429 up to 10 times by
// itself, with no backoff, and then hide the server's Retry-After behind our timeout.
func patchStatus(ctx context.Context, nodes Client, name string, patch []byte) (*corev1.Node, error) {
	typed, ok := nodes.(interface{ GetClient() rest.Interface })
	if !ok {
		return nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	answer := typed.GetClient().Patch(types.StrategicMergePatchType).UseProtobufAsDefault().
		Resource("nodes").Name(name).SubResource("status").MaxRetries(0).Body(patch).Do(ctx)
	node := new(corev1.Node)
	err := answer.Into(node)

	// client-go drops the Retry-After header if the body is a Status. The raw error has it.
	_, rawErr := answer.Raw()
	if statusErr, ok := errors.AsType[*apierrors.StatusError](err); ok && retryAfter(rawErr) > retryAfter(err) {
		if statusErr.ErrStatus.Details == nil {
			statusErr.ErrStatus.Details = new(metav1.StatusDetails)
		}
		statusErr.ErrStatus.Details.RetryAfterSeconds = int32(retryAfter(rawErr).Seconds())
	}
	return node, err
}
