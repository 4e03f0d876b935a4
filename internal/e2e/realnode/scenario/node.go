package scenario

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// These are as guest-init sets them up.
const (
	nodeName = "node-a"
	outDir   = "/out"
	image    = "img.test/busybox:1"
)

// A node is what the scenarios share.
type node struct {
	ctx          context.Context
	client       *corev1client.CoreV1Client
	pods, events cache.Indexer
	watchers     sync.Map // from capture.Watcher to its current *os.Process
	restartNow   chan struct{}

	mu       sync.Mutex // guards failures and the journals
	failures []error
}

func (n *node) err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return errors.Join(n.failures...)
}

func (n *node) record[T any](journal capture.Journal[T], value T) {
	now := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := journal.Append(outDir, now, value); err != nil {
		n.failures = append(n.failures, err)
	}
}

func (s *stage) recordAPI() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	s.check(err)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	s.client, err = corev1client.NewForConfig(config)
	s.check(err)
	s.pods = s.follow(capture.Pods, "pods", &corev1.Pod{}, fields.Everything())
	s.events = s.follow(capture.Events, "events", &corev1.Event{}, fields.OneTermEqualSelector("type", corev1.EventTypeWarning))
	s.follow(capture.Nodes, "nodes", &corev1.Node{}, fields.Everything())
}

type object interface {
	runtime.Object
	metav1.Object
}

// follow records every version of a resource, and returns the current ones by namespace.
func (s *stage) follow[T object](journal capture.Journal[T], resource string, example T, selector fields.Selector) cache.Indexer {
	record := func(obj any) {
		if version, ok := obj.(T); ok {
			s.record(journal, version)
		}
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.client.RESTClient(), resource, metav1.NamespaceAll, selector),
		ObjectType:    example,
		Indexers:      cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: record, UpdateFunc: func(_, obj any) { record(obj) }, DeleteFunc: record},
		Transform: func(obj any) (any, error) {
			if version, ok := obj.(T); ok {
				version.SetManagedFields(nil)
			}
			return obj, nil
		},
	})
	go controller.RunWithContext(s.ctx)
	s.await("the list of "+resource, controller.HasSynced)
	indexer, _ := store.(cache.Indexer) // it is one, since the options have Indexers
	return indexer
}

// inNamespace returns what an indexer of follow has in the scenario's namespace.
func (s *stage) inNamespace[T object](indexer cache.Indexer) (objects []T) {
	s.check(cache.ListAllByNamespace(indexer, s.namespace, labels.Everything(), func(obj any) {
		if typed, ok := obj.(T); ok {
			objects = append(objects, typed)
		}
	}))
	return objects
}

func (s *stage) stopKubelet()  { s.run("kubelet-ctl", "stop") }
func (s *stage) startKubelet() { s.run("kubelet-ctl", "start") }

// configureKubelet changes a setting, from the kubelet's next start on.
func (s *stage) configureKubelet(setting string) {
	s.write("/etc/kubernetes/kubelet.conf.d/"+s.namespace+".conf",
		"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"+setting+"\n")
}
