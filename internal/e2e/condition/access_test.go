package condition_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestAServerThatAsksForAPauseGetsIt(t *testing.T) {
	t.Parallel()
	n, proxy := newNode(t), testbed.NewProxy(t, agent(t))
	m, _ := n.manage(proxy.Config, condition.Options{})
	awaitErr(t, m, isNil)
	proxy.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	})
	before := patches(proxy)
	testbed.Check(t, m.Set(failing))
	awaitErr(t, m, apierrors.IsTooManyRequests)
	time.Sleep(10 * time.Second)
	t.Logf("%d patches in 10 s", patches(proxy)-before)
	if got := patches(proxy) - before; got > 6 { // client-go alone would send 11
		t.Errorf("%d patches in 10 s", got)
	}
	proxy.Inject(nil)
	n.await(disk, yes)
}

func TestWhenTheRoleArrivesLateRepairsBeginWithTheFirstWrite(t *testing.T) {
	n, user, clock := newNode(t), cluster.User(t), clocktest.NewFake(time.Now())
	proxy := testbed.NewProxy(t, user)
	m, _ := n.manage(proxy.Config, condition.Options{Clock: clock, Heartbeat: -1})
	testbed.Check(t, m.Set(failing))
	testbed.Eventually(t, func() error { // until the watch's backoff is at 7.5 minutes or more
		clock.Step(15 * time.Minute)
		if watches := len(proxy.Requests()) - patches(proxy); watches < 12 {
			return fmt.Errorf("%d watches", watches)
		}
		return nil
	})
	time.Sleep(time.Second) // for the last refusal to arrive
	awaitErr(t, m, apierrors.IsForbidden)

	client := testbed.NewClient(t, user)
	self, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	testbed.Check(t, err)
	name := self.Status.UserInfo.Username
	role := &rbacv1.ClusterRole{Name: name[strings.LastIndex(name, ":")+1:], Rules: []rbacv1.PolicyRule{patchStatus, watchNodes}}
	_, err = cluster.Client.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
	testbed.Check(t, err)
	testbed.Eventually(t, func() error {
		_, err := client.CoreV1().Nodes().PatchStatus(t.Context(), n.name, []byte("{}"))
		return err
	})

	clock.Step(time.Minute) // and no more
	n.await(disk, yes)
	n.patch(`[{"type":"DiskFailing","$patch":"delete"}]`)
	n.await(disk, yes)
}

func TestWithAnInformerItNeedsOnlyPermissionToPatch(t *testing.T) {
	for name, inform := range map[string]func(*testing.T, node) condition.Informer{
		"client-go": func(t *testing.T, _ node) condition.Informer {
			t.Helper()
			informer := informers.NewSharedInformerFactory(cluster.Client, 0).Core().V1().Nodes().Informer()
			testbed.Go(t, func(ctx context.Context) error { informer.RunWithContext(ctx); return nil })
			return informer
		},
		"nodekit": func(t *testing.T, n node) condition.Informer {
			t.Helper()
			watch, err := nodekit.WatchNode(cluster.Client.CoreV1().Nodes(), n.name, nodekit.WatchOptions{})
			testbed.Check(t, err)
			testbed.Go(t, watch.Run)
			return watch
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, proxy := newNode(t), testbed.NewProxy(t, cluster.User(t, patchStatus))
			m, _ := n.manage(proxy.Config, condition.Options{Informer: inform(t, n), Heartbeat: -1})
			store(t, m, failing)
			awaitErr(t, m, isNil)
			for _, damage := range damages {
				damage.do(n)
				n.await(disk, yes)
			}
			equal(t, "requests that are not patches", len(proxy.Requests())-patches(proxy), 0)
		})
	}
}
