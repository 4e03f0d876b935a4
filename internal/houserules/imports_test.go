// Package houserules_test checks the rules that hold across the whole module.
package houserules_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	root        = "../.."
	rootPackage = "github.com/nodekit/nodekit"
	module      = rootPackage + "/"
)

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("%s: got %q and %v", cmd, out, err)
	}
	return strings.Fields(string(out))
}

func within(path string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return path == tree || strings.HasPrefix(path, tree+"/") })
}

func TestEachPublicPackageLinksOnlyWhatItMay(t *testing.T) {
	upper := []string{module + "condition", module + "oom", module + "ipmetrics", module + "workqueuectl"}
	heavy := []string{"k8s.io/client-go", "k8s.io/api", "github.com/prometheus"}
	wholeClientset := []string{"k8s.io/client-go/kubernetes", "k8s.io/client-go/kubernetes/fake", "k8s.io/client-go/informers"}

	for _, pkg := range goList(t, "./...") {
		if within(pkg, module+"internal", module+"examples") {
			continue
		}
		forbidden := slices.DeleteFunc(slices.Clone(upper), func(other string) bool { return within(pkg, other) })
		if !slices.Contains(upper, pkg) && pkg != rootPackage {
			forbidden = append(forbidden, heavy...)
		}
		if within(pkg, module+"clock") {
			forbidden = append(forbidden, module+"backoff")
		}
		for _, dep := range goList(t, "-deps", pkg) {
			if within(dep, forbidden...) || slices.Contains(wholeClientset, dep) || dep == "testing" || dep == rootPackage && pkg != dep {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
}

func TestTheModuleImportsOnlyTheAgreedLibraries(t *testing.T) {
	agreed := []string{
		"k8s.io/client-go", "k8s.io/api", "k8s.io/apimachinery", "k8s.io/utils", "github.com/prometheus/client_golang", "github.com/fsnotify/fsnotify",
		"github.com/containernetworking/cni",
		// What those bring already.
		"k8s.io/klog/v2", "github.com/go-logr/logr", "golang.org/x/time", "golang.org/x/sync", "golang.org/x/sys", "github.com/google/go-cmp",
		"github.com/prometheus/client_model", "github.com/prometheus/common",
	}
	for _, path := range goList(t, "-f", `{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`, "./...") {
		if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, ".") && !within(path, rootPackage) && !within(path, agreed...) {
			t.Errorf("the module imports %s", path)
		}
	}
}
