// Package scenario provokes faults on the guest's node, and records what happens in the
// form that package capture defines. It judges nothing but whether a scenario played out.
package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

const (
	// patience is long because the guest is emulated, and its machine may be busy.
	patience = 5 * time.Minute
	// settleTime is what the programs under test get to report what has just happened.
	settleTime = 10 * time.Second
	// processTime is the same for a killed process, whose record waits to see if its container dies.
	processTime = 30*time.Second + settleTime
)

// A scenario runs in a namespace that has its name.
type scenario struct {
	name string
	play func(*stage)
}

// A phase is scenarios that do not disturb one another.
type phase struct {
	atOnce    int
	scenarios []scenario
}

// A Plan is what to do in one boot.
type Plan struct {
	watchers bool
	phases   []phase
}

// NewPlan returns the plan for the suite "oom" or "agent": the named scenarios, or all.
func NewPlan(suite string, names []string) (Plan, error) {
	plan, ok := map[string]Plan{"oom": {true, oomPhases()}, "agent": {false, agentPhases()}}[suite]
	if !ok {
		return Plan{}, fmt.Errorf("there is no suite %q: it must be oom or agent", suite)
	}
	for _, name := range names {
		if !slices.Contains(plan.Names(), name) {
			return Plan{}, fmt.Errorf("%s has no scenario %q", suite, name)
		}
	}
	for i, phase := range plan.phases {
		plan.phases[i].scenarios = slices.DeleteFunc(phase.scenarios, func(s scenario) bool {
			return len(names) > 0 && !slices.Contains(names, s.name)
		})
	}
	return plan, nil
}

// Names returns the plan's scenarios, in the order that they begin.
func (p Plan) Names() (names []string) {
	for _, phase := range p.phases {
		for _, s := range phase.scenarios {
			names = append(names, s.name)
		}
	}
	return names
}

// Run plays the plan. It refuses to run anywhere but in the guest, and leaves its
// recorders running, since the guest powers off next.
func (p Plan) Run(ctx context.Context) error {
	if cmdline, err := os.ReadFile("/proc/cmdline"); err != nil || !bytes.Contains(cmdline, []byte(" real-node-guest ")) {
		return errors.New("this kills processes and runs only in the guest: use hack/real-node.sh")
	}
	n := &node{ctx: ctx, restartNow: make(chan struct{})}
	n.play("set-up", func(s *stage) {
		s.traceKernel()
		s.recordAPI()
		if p.watchers {
			s.startWatchers()
		}
	})
	if err := n.err(); err != nil {
		return err
	}
	for _, phase := range p.phases {
		var group errgroup.Group
		group.SetLimit(phase.atOnce)
		for _, scenario := range phase.scenarios {
			group.Go(func() error {
				n.play(scenario.name, (*stage).createNamespace, scenario.play, (*stage).deletePods)
				return nil
			})
		}
		_ = group.Wait() // the node has the failures
	}
	n.play("ending", func(s *stage) {
		time.Sleep(settleTime)
		s.write(filepath.Join(outDir, capture.KillCounter), s.read("/proc/vmstat"))
	})
	return n.err()
}

// A stage is one scenario's view of the node. As in a test, a step that fails ends it.
type stage struct {
	*node
	namespace string
}

// play runs each step, even if the one before it failed.
func (n *node) play(name string, steps ...func(*stage)) {
	log.Println(name, "begins")
	for _, step := range steps {
		var done sync.WaitGroup
		done.Go(func() { step(&stage{n, name}) })
		done.Wait()
	}
	log.Println(name, "ends")
}

func (s *stage) check(err error) {
	if err == nil {
		return
	}
	log.Println(s.namespace, "FAILED:", err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Errorf("%s: %w", s.namespace, err))
	runtime.Goexit()
}

func (s *stage) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.check(fmt.Errorf("gave up waiting for %s", what))
		}
	}
}

func (s *stage) read(path string) string {
	data, err := os.ReadFile(path)
	s.check(err)
	return string(data)
}

func (s *stage) write(path, text string) { s.check(os.WriteFile(path, []byte(text), 0o644)) }

// run runs a program to its end.
func (s *stage) run(program string, args ...string) {
	if out, err := exec.CommandContext(s.ctx, program, args...).CombinedOutput(); err != nil {
		s.check(fmt.Errorf("%s %q: %w: %s", program, args, err, out))
	}
}

// daemon starts a program whose output goes to that file of the capture.
func (s *stage) daemon(file, program string, args ...string) {
	cmd, out := exec.CommandContext(s.ctx, program, args...), s.create(file)
	cmd.Stdout, cmd.Stderr = out, out
	s.check(cmd.Start())
}

func (s *stage) create(name string) *os.File {
	file, err := os.OpenFile(filepath.Join(outDir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	s.check(err)
	return file
}
