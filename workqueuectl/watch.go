package workqueuectl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// Name is a key that names an object: cache.ObjectName or types.NamespacedName.
type Name interface {
	~struct{ Namespace, Name string }
}

// An Owner is the kind of object that a controller's keys name.
type Owner struct {
	// Group is the API group, without a version: "apps", or "" for the core group.
	Group string
	Kind  string
	// ClusterScoped says that owners, and so keys, have no namespace.
	ClusterScoped bool
}

// A Filter says whether an update or a resync counts. It counts if every filter
// agrees. Creations and deletions always count.
type Filter func(old, cur metav1.Object) bool

// GenerationChanged is a [Filter] for changes to the spec. It leaves out resyncs,
// and every update of a kind that has no generation, such as ConfigMap.
func GenerationChanged(old, cur metav1.Object) bool {
	return old.GetGeneration() != cur.GetGeneration()
}

// WatchSelf adds the name of each object that changes. A new generation, a new
// UID and a deletion of the object count for more than other events while its key
// is failing: see the package's guarantees. Call it before Run.
func WatchSelf[K Name](c *Controller[K], informer Informer, filters ...Filter) error {
	return c.watch(informer, filters, func(e event[metav1.Object]) {
		c.dispatcher.add(K{Namespace: e.cur.GetNamespace(), Name: e.cur.GetName()}, e.causeForOwnKey())
	})
}

// WatchOwned adds the name of each changed object's controller, if that is of the
// owner's kind. For owner references that are not the controller's, use
// [WatchMapped]. Call it before Run.
func WatchOwned[K Name](c *Controller[K], informer Informer, owner Owner, filters ...Filter) error {
	if owner.Kind == "" {
		return errors.New("workqueuectl: Owner.Kind is empty")
	}
	if strings.Contains(owner.Group, "/") || owner.Group == "v1" {
		return fmt.Errorf("workqueuectl: Owner.Group is %q: it must have no version", owner.Group)
	}
	return c.watch(informer, filters, func(e event[metav1.Object]) {
		keys := make([]K, 0, 2)
		if e.kind == updated {
			keys = appendOwner(keys, e.old, owner)
		}
		c.dispatcher.addAll(e.cause(), appendOwner(keys, e.cur, owner))
	})
}

func appendOwner[K Name](keys []K, obj metav1.Object, owner Owner) []K {
	ref := metav1.GetControllerOfNoCopy(obj)
	switch {
	case ref == nil || ref.Kind != owner.Kind || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group != owner.Group:
		return keys
	case owner.ClusterScoped:
		return append(keys, K{Name: ref.Name})
	default:
		return append(keys, K{Namespace: obj.GetNamespace(), Name: ref.Name})
	}
}

// WatchMapped adds the keys of each object that changes: for an update, those of
// both the old and the new state. Call it before Run.
func WatchMapped[K comparable, T metav1.Object](c *Controller[K], informer Informer, keys func(T) []K, filters ...Filter) error {
	if keys == nil {
		return errors.New("workqueuectl: keys is nil")
	}
	return c.watch(informer, filters, func(e event[T]) {
		all := make([]K, 0, 2)
		if e.kind == updated {
			all = append(all, keys(e.old)...)
		}
		c.dispatcher.addAll(e.cause(), append(all, keys(e.cur)...))
	})
}

// watch has Run call handle for each event of informer that passes the filters.
func (c *Controller[K]) watch[T metav1.Object](informer Informer, filters []Filter, handle func(event[T])) error {
	switch {
	case c == nil:
		return errors.New("workqueuectl: the controller is nil")
	case c.journal != nil:
		return c.errorf("a controller from ForObjects takes no more informers: its Handler would never hear of them")
	case informer == nil:
		return errors.New("workqueuectl: informer is nil")
	case slices.ContainsFunc(filters, func(f Filter) bool { return f == nil }):
		return errors.New("workqueuectl: a filter is nil")
	}
	filters = slices.Clone(filters)
	filtered := func(e event[T]) {
		rejects := func(counts Filter) bool { return !counts(e.old, e.cur) }
		if !e.hasOld() || !slices.ContainsFunc(filters, rejects) {
			handle(e)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started {
		return c.errorf("informers must be added before Run")
	}
	c.sources = append(c.sources, source{informer, func(s *subscriptions) cache.ResourceEventHandler {
		return eventHandler[T]{s, filtered}
	}})
	c.dispatcher.expectInitialList()
	return nil
}
