package ipmetrics

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// maxNetworks bounds the networks that a Set follows.
const maxNetworks = 256

// A layout is what a survey finds on a node.
type layout struct {
	// networks has those in the configuration, and then those that have only a folder.
	networks []definition
	// bare is true if there is no configuration file and no folder, as on a node that has no
	// network yet, or with the wrong paths.
	bare bool
}

// survey looks at the node as it is now. followed holds the networks of the last survey.
func survey(host Host, dualStack bool, followed []definition) (layout, error) {
	root := cniconf.Root(host.Root)
	config, configErr := cniconf.Read(root, host.ConfDir)
	unconfigured, folderErr := unconfiguredNetworks(root, config.Networks, followed)

	var defs []definition
	var names []string
	var limitErr error
	for _, n := range slices.Concat(config.Networks, unconfigured) {
		def := definition{Network: n, label: labelOf(n.Name)}
		labelTaken := func(other definition) bool { return other.label == def.label }
		if slices.ContainsFunc(defs, labelTaken) {
			def.label = labelOf(filepath.Join(n.DataDir, n.Name))
		}
		if slices.ContainsFunc(defs, labelTaken) {
			continue // the names differ only in bytes that are not text, which no network's does
		}
		if len(defs) == maxNetworks {
			limitErr = fmt.Errorf("the node has more than %d networks, and the others are not followed", maxNetworks)
			break
		}
		if n.Primary {
			def.role = rolePrimary
		} else if config.PrimaryKnown {
			def.role = roleSecondary
		}
		def.dualStack = dualStack && def.role != roleSecondary
		if root != "" {
			_, err := os.Stat(filepath.Dir(n.Dir))
			def.unmounted = err != nil
		}
		defs, names = append(defs, def), append(names, n.Name)
	}
	for i := range defs {
		defs[i].others = names
	}
	return layout{defs, config.Files == 0 && len(defs) == 0}, errors.Join(configErr, folderErr, limitErr)
}

// unconfiguredNetworks returns the folders of host-local that the configuration does not
// name. Those of secondary networks are usual, since Multus keeps their configuration in
// the API. It looks in the default dataDir and beside each network that we know of.
func unconfiguredNetworks(root cniconf.Root, configured []cniconf.Network, followed []definition) (networks []cniconf.Network, err error) {
	dataDirs := []string{cniconf.DefaultDataDir}
	listed, wasFollowed := map[string]bool{}, map[string]bool{} // by Dir
	for _, n := range configured {
		dataDirs, listed[n.Dir] = append(dataDirs, n.DataDir), true
	}
	for _, def := range followed {
		dataDirs, wasFollowed[def.Dir] = append(dataDirs, def.DataDir), true
	}
	slices.Sort(dataDirs)
	for _, dataDir := range slices.Compact(dataDirs) {
		entries, failure := readNodeFolder(root, dataDir)
		err = errors.Join(err, failure)
		for _, entry := range entries {
			dir, failure := root.Resolve(filepath.Join(dataDir, entry.Name()))
			if failure == nil && !listed[dir] && (wasFollowed[dir] && entry.IsDir() || hostlocal.HasAllocated(dir)) {
				networks, listed[dir] = append(networks, cniconf.Network{Name: entry.Name(), DataDir: dataDir, Dir: dir}), true
			}
		}
	}
	return networks, err
}

// readNodeFolder lists one of the node's folders. A missing one is empty.
func readNodeFolder(root cniconf.Root, nodePath string) ([]fs.DirEntry, error) {
	dir, err := root.Resolve(nodePath)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
