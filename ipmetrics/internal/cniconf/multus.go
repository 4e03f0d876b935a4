package cniconf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/libcni"
)

// maxDelegates bounds the files that one configuration can make us read.
const maxDelegates = 64

// multusConf is what matters here of the configuration of Multus, which gives no
// address itself and calls the chains of other networks.
type multusConf struct {
	Delegates       []json.RawMessage `json:"delegates"`
	ClusterNetwork  string            `json:"clusterNetwork"` // if it is set, Delegates is ignored
	DefaultNetworks []string          `json:"defaultNetworks"`
	ConfDir         string            `json:"confDir"`
}

func isMultus(plugin *libcni.PluginConfig) bool {
	return plugin.Network.Type == "multus" || plugin.Network.Type == "multus-shim"
}

// delegates returns the chains that Multus calls for every pod, the pods' primary
// network first. One that is not on the node's disk has no plugins.
func (r Root) delegates(multus chain) (chains []chain, err error) {
	var conf multusConf
	if err := json.Unmarshal(multus.plugins[0].Bytes, &conf); err != nil {
		return nil, err
	}
	if len(conf.Delegates)+len(conf.DefaultNetworks) > maxDelegates {
		return nil, fmt.Errorf("it has more than %d delegates", maxDelegates)
	}
	if conf.ClusterNetwork != "" {
		dirs := []string{cmp.Or(conf.ConfDir, "/etc/cni/multus/net.d"), filepath.Dir(multus.file)}
		for _, reference := range append([]string{conf.ClusterNetwork}, conf.DefaultNetworks...) {
			c, failure := r.find(reference, dirs)
			chains, err = append(chains, c), cmp.Or(err, failure)
		}
		return chains, err
	}
	for i, data := range conf.Delegates {
		var shape struct{ Plugins json.RawMessage }
		_ = json.Unmarshal(data, &shape) // parseChain meets the same error
		c, _, failure := parseChain(data, shape.Plugins != nil)
		if failure != nil && err == nil {
			err = fmt.Errorf("delegate %d: %w", i, failure)
		}
		c.name, c.file, c.modified = cmp.Or(c.name, multus.name), multus.file, multus.modified
		chains = append(chains, c)
	}
	return chains, err
}

// find returns the chain that Multus means by a reference: the path of a file or of a
// folder, or the name of a network in one of dirs. A name may also be that of an object
// in the API, so it is no error if nothing is found.
func (r Root) find(reference string, dirs []string) (chain, error) {
	if strings.HasPrefix(reference, "/") {
		return r.findPath(reference)
	}
	for _, dir := range dirs {
		files, _ := r.networkFiles(dir)
		for _, file := range files {
			if c, err := r.load(file); err == nil && c.name == reference && !isMultus(c.plugins[0]) {
				return c, nil
			}
		}
	}
	return chain{}, nil
}

func (r Root) findPath(path string) (chain, error) {
	// Multus' daemon names paths as its own pod sees them, under /host or /hostroot.
	_, onHost, _ := strings.Cut(path[1:], "/")
	for _, file := range []string{path, "/" + onHost} {
		info, err := r.stat(file)
		if err != nil {
			continue
		}
		if info.IsDir() {
			files, err := r.networkFiles(file)
			if len(files) == 0 {
				return chain{}, err
			}
			file = files[0]
		}
		c, err := r.load(file)
		if err != nil {
			return chain{}, fmt.Errorf("%s: %w", file, err)
		}
		return c, nil
	}
	return chain{}, nil
}
