package feed

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodekit/nodekit/clock"
)

const (
	// requestTimeout bounds one page of a list, and the opening of a watch.
	requestTimeout = time.Minute

	firstPageSize = 500
	maxPageSize   = 32_000
)

// A lister makes the list requests. They name no resource version: with "0" the
// server may answer with an older state, and does so in a single page.
type lister[T Object, V any] struct {
	source   *Source[T]
	store    *store[T, V]
	pageSize int64
}

// list reads the present state into the store, and returns its resource version.
func (l *lister[T, V]) list(ctx context.Context) (string, error) {
	l.store.beginPass()
	opts := l.source.options()
	opts.Limit = l.pageSize
	for {
		page, err := l.page(ctx, opts, func(obj T) { l.store.see(obj, !l.store.listed) })
		if isOutdated(err) {
			// The list took longer than the server keeps its snapshot. With the same
			// number of pages it would do so again, for ever.
			l.pageSize = min(4*l.pageSize, maxPageSize)
		}
		if err != nil {
			return "", fmt.Errorf("list: %w", err)
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			l.pageSize = firstPageSize
			l.store.endList()
			return page.GetResourceVersion(), nil
		}
	}
}

// How much of the server's state a probe reads.
type depth int

const (
	versionOnly depth = iota
	firstPage
	untilADifference
)

// A comparison is how the server's state differs from the store.
type comparison struct {
	// rewritten says that the server's history is not the one that we have followed,
	// as after a restore of etcd. No watch will tell us of the difference.
	rewritten bool
	// changed says that there are newer versions, which a watch should deliver.
	changed bool
	// gone has the stored objects that the server lacks, if the probe read all of them.
	gone []types.NamespacedName
}

func (c comparison) differs() bool { return c.changed || len(c.gone) > 0 }

// probe compares the server's state with the store, which has seen everything up to
// the resource version ours. It changes nothing.
func (l *lister[T, V]) probe(ctx context.Context, ours string, depth depth) (comparison, error) {
	opts := l.source.options()
	opts.Limit = firstPageSize
	if depth == versionOnly || l.source.Quiet {
		opts.Limit = 1
	}
	if l.source.Quiet {
		opts.FieldSelector = "" // with no watch cache, a selector would make the server scan etcd
	}
	var result comparison
	found := sets.New[types.NamespacedName]()
	compare := func(obj T) {
		if !l.source.selects(obj) {
			return
		}
		found.Insert(nameOf(obj))
		if !l.store.holds(obj) {
			result.changed = true
			result.rewritten = result.rewritten || isOlder(obj.GetResourceVersion(), ours)
		}
	}
	for {
		page, err := l.page(ctx, opts, compare)
		if err != nil {
			return result, fmt.Errorf("probe: %w", err)
		}
		result.rewritten = result.rewritten || isOlder(page.GetResourceVersion(), ours)
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			break
		}
		if depth != untilADifference || result.differs() {
			return result, nil
		}
	}
	for name := range l.store.items {
		if !found.Has(name) {
			result.gone = append(result.gone, name)
		}
	}
	return result, nil
}

// isOlder is false if either version is not a number, as those of a fake may not be.
func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

func (l *lister[T, V]) page(ctx context.Context, opts metav1.ListOptions, each func(T)) (metav1.ListInterface, error) {
	ctx, cancel := clock.WithTimeout(ctx, l.source.Clock, requestTimeout)
	defer cancel()
	page, err := l.source.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(page, func(item runtime.Object) error {
		obj, err := cast[T](item)
		if err == nil {
			each(obj)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return meta.ListAccessor(page)
}
