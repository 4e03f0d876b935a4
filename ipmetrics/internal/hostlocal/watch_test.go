package hostlocal

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/nodekit/nodekit/internal/testkit"
)

// keepWatcher returns a maker of Watchers that leaves the last one in *kept.
func keepWatcher(kept **fsnotify.Watcher) func() (*fsnotify.Watcher, error) {
	return func() (watcher *fsnotify.Watcher, err error) {
		*kept, err = fsnotify.NewWatcher()
		return *kept, err
	}
}

func TestAWatchIsOnTheFolderAndItsParentOrElseOnTheNearestAbove(t *testing.T) {
	top := makeFolder(t, "pods/")
	pods := filepath.Join(top, "pods")
	for dir, want := range map[string][]string{pods: {top, pods}, filepath.Join(pods, "a", "b", "c"): {pods}} {
		w, err := newWatch(dir, fsnotify.NewWatcher)
		testkit.Check(t, err)
		if got := slices.Sorted(slices.Values(w.WatchList())); !slices.Equal(got, want) || w.intact() != (dir == pods) {
			t.Errorf("for %s: %q are watched, and intact is %v", dir, got, w.intact())
		}
		w.stop()
	}
}

func TestAWatchIsNotIntactOnceItsPathLeadsToAnotherFolder(t *testing.T) {
	top := makeFolder(t, "old/", "old/pods/", "new/", "new/pods/")
	link := filepath.Join(top, "link")
	testkit.Check(t, os.Symlink("old", link))
	w, err := newWatch(filepath.Join(link, "pods"), fsnotify.NewWatcher)
	testkit.Check(t, errors.Join(err, os.Remove(link), os.Symlink("new", link)))
	defer w.stop()
	if w.intact() {
		t.Error("it is intact")
	}
}

func TestAWatchThatCannotBeginIsClosed(t *testing.T) {
	dir := filepath.Join(makeFolder(t, "file"), "file", "pods")
	var watcher *fsnotify.Watcher
	if _, err := newWatch(dir, keepWatcher(&watcher)); err == nil || !errors.Is(watcher.Add(os.TempDir()), fsnotify.ErrClosed) {
		t.Errorf("got %v, and the watcher has %q", err, watcher.WatchList())
	}
}

func TestAnErrorThatIsSentDuringACallIsNotLost(t *testing.T) {
	w := &watch{Watcher: &fsnotify.Watcher{Errors: make(chan error)}}
	err := w.call(func() error {
		w.Errors <- fsnotify.ErrEventOverflow
		close(w.Errors)
		return nil
	})
	if !errors.Is(err, fsnotify.ErrEventOverflow) {
		t.Errorf("got %v", err)
	}
}
