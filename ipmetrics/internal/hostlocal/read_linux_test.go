package hostlocal

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestAFIFOThatTakesAFilesPlaceFailsAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "10.0.0.2")
	testkit.Check(t, unix.Mkfifo(path, 0o600))
	if _, _, err := readOwner(nil, path, 0); !errors.Is(err, unix.ESPIPE) {
		t.Errorf("reading it as a regular file gave %v, want ESPIPE", err)
	}
}

func TestReadingLeavesNoFileOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would close them
	dir := makeFolder(t, someAddr.String(), "last_reserved_ip.0")
	_, err := scanFolder(dir)
	testkit.Check(t, err)
	HasAllocated(dir)
	open, err := filepath.Glob("/proc/self/fd/*")
	testkit.Check(t, err)
	for _, link := range open {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
			t.Errorf("%s is open", target)
		}
	}
}
