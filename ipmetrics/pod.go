package ipmetrics

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// A pod asks Multus for secondary networks in one annotation, and Multus records the
	// pod's addresses in the other.
	networksAnnotation      = "k8s.v1.cni.cncf.io/networks"
	networkStatusAnnotation = "k8s.v1.cni.cncf.io/network-status"
	// maxAnnotated bounds the networks and the addresses that we take from annotations,
	// which a pod's author can write. Past it, an annotation counts as unreadable.
	maxAnnotated = 256

	// podNetwork is the network of the addresses in a pod's status. Any other has a name.
	podNetwork = ""
)

// A pod is what matters here of a Pod. It is never changed.
type pod struct {
	live      bool      // neither Succeeded nor Failed
	created   time.Time // the pod has no sandbox from before this; zero if that is unknown
	reports   []report
	requested []string // secondary networks

	// These say that the pod may hold an address of that kind which it has not reported.
	awaitsPrimary, awaitsSecondary bool
}

// A report says that a pod has an address on a network.
type report struct {
	network string
	addr    netip.Addr
}

// podOf returns nil for a pod on the host's network.
func podOf(p *corev1.Pod) *pod {
	if p.Spec.HostNetwork {
		return nil
	}
	result := &pod{live: p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed}
	// A static pod's mirror can be made long after the pod has started.
	if _, isMirror := p.Annotations[corev1.MirrorPodAnnotationKey]; !isMirror {
		result.created = p.CreationTimestamp.Time
	}
	ips := p.Status.PodIPs
	if len(ips) == 0 {
		ips = []corev1.PodIP{{IP: p.Status.PodIP}}
	}
	for _, ip := range ips {
		result.reports = appendReport(result.reports, podNetwork, ip.IP)
	}
	result.awaitsPrimary = len(result.reports) == 0

	secondary, recorded := parseNetworkStatus(p.Annotations[networkStatusAnnotation], result.reports)
	result.reports = append(result.reports, secondary...)
	result.requested = parseRequestedNetworks(p.Annotations[networksAnnotation])
	result.awaitsSecondary = !recorded && (result.awaitsPrimary || p.Annotations[networksAnnotation] != "")
	return result
}

func (p *pod) equal(other *pod) bool {
	if p == nil || other == nil {
		return p == other
	}
	return p.live == other.live && p.created.Equal(other.created) &&
		p.awaitsPrimary == other.awaitsPrimary && p.awaitsSecondary == other.awaitsSecondary &&
		slices.Equal(p.reports, other.reports) && slices.Equal(p.requested, other.requested)
}

func appendReport(reports []report, network, ip string) []report {
	ip, _, _ = strings.Cut(ip, "/") // some plugins add the subnet's length
	if addr, err := netip.ParseAddr(ip); err == nil {
		return append(reports, report{network, addr.Unmap()})
	}
	return reports
}

// parseNetworkStatus returns the addresses that a pod has besides the primary ones.
// ok is false if the annotation is missing or unreadable.
func parseNetworkStatus(annotation string, primary []report) (reports []report, ok bool) {
	if annotation == "" {
		return nil, false
	}
	var attachments []struct {
		Name    string   `json:"name"`
		IPs     []string `json:"ips"`
		Default bool     `json:"default"`
	}
	if json.Unmarshal([]byte(annotation), &attachments) != nil {
		return nil, false
	}
	for _, attachment := range attachments {
		if name := bareName(attachment.Name); name != podNetwork && !attachment.Default {
			for _, ip := range attachment.IPs {
				reports = appendReport(reports, name, ip)
			}
		}
	}
	if len(reports) > maxAnnotated {
		return nil, false
	}
	return slices.DeleteFunc(reports, func(r report) bool { return slices.Contains(primary, report{podNetwork, r.addr}) }), true
}

// parseRequestedNetworks reads a JSON list of objects, or names with commas between them.
func parseRequestedNetworks(annotation string) (names []string) {
	if annotation == "" {
		return nil
	}
	var requests []struct{ Name string }
	if json.Unmarshal([]byte(annotation), &requests) != nil {
		names = strings.Split(annotation, ",")
	}
	for _, request := range requests {
		names = append(names, request.Name)
	}
	if len(names) > maxAnnotated {
		return nil
	}
	for i, name := range names {
		names[i] = bareName(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == podNetwork })
}

// bareName returns the name in "namespace/name@interface", where the other two are optional.
func bareName(reference string) string {
	name, _, _ := strings.Cut(reference[strings.LastIndexByte(reference, '/')+1:], "@")
	return strings.TrimSpace(name)
}
