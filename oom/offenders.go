package oom

import (
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An offender is a container that an eviction blames, or with no name, the pod.
type offender struct {
	container string
	usage     int64
}

// offenders returns at least one, and no container twice. It uses the memory of room.
func offenders(room []offender, message string, annotations map[string]string) []offender {
	found := room[:0]
	named := map[string]bool{}
	add := func(container, usage string) {
		if container != "" && !named[container] {
			named[container] = true
			found = append(found, offender{container, parseBytes(usage)})
		}
	}
	if containers, ok := annotations["offending_containers"]; ok {
		var usage, lacking string
		usages, starved := annotations["offending_containers_usage"], annotations["starved_resource"]
		// If there is a resource for each container, some may have run out of another.
		oneEach := starved != "" && strings.Count(starved, ",") == strings.Count(containers, ",")
		for container := range strings.SplitSeq(containers, ",") {
			usage, usages, _ = strings.Cut(usages, ",")
			if lacking, starved, _ = strings.Cut(starved, ","); !oneEach || isMemory(lacking) {
				add(strings.TrimSpace(container), strings.TrimSpace(usage))
			}
		}
	} else {
		for container, usage := range usageSentences(message, "Container") {
			add(container, usage)
		}
	}
	if len(found) == 0 {
		return append(found, offender{usage: podUsage(message, annotations)})
	}
	return found
}

func isMemory(name string) bool { return strings.TrimSpace(name) == string(corev1.ResourceMemory) }

func podUsage(message string, annotations map[string]string) int64 {
	if usage := parseBytes(annotations["offending_pod_usage"]); usage > 0 {
		return usage
	}
	for _, usage := range usageSentences(message, "Pod") {
		return parseBytes(usage)
	}
	return 0
}

// usageSentences yields the name and quantity of each "SUBJECT NAME was using
// QUANTITY,". Without its comma a quantity may have been cut short, and is empty.
func usageSentences(message, subject string) iter.Seq2[string, string] {
	return func(yield func(name, quantity string) bool) {
		for {
			before, after, found := strings.Cut(message, " was using ")
			if !found {
				return
			}
			message = after
			before, name := cutLastWord(before)
			if _, word := cutLastWord(before); word != subject {
				continue
			}
			word, _, _ := strings.Cut(after, " ")
			quantity, _, whole := strings.Cut(word, ",")
			if !whole {
				quantity = ""
			}
			if !yield(name, quantity) {
				return
			}
		}
	}
}

func cutLastWord(text string) (rest, word string) {
	space := strings.LastIndexByte(text, ' ')
	return text[:max(space, 0)], text[space+1:]
}

// Anyone who may create an Event writes its quantities, and ParseQuantity takes
// minutes over one such as 1e-999999999.
const (
	maxQuantityLength = 32
	maxExponentLength = len("e+18")
)

// parseBytes is zero for a malformed quantity.
func parseBytes(text string) int64 {
	if len(text) > maxQuantityLength {
		return 0
	}
	if e := strings.IndexAny(text, "eE"); e >= 0 && len(text)-e > maxExponentLength {
		return 0
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0
	}
	return bytesOf(quantity)
}
