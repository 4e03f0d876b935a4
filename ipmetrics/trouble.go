package ipmetrics

import "k8s.io/klog/v2"

// A trouble logs a fault when it begins, and not at every retry.
type trouble struct{ ongoing bool }

// report takes the outcome of one try.
func (t *trouble) report(log klog.Logger, err error, message string) {
	if err != nil && !t.ongoing {
		log.WithCallDepth(1).Error(err, message)
	}
	t.ongoing = err != nil
}
