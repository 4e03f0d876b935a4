package hostlocal

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestAMissingFolderWhoseParentCannotBeWatchedIsAnError(t *testing.T) {
	parent := t.TempDir()
	w, err := newWatch(parent, fsnotify.NewWatcher)
	testkit.Check(t, errors.Join(err, os.Chmod(parent, 0o300)))
	defer w.stop()
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread obeys file modes, even if it is root's
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		result <- errors.Join(err, w.addNearest(filepath.Join(parent, "pods")))
	}()
	if err := <-result; !errors.Is(err, unix.EACCES) {
		t.Errorf("got %v, want EACCES", err)
	}
	testkit.Check(t, os.Chmod(parent, 0o700))
}
