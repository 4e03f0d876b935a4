package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

const threeRules = `{"plugin": "custom", "source": "ignored", "pluginConfig": {"invoke_interval": "1m", "concurrency": 3}, "rules": [
	{"type": "temporary", "reason": "Blip", "path": "/bin/true"},
	{"type": "permanent", "condition": "GPU Unhealthy", "reason": "Hot", "path": "/bin/sh", "args": ["-c", "exit 2"], "timeout": "60s"},
	{"type": "permanent", "condition": "NVLink:0", "reason": "Down", "path": "/bin/true"},
	{"type": "permanent", "condition": "GPU Unhealthy", "reason": "Lost", "path": "/bin/sh", "args": ["-c", "echo gone; exit 1"], "invoke_interval": "10s"}
]}`

func TestEachConditionOfAFileBecomesOneCheck(t *testing.T) {
	for _, text := range []string{threeRules, "\ufeff" + strings.ReplaceAll(threeRules, "\n", "\r\n"), strings.ReplaceAll(threeRules, `"path"`, `"Path"`)} {
		checks, skipped, err := parseConfig([]byte(text))
		testkit.Check(t, err)
		got := fmt.Sprint(skipped)
		for _, c := range checks {
			got += fmt.Sprintf("; %s %q %v %v %v", c.Type, c.Reason, c.Every, c.Timeout, c.Probe(t.Context()))
		}
		if want := `1; GPU Unhealthy "" 10s 1m9s Lost: gone; NVLink:0 "Down" 1m0s 8s <nil>`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheSampleFileLoads(t *testing.T) {
	text, err := os.ReadFile("plugins.json")
	testkit.Check(t, err)
	if checks, _, err := parseConfig(text); err != nil || len(checks) != 1 {
		t.Errorf("got %v and %v", checks, err)
	}
}

func TestAMistakeInAFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		``:                     "EOF",
		`{"plugin": "kmsg"}`:   `plugin is "kmsg"`,
		`{"plugin": "custom"}`: "no permanent rule",
		`{"plugin": "custom", "rules": [{"type": "perm"}]}`:          `rule 1: type is "perm"`,
		`{"plugin": "custom", "rules": [{"type": "permanent"}]}`:     "rule 1: it needs a condition and a path",
		`{"plugin": "custom", "pluginConfig": {"timeout": "-1s"}}`:   "/pluginConfig/timeout",
		`{"plugin": "custom", "rules": [{"invoke_interval": "30"}]}`: "missing unit",
	} {
		_, _, err := parseConfig([]byte(text))
		testkit.ErrorContains(t, err, want)
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(threeRules))
	f.Fuzz(func(t *testing.T, text []byte) {
		checks, _, err := parseConfig(text)
		if (err == nil) == (len(checks) == 0) {
			t.Errorf("got %d checks and %v", len(checks), err)
		}
		for _, c := range checks {
			if c.Type == "" || c.Probe == nil || c.Every <= 0 || c.Timeout <= 0 {
				t.Errorf("got %+v", c)
			}
		}
	})
}

func TestAScriptsEndDecidesTheResult(t *testing.T) {
	for _, c := range []struct {
		text, want string
		unknown    bool
	}{
		{"echo fine", "<nil>", false},
		{"echo ' sda is broken'; exit 1", "sda is broken", false},
		{"exit 1", "/bin/sh reports a problem", false},
		{"head -c 1000000 /dev/zero | tr '\\0' x; exit 1", strings.Repeat("x", 20), false},
		{"echo no idea; exit 2", "the check could not tell: /bin/sh: no idea", true},
		{"kill -9 $$", "the check could not tell: /bin/sh: signal: killed", true},
	} {
		err := script{path: "/bin/sh", args: []string{"-c", c.text}, timeout: time.Minute, maxOutput: 20}.run(t.Context())
		if fmt.Sprint(err) != c.want || errors.Is(err, condition.ErrUnknown) != c.unknown {
			t.Errorf("%s: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAScriptThatIsMissingOrHangsCannotTell(t *testing.T) {
	for want, s := range map[string]script{
		"no such file":        {path: t.TempDir() + "/missing", timeout: time.Minute},
		"took more than 50ms": {path: "/bin/sh", args: []string{"-c", "sleep 60; exit 1"}, timeout: 50 * time.Millisecond},
	} {
		testkit.ErrorContains(t, s.run(t.Context()), condition.ErrUnknown.Error(), want)
	}
}
