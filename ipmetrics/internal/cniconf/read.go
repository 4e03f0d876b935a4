package cniconf

import (
	"errors"
	"fmt"
	"slices"
)

// A Config is what a node's CNI configuration says of host-local.
type Config struct {
	// Networks is in the order of the files, the primary network first. No two have the same Dir.
	Networks []Network
	// PrimaryKnown is true if the configuration says which network the pods are on. That
	// one need not use host-local.
	PrimaryKnown bool
	// Files counts the networks' files in the folder, whatever is in them.
	Files int
}

// Read reads the configuration in one of the node's folders. A missing folder is empty.
// The error names each broken file, and the Config holds what the others say.
func Read(root Root, confDir string) (Config, error) {
	files, err := root.networkFiles(confDir)
	r := reader{root: root, config: Config{Files: len(files)}, errs: []error{err}}
	// A runtime uses the first file. If that is broken, containerd starts no pod and CRI-O
	// takes the next, so we do not know the primary network.
	first := true
	for _, file := range files {
		chains := r.chains(file)
		for _, c := range chains {
			r.add(c, first)
			first = false
		}
	}
	return r.config, errors.Join(r.errs...)
}

// A reader collects the result of one Read.
type reader struct {
	root   Root
	config Config
	errs   []error
}

// chains returns what the runtime would call if it used this file. A chain that we
// cannot read has no plugins. A Multus that names no network gives no chain: its daemon
// then takes the next file.
func (r *reader) chains(file string) []chain {
	c, err := r.root.load(file)
	if err != nil {
		r.fail(file, err)
		return []chain{{}}
	}
	if !isMultus(c.plugins[0]) {
		return []chain{c}
	}
	chains, err := r.root.delegates(c)
	if r.fail(file, err); err != nil && len(chains) == 0 {
		return []chain{{}}
	}
	return chains
}

func (r *reader) add(c chain, primary bool) {
	networks, err := r.root.networks(c, primary)
	r.fail(c.file, err)
	if primary && len(c.plugins) > 0 && !isMultus(c.plugins[0]) && (err == nil || len(networks) > 0) {
		r.config.PrimaryKnown = true
	}
	for _, n := range networks {
		if !slices.ContainsFunc(r.config.Networks, func(earlier Network) bool { return earlier.Dir == n.Dir }) {
			r.config.Networks = append(r.config.Networks, n)
		}
	}
}

// fail records err, if there is one. A file that Multus refers to is read twice, and
// is named once.
func (r *reader) fail(file string, err error) {
	if err == nil {
		return
	}
	err = fmt.Errorf("%s: %w", file, err)
	if !slices.ContainsFunc(r.errs, func(earlier error) bool { return earlier != nil && earlier.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
}
