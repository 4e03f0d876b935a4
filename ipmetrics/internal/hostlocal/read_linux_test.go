package hostlocal

import (
	"errors"
	"path/filepath"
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
