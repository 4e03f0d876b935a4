package testbed

import (
	"os"
	"testing"
)

// BackUpEtcd copies etcd's data, and restore puts the copy back. Each stops etcd and
// the API server meanwhile, and returns when both are ready again.
// A restore does not raise the revision, so the server reuses the versions that it has lost.
func (c *Cluster) BackUpEtcd(tb testing.TB) (restore func()) {
	tb.Helper()
	etcd, server, backup := c.env.ControlPlane.Etcd, c.env.ControlPlane.GetAPIServer(), tb.TempDir()
	whileStopped := func(work func()) {
		Check(tb, server.Stop())
		Check(tb, etcd.Stop())
		work()
		Check(tb, etcd.Start())
		Check(tb, server.Start())
	}
	whileStopped(func() { Check(tb, os.CopyFS(backup, os.DirFS(etcd.DataDir))) })
	return func() {
		whileStopped(func() {
			Check(tb, os.RemoveAll(etcd.DataDir))
			Check(tb, os.CopyFS(etcd.DataDir, os.DirFS(backup)))
		})
	}
}
