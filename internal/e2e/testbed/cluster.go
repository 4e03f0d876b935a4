package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// A Cluster is a kube-apiserver and its etcd. It has no controllers and no
// kubelet: tests write the statuses themselves, and nothing collects garbage.
type Cluster struct {
	// Config and Client are an administrator's, with no client-side rate limit.
	Config *rest.Config
	Client *kubernetes.Clientset

	env *envtest.Environment
}

// Main is the body of a suite's TestMain: it runs the tests on one Cluster,
// which it stores in cluster first.
func Main(m *testing.M, cluster *Cluster) {
	err := cluster.start()
	code := 0
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, cluster.stop()); err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		code = 1
	}
	os.Exit(code)
}

func (c *Cluster) start() error {
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if _, err := component(name); err != nil {
			return err
		}
	}
	// With a folder of our own the certificates and etcd's data outlive a restart.
	certs, err := os.MkdirTemp("", "nodekit-apiserver-")
	if err != nil {
		return err
	}
	ctrllog.SetLogger(logr.Discard())
	c.env = &envtest.Environment{
		UseExistingCluster:       new(false), // whatever the environment says
		ControlPlaneStartTimeout: Patience,
		ControlPlaneStopTimeout:  Patience,
	}
	c.env.ControlPlane.Etcd = &envtest.Etcd{DataDir: filepath.Join(certs, "etcd")}
	server := c.env.ControlPlane.GetAPIServer()
	server.CertDir = certs
	server.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("shutdown-watch-termination-grace-period", "1s") // or open watches hold a stop for a minute
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

func (c *Cluster) stop() error {
	if c.env == nil {
		return nil
	}
	return errors.Join(c.env.Stop(), os.RemoveAll(c.env.ControlPlane.GetAPIServer().CertDir))
}

// RestartAPIServer stops the API server and starts it again, with the same
// address and data. Watches cannot resume across it if anything was written
// after their last event: the new server's history begins when it starts.
func (c *Cluster) RestartAPIServer(tb testing.TB) {
	tb.Helper()
	server := c.env.ControlPlane.GetAPIServer()
	Check(tb, server.Stop())
	Check(tb, server.Start())
}

// NewClient returns a clientset for config.
func NewClient(tb testing.TB, config *rest.Config) *kubernetes.Clientset {
	tb.Helper()
	client, err := kubernetes.NewForConfig(config)
	Check(tb, err)
	return client
}
