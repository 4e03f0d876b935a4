package main

import (
	"bytes"
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
)

// A config is what we use of a custom plugin monitor's file. Other fields are ignored.
type config struct {
	Plugin   string `json:"plugin"`
	Defaults struct {
		Every     duration `json:"invoke_interval"`
		Timeout   duration `json:"timeout"`
		MaxOutput uint16   `json:"max_output_length"`
	} `json:"pluginConfig"`
	Rules []rule `json:"rules"`
}

type rule struct {
	Type      string                   `json:"type"`
	Condition corev1.NodeConditionType `json:"condition"`
	Reason    string                   `json:"reason"`
	Path      string                   `json:"path"`
	Args      []string                 `json:"args"`
	Every     duration                 `json:"invoke_interval"`
	Timeout   duration                 `json:"timeout"`
}

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err == nil && (parsed <= 0 || parsed > 24*time.Hour) {
		err = fmt.Errorf("%v must be positive, and at most 24h", parsed)
	}
	*d = duration(parsed)
	return err
}

// parseConfig returns one check for each condition, and the number of rules that have none.
func parseConfig(text []byte) (checks []condition.Check, skipped int, err error) {
	var c config
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &c, json.MatchCaseInsensitiveNames(true)); err != nil {
		return nil, 0, err
	}
	if c.Plugin != "custom" {
		return nil, 0, fmt.Errorf(`plugin is %q: it must be "custom"`, c.Plugin)
	}
	var groups [][]rule // by condition
	for i, r := range c.Rules {
		switch {
		case r.Type == "temporary":
			skipped++
			continue
		case r.Type != "permanent":
			return nil, 0, fmt.Errorf(`rule %d: type is %q: it must be "permanent" or "temporary"`, i+1, r.Type)
		case r.Condition == "" || r.Path == "":
			return nil, 0, fmt.Errorf("rule %d: it needs a condition and a path", i+1)
		}
		if at := slices.IndexFunc(groups, func(g []rule) bool { return g[0].Condition == r.Condition }); at >= 0 {
			groups[at] = append(groups[at], r)
		} else {
			groups = append(groups, []rule{r})
		}
	}
	if len(groups) == 0 {
		return nil, 0, errors.New("it has no permanent rule")
	}
	for _, rules := range groups {
		checks = append(checks, c.check(rules))
	}
	return checks, skipped, nil
}

// check runs the rules of one condition in turn. The defaults are node-problem-detector's.
func (c *config) check(rules []rule) condition.Check {
	// The scripts have timeouts of their own, so the check's needs only to outlast them.
	check := condition.Check{Type: rules[0].Condition, Reason: rules[0].Reason, Timeout: 2 * pipeGrace}
	oneReason := !slices.ContainsFunc(rules, func(r rule) bool { return r.Reason != check.Reason })
	var scripts []script
	for _, r := range rules {
		s := script{
			path: r.Path, args: r.Args,
			timeout:   time.Duration(cmp.Or(r.Timeout, c.Defaults.Timeout, duration(5*time.Second))),
			maxOutput: int(cmp.Or(c.Defaults.MaxOutput, 80)),
		}
		if !oneReason {
			check.Reason, s.prefix = "", r.Reason+": " // a check has one reason, so the message says which
		}
		every := time.Duration(cmp.Or(r.Every, c.Defaults.Every, duration(30*time.Second)))
		check.Every = min(cmp.Or(check.Every, every), every)
		check.Timeout += s.timeout + pipeGrace
		scripts = append(scripts, s)
	}
	check.Probe = probeOf(scripts)
	return check
}
