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

// offenders returns at least one, and no container twice.
func offenders(message string, annotations map[string]string) []offender {
	var found []offender
	named := map[string]bool{}
	add := func(container, usage string) {
		if container != "" && !named[container] {
			named[container] = true
			found = append(found, offender{container, parseBytes(usage)})
		}
	}
	if containers, ok := annotations["offending_containers"]; ok {
		names, usages, starved := splitList(containers), splitList(annotations["offending_containers_usage"]), starvedResources(annotations)
		for i, name := range names {
			// If there is a resource for each container, the others ran out of something else.
			if len(starved) == len(names) && starved[i] != string(corev1.ResourceMemory) {
				continue
			}
			if i < len(usages) {
				add(name, usages[i])
			} else {
				add(name, "")
			}
		}
	} else {
		for container, usage := range usageSentences(message, "Container") {
			add(container, usage)
		}
	}
	if len(found) == 0 {
		return []offender{{usage: podUsage(message, annotations)}}
	}
	return found
}

func starvedResources(annotations map[string]string) []string {
	return splitList(annotations["starved_resource"])
}

// splitList returns the items between the commas of an annotation.
func splitList(text string) []string {
	if text == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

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
