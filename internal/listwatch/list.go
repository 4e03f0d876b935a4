package listwatch

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodekit/nodekit/clock"
)

const (
	firstPageSize = 500
	maxPageSize   = 32_000
)

// list reads the present state, page by page. It names no resource version: with
// "0" the server may answer with an older state, and does so in a single page.
func (f *follower[T, V]) list(ctx context.Context) error {
	f.beginList()
	opts := f.options()
	opts.Limit = f.pageSize
	for {
		page, err := f.listPage(ctx, opts)
		if isExpired(err) {
			// The list took longer than the server keeps its snapshot. With the same
			// number of pages it would do so again, for ever.
			f.pageSize = min(4*f.pageSize, maxPageSize)
		}
		if err != nil {
			return fmt.Errorf("list: %w", err)
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			f.resourceVersion, f.pageSize = page.GetResourceVersion(), firstPageSize
			f.endList()
			return nil
		}
	}
}

func (f *follower[T, V]) listPage(ctx context.Context, opts metav1.ListOptions) (metav1.ListInterface, error) {
	ctx, cancel := clock.WithTimeout(ctx, f.Clock, requestTimeout)
	defer cancel()
	page, err := f.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(page, func(item runtime.Object) error {
		obj, err := cast[T](item)
		if err == nil {
			f.see(obj)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return meta.ListAccessor(page)
}

func cast[T Object](item runtime.Object) (T, error) {
	obj, ok := item.(T)
	if !ok {
		return obj, fmt.Errorf("got a %T, want a %T", item, obj)
	}
	return obj, nil
}
