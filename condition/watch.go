package condition

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/listwatch"
)

// forbiddenRetry starts short for a role that is just being granted, and ends
// long for one that never will be.
var forbiddenRetry = backoff.Policy{Initial: time.Second, Max: 15 * time.Minute, Jitter: 0.5}

// watch shows the state each version of the Node, until ctx ends.
func (m *Manager) watch(ctx context.Context) {
	observe := func(node *snapshot) {
		m.apply(func(s *state) { s.observe(event{node}, m.clock.Now()) })
	}
	listwatch.Run(ctx, listwatch.Source[*corev1.Node]{
		Clock:         m.clock,
		Watch:         m.nodes.Watch,
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, m.nodeName).String(),
		Matches:       func(node *corev1.Node) bool { return node.Name == m.nodeName },
	}, listwatch.Handler[*corev1.Node, struct{}]{
		Update: func(none struct{}, node *corev1.Node, _ bool) struct{} {
			observe(snapshotOf(node))
			return none
		},
		Delete: func(struct{}, *corev1.Node) { observe(nil) },
		Health: m.watchHealth(ctx),
	})
}

// watchHealth returns the func that hears how each attempt to watch has gone.
func (m *Manager) watchHealth(ctx context.Context) func(error) {
	log := klog.FromContext(ctx)
	refusals := 0
	return func(err error) {
		if err == nil {
			refusals = 0
			m.apply(func(s *state) { s.watchOpened(m.clock.Now()) })
			return
		}
		m.apply((*state).watchFailed)
		if !apierrors.IsForbidden(err) {
			log.V(1).Info("Watching the Node failed; retrying", "err", err)
			return
		}
		if refusals++; refusals == 1 {
			log.Error(err, "No permission to watch the Node; its conditions are repaired only at each heartbeat or change")
		}
		_ = clock.Sleep(ctx, m.clock, forbiddenRetry.Delay(refusals)) // the caller notices if ctx has ended
	}
}
