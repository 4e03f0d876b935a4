package condition_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

const nodeName = "node-1"

var (
	errInternal  = apierrors.NewInternalError(errors.New("injected"))
	errMissing   = apierrors.NewNotFound(corev1.Resource("nodes"), nodeName)
	errForbidden = apierrors.NewForbidden(corev1.Resource("nodes"), nodeName, errors.New("injected"))
)

// A server is an API server with one Node. Unlike the fake clientset it has
// resource versions, skips writes that change nothing, and fails on demand.
type server struct {
	clock clock.Clock

	mu       sync.Mutex
	node     *corev1.Node // nil while it is missing
	version  int
	watcher  *watch.RaceFreeFakeWatcher
	lagging  bool
	backlog  []watch.Event
	fault    fault
	watchErr error
	rule     rule

	patches               []sentPatch
	watches               []time.Time
	inFlight, maxInFlight int
}

type sentPatch struct {
	at   time.Time
	body string
}

// A fault answers a patch. It calls store to have the patch take effect.
type fault func(ctx context.Context, store func()) error

func failWith(err error) fault { return func(context.Context, func()) error { return err } }

func hang(ctx context.Context, _ func()) error {
	<-ctx.Done()
	return ctx.Err()
}

func storeThenHang(ctx context.Context, store func()) error {
	store()
	return hang(ctx, nil)
}

func (s *server) slow(d time.Duration) fault {
	return func(ctx context.Context, store func()) error {
		err := clock.Sleep(ctx, s.clock, d)
		if err == nil {
			store()
		}
		return err
	}
}

// A rule is admission: it refuses a patch, or changes its result.
type rule func(old, patched *corev1.Node) error

var errDenied = apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Node").GroupKind(), nodeName, nil)

// deny refuses with err every patch that changes one of the types.
func deny(err error, types ...corev1.NodeConditionType) rule {
	return func(old, patched *corev1.Node) error {
		for _, typ := range types {
			if find(old.Status.Conditions, typ) != find(patched.Status.Conditions, typ) {
				return err
			}
		}
		return nil
	}
}

// strip takes a type out of the result of every patch.
func strip(typ corev1.NodeConditionType) rule {
	return func(_, patched *corev1.Node) error {
		patched.Status.Conditions = without(patched.Status.Conditions, typ)
		return nil
	}
}

func without(all []corev1.NodeCondition, typ corev1.NodeConditionType) []corev1.NodeCondition {
	return slices.DeleteFunc(all, func(c corev1.NodeCondition) bool { return c.Type == typ })
}

func (s *server) admit(r rule) { s.locked(func() { s.rule = r }) }

func (s *server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) Patch(ctx context.Context, _ string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string) (node *corev1.Node, err error) {
	var answer fault
	s.locked(func() {
		s.patches = append(s.patches, sentPatch{s.clock.Now(), string(body)})
		s.inFlight++
		s.maxInFlight, answer = max(s.maxInFlight, s.inFlight), s.fault
	})
	defer s.locked(func() { s.inFlight-- })
	store := func() { s.locked(func() { node, err = s.merge(body) }) }
	if answer == nil {
		store()
	} else if failure := answer(ctx, store); failure != nil {
		return nil, failure
	}
	return node, err
}

func (s *server) merge(patch []byte) (*corev1.Node, error) {
	if s.node == nil {
		return nil, errMissing
	}
	// The conditions alone, since the empty fields of a whole Node make each patch slow.
	before, err := json.Marshal(map[string]map[string][]corev1.NodeCondition{"status": {"conditions": s.node.Status.Conditions}})
	if err != nil {
		return nil, err
	}
	after, err := strategicpatch.StrategicMergePatch(before, patch, s.node)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{ObjectMeta: s.node.ObjectMeta}
	if err := json.Unmarshal(after, node); err != nil {
		return nil, err
	}
	if s.rule != nil {
		if err := s.rule(s.node, node); err != nil {
			return nil, err
		}
	}
	if !slices.Equal(node.Status.Conditions, s.node.Status.Conditions) {
		s.publish(watch.Modified, node)
	}
	return s.node, nil
}

func (s *server) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches = append(s.watches, s.clock.Now())
	if s.watchErr != nil {
		return nil, s.watchErr
	}
	s.watcher, s.backlog = watch.NewRaceFreeFake(), nil
	if s.node != nil {
		s.emit(watch.Event{Type: watch.Added, Object: s.node})
	}
	return s.watcher, nil
}

