package ipmetrics

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPodsAnnotationsGiveItsSecondaryNetworks(t *testing.T) {
	for name, test := range map[string]struct {
		networks, status string
		want             string
	}{
		"none":            {want: "[] [] false"},
		"not yet set up":  {networks: " a@net1 ,infra/b,", want: "[] [a b] true"},
		"a JSON list":     {networks: `[{"name": "a", "namespace": "infra"}]`, status: "[]", want: "[] [a] false"},
		"a broken status": {networks: "a", status: "[{", want: "[] [a] true"},
		"both families": {
			status: `[{"name": "infra/a", "ips": ["192.168.0.2/24", "FD00::2", "nonsense"]}, {"name": "b"}]`,
			want:   "[a=192.168.0.2 a=fd00::2] [] false",
		},
		"the primary network": {
			status: `[{"name": "a", "ips": ["10.0.0.2"]}, {"name": "b", "ips": ["fd00::2"], "default": true}, {"ips": ["10.0.0.3"]}]`,
			want:   "[] [] false",
		},
		"as many as are allowed": {
			networks: strings.Repeat(",", maxAnnotated-1) + "a",
			status:   `[{"name": "a", "ips": [` + strings.Repeat(`"10.0.0.2", `, maxAnnotated-1) + `"::2"]}]`,
			want:     "[a=::2] [a] false",
		},
		"too many": {
			networks: strings.Repeat("a,", maxAnnotated),
			status:   `[{"name": "a", "ips": [` + strings.Repeat(`"::2", `, maxAnnotated) + `"::2"]}]`,
			want:     "[] [] true",
		},
	} {
		p := newPod("a", corev1.PodRunning, "10.0.0.2")
		p.Annotations = map[string]string{networksAnnotation: test.networks, networkStatusAnnotation: test.status}
		got := podOf(p)
		var secondary []string
		for _, r := range got.reports[1:] {
			secondary = append(secondary, r.network+"="+r.addr.String())
		}
		equal(t, name, fmt.Sprint(secondary, got.requested, got.awaitsSecondary), test.want)
	}
}

func TestOnlyAChangeThatMattersMakesAPodDiffer(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*corev1.Pod)
		differs bool
	}{
		"its labels":          {func(p *corev1.Pod) { p.Labels = map[string]string{"a": "b"} }, false},
		"podIP for podIPs":    {func(p *corev1.Pod) { p.Status.PodIPs, p.Status.PodIP = nil, "10.0.0.2" }, false},
		"its phase":           {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, true},
		"its age":             {func(p *corev1.Pod) { p.CreationTimestamp.Time = epoch }, true},
		"its address":         {func(p *corev1.Pod) { p.Status.PodIPs[0].IP = "10.0.0.3" }, true},
		"the networks wanted": {func(p *corev1.Pod) { p.Annotations[networksAnnotation] = "red" }, true},
		"Multus' record":      {func(p *corev1.Pod) { p.Annotations[networkStatusAnnotation] = "[]" }, true},
		"the host's network":  {func(p *corev1.Pod) { p.Spec.HostNetwork = true }, true},
	} {
		p := newPod("a", corev1.PodRunning, "10.0.0.2")
		p.Annotations = map[string]string{networksAnnotation: "blue"}
		before := podOf(p)
		test.change(p)
		equal(t, name, []bool{before.equal(podOf(p)), podOf(p).equal(before)}, []bool{!test.differs, !test.differs})
	}
}

func FuzzPodAnnotations(f *testing.F) {
	f.Add("infra/a@net1, b", `[{"name": "infra/a", "ips": ["192.168.0.2", "10.0.0.2"], "default": false}]`)
	f.Add(`[{"name": "a"}]`, `[{"name": "/", "ips": ["::ffff:10.0.0.3", "fe80::1%eth0"]}]`)
	f.Fuzz(func(t *testing.T, networks, status string) {
		p := newPod("a", corev1.PodRunning, "10.0.0.2")
		p.Annotations = map[string]string{networksAnnotation: networks, networkStatusAnnotation: status}
		got := podOf(p)
		if !got.equal(podOf(p)) || len(got.reports) > 1+maxAnnotated || len(got.requested) > maxAnnotated {
			t.Errorf("got %+v", got)
		}
		for _, r := range got.reports[1:] {
			if r.network == podNetwork || !r.addr.IsValid() || r.addr.Is4In6() || r.addr == got.reports[0].addr {
				t.Errorf("an annotation gave the report %+v", r)
			}
		}
	})
}
