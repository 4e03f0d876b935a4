//go:build linux

package ipmetrics_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
)

// pluginDirVar makes the test binary act as host-local in that folder. It is a
// process of its own, as the plugin is, so that its CPU time is not counted.
const pluginDirVar = "NODEKIT_BENCH_PLUGIN_DIR"

// pause lets each side fall idle between steps, as it does on a node. Handling
// events in batches would be cheaper.
const pause = 200 * time.Microsecond

func TestMain(m *testing.M) {
	dir := os.Getenv(pluginDirVar)
	if dir == "" {
		os.Exit(m.Run())
	}
	if err := actAsPlugin(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// actAsPlugin reads a number, allocates and releases that often, and answers.
func actAsPlugin(dir string) error {
	var cycles int
	fmt.Println("ready")
	if _, err := fmt.Scanln(&cycles); err != nil {
		return err
	}
	for i := range cycles {
		addr := netip.AddrFrom4([4]byte{10, 244, 255, byte(i % 200)}).String()
		path := filepath.Join(dir, addr)
		err := errors.Join(
			os.WriteFile(path, ownerText(1<<20+i), 0o600),
			os.WriteFile(filepath.Join(dir, "last_reserved_ip.0"), []byte(addr), 0o600))
		time.Sleep(pause)
		if err = errors.Join(err, os.Remove(path)); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	fmt.Println("done")
	return nil
}

// startPlugin returns a function, to be called once, that churns dir.
func startPlugin(b *testing.B, dir string) (churn func(cycles int)) {
	b.Helper()
	self, err := os.Executable()
	testkit.Check(b, err)
	cmd := exec.CommandContext(b.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), pluginDirVar+"="+dir), os.Stderr
	in, err := cmd.StdinPipe()
	testkit.Check(b, err)
	out, err := cmd.StdoutPipe()
	testkit.Check(b, err)
	testkit.Check(b, cmd.Start())
	awaitAnswer := func() {
		_, err := fmt.Fscanln(out, new(string))
		testkit.Check(b, err)
	}
	awaitAnswer()
	return func(cycles int) {
		_, err := fmt.Fprintln(in, cycles)
		testkit.Check(b, err)
		awaitAnswer()
		testkit.Check(b, cmd.Wait())
	}
}

func ownerText(pod int) []byte { return fmt.Appendf(nil, "%064x\r\neth0", pod) }

func podAddress(pod int) string {
	return netip.AddrFrom4([4]byte{10, 244, byte(pod / 250), byte(2 + pod%250)}).String()
}

// newStore returns a network's folder with that many addresses in use.
func newStore(b *testing.B, addresses int) string {
	b.Helper()
	dir := filepath.Join(b.TempDir(), "pods")
	testkit.Check(b, os.Mkdir(dir, 0o755))
	testkit.Check(b, os.WriteFile(filepath.Join(dir, "lock"), nil, 0o600))
	for pod := range addresses {
		testkit.Check(b, os.WriteFile(filepath.Join(dir, podAddress(pod)), ownerText(pod), 0o600))
	}
	return dir
}
