package hostlocal

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fsnotify/fsnotify"
)

// A watch delivers the events of a folder and of its parent. While those are
// missing it watches the nearest folder above them.
type watch struct {
	*fsnotify.Watcher
	dir    string
	folder fs.FileInfo // what dir was when the watch began; nil if it was missing
}

func newWatch(dir string, newWatcher func() (*fsnotify.Watcher, error)) (*watch, error) {
	watcher, err := newWatcher()
	if err != nil {
		return nil, err
	}
	w := &watch{Watcher: watcher, dir: dir}
	w.folder, _ = os.Stat(dir) // Add meets the same error
	err = w.call(func() error {
		// Without the parent only a changed link goes unseen, until the next rescan.
		_ = w.Add(filepath.Dir(dir))
		return w.addNearest(dir)
	})
	if err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

// addNearest watches path, or else the folder in which the next part of it will appear.
func (w *watch) addNearest(path string) error {
	err := w.Add(path)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := w.addNearest(parent); err != nil {
			return err
		}
		// It may have appeared before its parent was watched.
		if err = w.Add(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	return err
}

// intact reports whether the watch is still on the folder that dir names. No
// event tells of an unmount, or of a rename or a changed link further up.
func (w *watch) intact() bool {
	var watched []string
	err := w.call(func() error {
		watched = w.WatchList()
		return nil
	})
	current, _ := os.Stat(w.dir) // nil is the same as no file
	return err == nil && slices.Contains(watched, w.dir) && os.SameFile(w.folder, current)
}

func (w *watch) stop() {
	_ = w.call(w.Close) // the watch is of no further use either way
}

// call runs a method of the Watcher, and returns its error or one that the Watcher
// sent meanwhile. fsnotify holds its lock while it sends the error of a folder
// that was renamed and then removed, so a plain call could wait for ever.
func (w *watch) call(method func() error) (sent error) {
	done := make(chan error)
	go func() { done <- method() }()
	for errs := w.Errors; ; {
		select {
		case err := <-done:
			return cmp.Or(err, sent)
		case err, open := <-errs:
			if sent = cmp.Or(sent, err); !open {
				errs = nil
			}
		}
	}
}
