package compare_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

const rightMetrics = `nodekit_condition_in_sync{node="n"} 1
nodekit_condition_status{status="True",type="FrequentOOMKills"} 1
nodekit_condition_status{status="True",type="PodIPPressure"} 1
nodekit_ip_addresses_capacity{family="ipv4"} 6
nodekit_ip_addresses_capacity{family="ipv6"} 64
nodekit_ip_addresses_duplicate{family="ipv4"} 0
nodekit_ip_addresses_duplicate{family="ipv6"} 0
nodekit_ip_addresses_free{family="ipv4"} 0
nodekit_ip_addresses_free{family="ipv6"} 63
nodekit_ip_addresses_leaked{family="ipv4"} 1
nodekit_ip_addresses_leaked{family="ipv6"} 0
nodekit_ip_addresses_used{family="ipv4"} 6
nodekit_ip_addresses_used{family="ipv6"} 1
nodekit_ip_healthy 1
nodekit_oom_healthy 1
nodekit_oom_records_total{kind="ProcessKilled",namespace="ns"} 3
nodekit_workqueue_healthy{name="oom-events"} 1
`

// A story is a node with three killed processes and a full range, in which one address
// has leaked, and an agent that is right about all of it.
type story struct {
	last    capture.Checkpoint
	events  []*corev1.Event
	between []corev1.NodeCondition // what the Node has between the two checkpoints
}

func sick() []corev1.NodeCondition {
	return []corev1.NodeCondition{{Type: "PodIPPressure", Status: "True"}, {Type: "FrequentOOMKills", Status: "True"}}
}

func rightCheckpoint() capture.Checkpoint {
	c := capture.Checkpoint{
		Name: "sick", Metrics: rightMetrics, Readiness: "ok\n", Conditions: sick(),
		Store: map[string]time.Time{"10.0.0.9": second(0), "fd00::1": second(390)},
		Agent: &corev1.Pod{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: []string{"-kernel-log=poll"}}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(second(0))}},
			}}},
		},
	}
	for i := range 5 {
		ip := fmt.Sprint("10.0.0.", i)
		c.Store[ip], c.PodIPs = second(0), append(c.PodIPs, ip)
	}
	return c
}

func wrongMetric(right, wrong string) func(*story) {
	return func(s *story) { s.last.Metrics = strings.Replace(s.last.Metrics, right, wrong, 1) }
}

func TestEachFaultOfTheAgentFails(t *testing.T) {
	for fault, spoil := range map[string]func(*story){
		"":                                 func(*story) {},
		"/readyz says":                     func(s *story) { s.last.Readiness = "kills: not started" },
		"was restarted":                    func(s *story) { s.last.Agent.Status.ContainerStatuses[0].RestartCount = 1 },
		`PodIPPressure is "False"`:         func(s *story) { s.last.Conditions[0].Status = "False" },
		`FrequentOOMKills is ""`:           func(s *story) { s.last.Conditions = s.last.Conditions[:1] },
		`FrequentOOMKills was "False"`:     func(s *story) { s.between[1].Status = "False" },
		"Events: missed":                   func(s *story) { s.events = s.events[1:] },
		"Events: repeated":                 func(s *story) { s.events = append(s.events, s.events[0]) },
		"Events: ProcessKilled of ns/p/si": func(s *story) { s.events[0].Message = "Process was killed in container side, which" },
		"nodekit_ip_addresses_used":        func(s *story) { s.last.Store["fd00::2"] = second(390) },
		"nodekit_ip_addresses_capacity":    wrongMetric(`"ipv4"} 6`, `"ipv4"} 253`),
		"exported: false":                  wrongMetric(`nodekit_ip_addresses_free{family="ipv4"} 0`, ""),
		`leaked[family="ipv4"] is 0`:       wrongMetric(`leaked{family="ipv4"} 1`, `leaked{family="ipv4"} 0`),
		`leaked[family="ipv6"] is 1`:       wrongMetric(`leaked{family="ipv6"} 0`, `leaked{family="ipv6"} 1`),
		"nodekit_oom_healthy":              wrongMetric("nodekit_oom_healthy 1", "nodekit_oom_healthy 0"),
		"nodekit_oom_records_total":        wrongMetric(`"ns"} 3`, `"ns"} 4`),
	} {
		t.Run(fault, func(t *testing.T) {
			r, s := newRun(t), story{last: rightCheckpoint(), between: sick()}
			for i := range 3 {
				r.kill(kill{at: 60 * i, cgroup: "c1", victims: []int{101 + i}})
				s.events = append(s.events, &corev1.Event{
					Name: fmt.Sprint("oom-", i), Reason: "ProcessOOMKilled", Message: "Process was killed in container app, which",
					Source: corev1.EventSource{Component: "nodeagent"}, FirstTimestamp: metav1.NewTime(second(60 * i)),
					InvolvedObject: corev1.ObjectReference{Namespace: "ns", Name: "p"},
				})
			}
			spoil(&s)
			for _, event := range append(s.events, &corev1.Event{Reason: "BackOff"}) {
				r.add(capture.Events, 200, event)
			}
			r.add(capture.Checkpoints, 400, rightCheckpoint())
			r.add(capture.Nodes, 410, &corev1.Node{Status: corev1.NodeStatus{Conditions: s.between}})
			r.add(capture.Checkpoints, 420, s.last)
			r.expect(fault)
		})
	}
}
