package feed

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/informer"
)

// An Object is a pointer to an API type, such as *corev1.Pod.
type Object interface {
	runtime.Object
	metav1.Object
}

// A Client is a typed client, such as CoreV1().Pods(namespace). Pass it unwrapped:
// a Feed streams its lists only if it can see that the client is a real one.
type Client interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// A ListFunc lists one page. See [Lister].
type ListFunc func(context.Context, metav1.ListOptions) (runtime.Object, error)

// Lister adapts a typed client's List method.
func Lister[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) ListFunc {
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) }
}

// A Source says which objects of type T to follow, and where they come from.
type Source[T Object] struct {
	// What names the objects at the start of each error.
	What  string
	Clock clock.Clock

	// Informer, if it is not nil, delivers the objects, and the client is not used.
	Informer informer.Informer

	Client Client
	// List may be nil, for a caller that has permission only to watch. If the client
	// or the server cannot stream a list, nothing then counts as initial, and
	// Handler.Listed is not called.
	List ListFunc
	// Quiet is for a resource with no watch cache, such as Events. It has no
	// bookmarks, so silence means nothing: call Feed.Relist when there is doubt.
	Quiet bool

	FieldSelector string
	// Matches repeats FieldSelector and the client's namespace, since the fake
	// clientset ignores the selector and an informer may hold more. Nil: all.
	Matches func(T) bool
	// Labels is nil for all.
	Labels labels.Selector
}

// Pods returns the Source of the pods on a node. The caller sets Informer, or else
// Client and List.
func Pods(node string, c clock.Clock) Source[*corev1.Pod] {
	return Source[*corev1.Pod]{
		What:          "pods on node " + node,
		Clock:         c,
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		Matches:       func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node },
	}
}

// Node returns the Source of one Node. The caller sets Informer, or else Client and,
// if it may, List.
func Node(name string, c clock.Clock) Source[*corev1.Node] {
	return Source[*corev1.Node]{
		What:          "Node " + name,
		Clock:         c,
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		Matches:       func(node *corev1.Node) bool { return node.Name == name },
	}
}

func (s *Source[T]) options() metav1.ListOptions {
	opts := metav1.ListOptions{FieldSelector: s.FieldSelector}
	if s.Labels != nil {
		opts.LabelSelector = s.Labels.String()
	}
	return opts
}

func (s *Source[T]) selects(obj T) bool {
	return (s.Matches == nil || s.Matches(obj)) && (s.Labels == nil || s.Labels.Matches(labels.Set(obj.GetLabels())))
}

// isReal reports whether the client talks to a server. The fake clientset ignores a
// request to stream a list, so a Feed that sent it one would never sync.
func (s *Source[T]) isReal() bool {
	_, ok := s.Client.(interface{ GetClient() rest.Interface })
	return ok
}

// A Handler folds the versions of each object into a V, which is all that is kept
// of it. Calls come one at a time, and none after Run has returned. Nil funcs are
// skipped, except Update.
type Handler[T Object, V any] struct {
	// Update gets each version, and what it returned for the last one with that
	// namespace and name, or the zero V. A version can repeat, an older one can follow
	// a restore of etcd, and the UID can differ from the last. initial is true in the
	// first list. Update must not change obj. A pointer into obj may keep a whole
	// page of a list in memory.
	Update func(kept V, obj T, initial bool) V
	// Delete gets the object's final state, or nil if the deletion was missed.
	Delete func(kept V, final T)
	// Listed is called after each complete list. An informer has only one.
	Listed func()
	// Health gets each failure, which is then retried, and nil whenever the feed is
	// seen to be current. The errors work with apierrors.IsForbidden and its kin.
	// An informer that is not ours tells of no failures: ask Feed.Err.
	Health func(error)
}

func cast[T Object](item any) (T, error) {
	obj, ok := item.(T)
	if !ok {
		return obj, fmt.Errorf("got a %T, want a %T", item, obj)
	}
	return obj, nil
}
