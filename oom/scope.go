package oom

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A Scope says which pods [Observer.Run] and [Observer.RunFrom] follow. Its fields
// combine, and the zero Scope is the whole cluster.
type Scope struct {
	// Namespace keeps to one namespace, where a Role is then enough.
	Namespace string
	// Node keeps to the pods on one node. Run then watches no Events: they cannot
	// be selected by node, so every agent would get them all.
	Node string
	// LabelSelector keeps to the pods that match it, such as "tier in (db,cache)".
	LabelSelector string
}

// parse checks every field, and returns the label selector.
func (s Scope) parse() (labels.Selector, error) {
	if problems := validation.IsDNS1123Label(s.Namespace); s.Namespace != "" && len(problems) > 0 {
		return nil, fmt.Errorf("Scope.Namespace is %q: %s", s.Namespace, problems[0])
	}
	if problems := validation.IsDNS1123Subdomain(s.Node); s.Node != "" && len(problems) > 0 {
		return nil, fmt.Errorf("Scope.Node is %q: %s", s.Node, problems[0])
	}
	selector, err := labels.Parse(s.LabelSelector)
	if err != nil {
		return nil, fmt.Errorf("Scope.LabelSelector is %q: %w", s.LabelSelector, err)
	}
	return selector, nil
}

// where is for messages about permissions.
func (s Scope) where() string {
	if s.Namespace == "" {
		return "in all namespaces"
	}
	return "in namespace " + s.Namespace
}
