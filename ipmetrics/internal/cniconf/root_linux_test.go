package cniconf

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestReadLeavesNoFileOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would close it
	root := tree{"a.conflist": bridge("a", "10.1.0.0/24")}.write(t)
	_, err := Read(root, confDir)
	testkit.Check(t, err)
	open, err := filepath.Glob("/proc/self/fd/*")
	testkit.Check(t, err)
	for _, link := range open {
		if target, _ := os.Readlink(link); filepath.Base(target) == "a.conflist" {
			t.Errorf("%s is open", target)
		}
	}
}
