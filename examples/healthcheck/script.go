package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/nodekit/nodekit/condition"
)

// pipeGrace is how long a script's output may stay open after the script has ended.
const pipeGrace = time.Second

// A script is a program that says by its exit code whether there is a problem.
type script struct {
	path      string
	args      []string
	timeout   time.Duration
	maxOutput int
	prefix    string // of the message
}

// probeOf returns a probe that passes if all scripts do. A problem counts for more than
// a script that cannot tell.
func probeOf(scripts []script) func(context.Context) error {
	return func(ctx context.Context) (unknown error) {
		for _, s := range scripts {
			err := s.run(ctx)
			if err != nil && !errors.Is(err, condition.ErrUnknown) {
				return err
			}
			unknown = cmp.Or(unknown, err)
		}
		return unknown
	}
}

func (s script) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	output := head{limit: s.maxOutput}
	cmd := exec.CommandContext(ctx, s.path, s.args...)
	cmd.Stdout, cmd.WaitDelay = &output, pipeGrace
	// In a group of its own, the programs that a script has started end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()

	message := strings.TrimSpace(string(output.kept))
	switch code := cmd.ProcessState.ExitCode(); {
	case code == 0:
		return nil
	case code == 1:
		return errors.New(s.prefix + cmp.Or(message, s.path+" reports a problem"))
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %s took more than %v", condition.ErrUnknown, s.path, s.timeout)
	default:
		return fmt.Errorf("%w: %s: %s", condition.ErrUnknown, s.path, cmp.Or(message, err.Error()))
	}
}

// A head keeps the start of what is written to it, and drops the rest.
type head struct {
	kept  []byte
	limit int
}

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), h.limit-len(h.kept))]...)
	return len(p), nil
}
