package cniconf

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"
)

// A chain is a network's configuration: the plugins that the runtime calls in turn.
type chain struct {
	name     string
	plugins  []*libcni.PluginConfig
	file     string // as the node names it
	modified time.Time
}

// confFiles returns the files of a folder that a runtime would load, in its order.
// The folder and the files are named as on the node.
func (r Root) confFiles(dir string, extensions ...string) ([]string, error) {
	resolved, err := r.Resolve(dir)
	if err != nil {
		return nil, err
	}
	files, err := libcni.ConfFiles(resolved, extensions)
	for i, file := range files {
		files[i] = filepath.Join(dir, filepath.Base(file))
	}
	slices.Sort(files)
	return files, err
}

func (r Root) networkFiles(dir string) ([]string, error) {
	return r.confFiles(dir, ".conf", ".conflist", ".json")
}

// load reads one network's file. The library's own NetworkConfFromFile would follow
// links out of the Root, and read without bound.
func (r Root) load(file string) (chain, error) {
	data, modified, err := r.readFile(file)
	if err != nil {
		return chain{}, err
	}
	c, open, err := parseChain(data, filepath.Ext(file) == ".conflist")
	c.file, c.modified = file, modified
	if err == nil && open && utils.ValidateNetworkName(c.name) == nil {
		err = r.loadPluginFiles(&c)
	}
	if err == nil && len(c.plugins) == 0 {
		err = errors.New("it has no plugins")
	}
	return c, err
}

// parseChain parses a list of plugins, or a single plugin. open is true if further
// plugins may lie in files of their own.
func parseChain(data []byte, isList bool) (c chain, open bool, err error) {
	if isList {
		list, err := libcni.NetworkConfFromBytes(data)
		if err != nil {
			return chain{}, false, err
		}
		return chain{name: list.Name, plugins: list.Plugins}, !list.LoadOnlyInlinedPlugins, nil
	}
	plugin, err := libcni.NetworkPluginConfFromBytes(data)
	if err != nil {
		return chain{}, false, err
	}
	return chain{name: plugin.Network.Name, plugins: []*libcni.PluginConfig{plugin}}, false, nil
}

// loadPluginFiles adds the plugins in the folder that has the network's name.
func (r Root) loadPluginFiles(c *chain) error {
	files, err := r.confFiles(filepath.Join(filepath.Dir(c.file), c.name), ".conf")
	if err != nil {
		return err
	}
	for _, file := range files {
		var more chain
		if more, err = r.load(file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		c.plugins, c.modified = append(c.plugins, more.plugins...), later(c.modified, more.modified)
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