func (s *server) publish(kind watch.EventType, node *corev1.Node) {
	s.version++
	node.ResourceVersion = strconv.Itoa(s.version)
	if s.node = node; kind == watch.Deleted {
		s.node = nil
	}
	s.emit(watch.Event{Type: kind, Object: node})
}

func (s *server) emit(event watch.Event) {
	if s.lagging {
		s.backlog = append(s.backlog, event)
	} else if s.watcher != nil {
		s.watcher.Action(event.Type, event.Object)
	}
}

// lag holds back watch events, until deliver passes them on.
func (s *server) lag(on bool) { s.locked(func() { s.lagging = on }) }

func (s *server) deliverOne() (delivered bool) {
	s.locked(func() {
		if delivered = len(s.backlog) > 0 && s.watcher != nil; delivered {
			s.watcher.Action(s.backlog[0].Type, s.backlog[0].Object)
			s.backlog = s.backlog[1:]
		}
	})
	return delivered
}

// reuseVersion gives the next change the version of the last, as a restored etcd may.
func (s *server) reuseVersion() { s.locked(func() { s.version-- }) }

func (s *server) inject(f fault) { s.locked(func() { s.fault = f }) }

// breakWatch ends the open watch, and fails new ones with err unless it is nil.
func (s *server) breakWatch(err error) {
	s.locked(func() {
		if s.watchErr = err; s.watcher != nil {
			s.watcher.Stop()
		}
	})
}

// create makes a new Node, in place of any that exists.
func (s *server) create(conditions ...corev1.NodeCondition) {
	s.deleteNode()
	s.locked(func() {
		s.publish(watch.Added, &corev1.Node{
			Name: nodeName, UID: types.UID(strconv.Itoa(s.version)),
			Status: corev1.NodeStatus{Conditions: conditions},
		})
	})
}

func (s *server) deleteNode() {
	s.locked(func() {
		if s.node != nil {
			s.publish(watch.Deleted, s.node.DeepCopy())
		}
	})
}

// edit changes the conditions as another writer would.
func (s *server) edit(change func([]corev1.NodeCondition) []corev1.NodeCondition) {
	s.locked(func() {
		if node := s.node.DeepCopy(); node != nil {
			node.Status.Conditions = change(node.Status.Conditions)
			s.publish(watch.Modified, node)
		}
	})
}

func (s *server) overwrite(typ corev1.NodeConditionType, change func(*corev1.NodeCondition)) {
	s.edit(func(all []corev1.NodeCondition) []corev1.NodeCondition {
		for i := range all {
			if all[i].Type == typ {
				change(&all[i])
			}
		}
		return all
	})
}

func (s *server) erase(typ corev1.NodeConditionType) {
	s.edit(func(all []corev1.NodeCondition) []corev1.NodeCondition {
		return without(all, typ)
	})
}

// put sets a condition as another writer would.
func (s *server) put(typ corev1.NodeConditionType, status corev1.ConditionStatus) {
	s.edit(func(all []corev1.NodeCondition) []corev1.NodeCondition {
		return append(without(all, typ), left(typ, status))
	})
}

// left returns a condition that another process has written.
func left(typ corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
	return corev1.NodeCondition{Type: typ, Status: status, Reason: "Theirs", Message: "from before", LastTransitionTime: longAgo}
}

func (s *server) conditions() (all []corev1.NodeCondition) {
	s.locked(func() {
		if s.node != nil {
			all = s.node.Status.Conditions
		}
	})
	return all
}

func (s *server) stored(typ corev1.NodeConditionType) corev1.NodeCondition {
	return find(s.conditions(), typ)
}

func find(all []corev1.NodeCondition, typ corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range all {
		if c.Type == typ {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// writes returns the times of the patches that were not reads.
func (s *server) writes() (times []time.Time) {
	for _, p := range s.sent() {
		if p.body != "{}" {
			times = append(times, p.at)
		}
	}
	return times
}

func (s *server) sent() (patches []sentPatch) {
	s.locked(func() { patches = slices.Clone(s.patches) })
	return patches
}

// requests returns the times of all patches and watches, in order.
func (s *server) requests() (times []time.Time) {
	s.locked(func() { times = slices.Clone(s.watches) })
	for _, p := range s.sent() {
		times = append(times, p.at)
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}
