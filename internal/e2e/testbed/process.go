package testbed

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Build compiles a program of examples/ and returns the binary's path.
func Build(tb testing.TB, example string) string {
	tb.Helper()
	binary := filepath.Join(tb.TempDir(), example)
	build := exec.CommandContext(tb.Context(), "go", "build", "-o", binary, "./examples/"+example)
	build.Dir = Root(tb)
	if out, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building %s: %v\n%s", example, err, out)
	}
	return binary
}

// A Process is a program that a test has started. It is killed when the test
// ends, and what it printed is logged if the test failed.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr *os.File
	exited         chan struct{}
}

// Start starts a program.
func Start(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	p := &Process{
		cmd:    exec.CommandContext(tb.Context(), binary, args...),
		stdout: newFile(tb),
		stderr: newFile(tb),
		exited: make(chan struct{}),
	}
	p.cmd.Stdout, p.cmd.Stderr = p.stdout, p.stderr
	Check(tb, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	tb.Cleanup(func() {
		<-p.exited
		if tb.Failed() {
			tb.Logf("%s printed:\n%s%s", filepath.Base(binary), p.Stdout(tb), p.Stderr(tb))
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written there so far.
func (p *Process) Stdout(tb testing.TB) string { tb.Helper(); return contents(tb, p.stdout) }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr(tb testing.TB) string { tb.Helper(); return contents(tb, p.stderr) }

// Stop sends a signal, and then is Wait.
func (p *Process) Stop(tb testing.TB, signal os.Signal) (status int) {
	tb.Helper()
	Check(tb, p.cmd.Process.Signal(signal))
	return p.Wait(tb)
}

// Wait returns the exit status, which is -1 if a signal ended the process.
func (p *Process) Wait(tb testing.TB) (status int) {
	tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		tb.Fatalf("%s still runs after %v", p.cmd.Path, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

func newFile(tb testing.TB) *os.File {
	tb.Helper()
	file, err := os.Create(filepath.Join(tb.TempDir(), "output"))
	Check(tb, err)
	tb.Cleanup(func() { Check(tb, file.Close()) })
	return file
}

func contents(tb testing.TB, file *os.File) string {
	tb.Helper()
	data, err := os.ReadFile(file.Name())
	Check(tb, err)
	return string(data)
}

// FreeAddress returns a loopback host:port on which nothing listens.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	listener := listen(tb, "127.0.0.1:0")
	Check(tb, listener.Close())
	return listener.Addr().String()
}

func listen(tb testing.TB, address string) net.Listener {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", address)
	Check(tb, err)
	return listener
}

// Get returns the body at url. Any status but 200 is an error.
func Get(tb testing.TB, url string) (string, error) {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, nil)
	Check(tb, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
