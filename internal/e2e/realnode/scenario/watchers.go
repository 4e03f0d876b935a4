package scenario

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

const restartEvery = 75 * time.Second

func (s *stage) startWatchers() {
	go s.watch(s.ctx, capture.Device, 0, "-kernel-log=device")
	go s.watch(s.ctx, capture.Poll, 0, "-kernel-log=poll")
	go s.watch(s.ctx, capture.APIOnly, 0)
	go func() {
		for process := 0; s.ctx.Err() == nil; process++ {
			ctx, cancel := context.WithCancel(s.ctx)
			go s.watch(ctx, capture.Restarted, process, "-kernel-log="+[]string{"device", "poll"}[process%2])
			select {
			case <-time.After(restartEvery):
			case <-s.restartNow:
			}
			cancel()
		}
	}()
	time.Sleep(settleTime)
}

// restartWatcher restarts the watcher capture.Restarted ahead of its time.
func (s *stage) restartWatcher() {
	s.restartNow <- struct{}{}
	time.Sleep(settleTime)
}

// watch records what one oomwatch prints, until ctx ends and kills it.
func (s *stage) watch(ctx context.Context, watcher capture.Watcher, process int, flags ...string) {
	cmd := exec.CommandContext(ctx, "oomwatch", append(flags, "-kubeconfig", os.Getenv("KUBECONFIG"), "-output=json", "-since=1h")...)
	cmd.Stderr = s.create(fmt.Sprintf("oomwatch-%s.log", watcher))
	stdout, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	s.watchers.Store(watcher, cmd.Process)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		s.record(capture.Records, capture.Record{Watcher: watcher, Process: process, Record: lines.Bytes()})
	}
	if err := cmd.Wait(); ctx.Err() == nil {
		s.check(fmt.Errorf("the watcher %q ended: %w", watcher, err))
	}
}

// signalWatchers signals the two watchers that read the log from the start to the end.
func (s *stage) signalWatchers(signal os.Signal) {
	for _, watcher := range []capture.Watcher{capture.Device, capture.Poll} {
		stored, _ := s.watchers.Load(watcher)
		if process, ok := stored.(*os.Process); ok {
			s.check(process.Signal(signal))
		}
	}
}
