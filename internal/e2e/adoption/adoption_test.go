// Package adoption_test depends on nodekit as a user would, from an empty module.
package adoption_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

const nodekit = "github.com/nodekit/nodekit"

func TestGoGetFromALocalGitURL(t *testing.T) {
	repository := t.TempDir()
	git := shell{t, testbed.Root(t), []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=.", "GIT_CONFIG_GLOBAL=" + os.DevNull}}
	git.run("git", "init", "--initial-branch=main")
	git.run("git", "add", ".")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Snapshot")

	// The README's steps.
	user := newUser(t, "GOPRIVATE="+nodekit, "GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"))
	user.run("git", "config", "--global", "url.file://"+repository+".insteadOf", "https://"+nodekit)
	user.run("go", "get", nodekit+"@main")
	user.runPrograms()
}

func TestGoGetFromAModuleZipInAFileProxy(t *testing.T) {
	proxy, release := t.TempDir(), module.Version{Path: nodekit, Version: "v0.1.0"}
	versions := filepath.Join(proxy, nodekit, "@v")
	testbed.Check(t, os.MkdirAll(versions, 0o700))
	var archive strings.Builder
	testbed.Check(t, zip.CreateFromDir(&archive, release, testbed.Root(t)))
	goMod, err := os.ReadFile(filepath.Join(testbed.Root(t), "go.mod"))
	testbed.Check(t, err)
	for name, content := range map[string]string{
		"list": "v0.1.0\n", "v0.1.0.info": `{"Version":"v0.1.0"}`, "v0.1.0.mod": string(goMod), "v0.1.0.zip": archive.String(),
	} {
		testbed.Check(t, os.WriteFile(filepath.Join(versions, name), []byte(content), 0o600))
	}

	user := newUser(t, "GOPROXY=file://"+proxy+","+dependencies(t))
	user.run("go", "get", nodekit+"@latest")
	user.runPrograms()
}

// dependencies returns this machine's module cache as a proxy, so that the tests
// need no network.
func dependencies(t *testing.T) string {
	t.Helper()
	checkout := shell{t, testbed.Root(t), nil}
	checkout.run("go", "mod", "download")
	return "file://" + filepath.Join(strings.TrimSpace(checkout.run("go", "env", "GOMODCACHE")), "cache", "download")
}

// newUser has an empty module, and a module cache of its own that our made-up
// versions may spoil.
func newUser(t *testing.T, env ...string) shell {
	t.Helper()
	user := shell{t, t.TempDir(), append([]string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -mod=mod", "GOPROXY=" + dependencies(t), "GOSUMDB=off", "GOWORK=off",
	}, env...)}
	user.run("go", "mod", "init", "example.com/agent")
	return user
}

type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(name string, args ...string) string {
	s.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func (s shell) runPrograms() {
	s.Helper()
	testbed.Check(s, os.CopyFS(s.dir, os.DirFS("testdata")))
	if got, want := s.run("go", "run", "./everything"), "backoff 1s\nhttpbackoff 1s\nipmetrics 1\noom web\ncondition True\n"; got != want {
		s.Errorf("got\n%swant\n%s", got, want)
	}

	s.run("go", "build", "-o", "small", "./onlybackoff")
	if got := s.run("./small"); got != "1s\n" {
		s.Errorf("got %q", got)
	}
	linked := s.run("go", "version", "-m", "small")
	if !strings.Contains(linked, nodekit) || strings.Contains(linked, "client-go") || strings.Contains(linked, "prometheus") {
		s.Errorf("a program with only backoff links\n%s", linked)
	}
}
