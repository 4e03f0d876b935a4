package ipmetrics

import (
	"net/netip"
	"time"
)

// A Snapshot holds the figures of one network at one instant.
type Snapshot struct {
	// Network is the network's name, which is also that of its folder. If a Set finds two
	// folders of one name, the later one goes by its path on the node.
	Network string
	// Primary is true for the network that gives pods the addresses in their status. The
	// configuration says which that is. Without one, it takes an address of this network
	// in a pod's status or in the Node's pod CIDRs.
	Primary bool
	// Synced is true if the last scan read the folder, or found it missing. While it is
	// false, IPv4, IPv6, DualStackOwners and Suspects are zero.
	Synced bool

	IPv4, IPv6 Usage
	// DualStackOwners counts the owners that hold an address of each family.
	DualStackOwners uint64
	// Suspects is sorted by address. It is empty while leaks are unknown.
	Suspects []Suspect

	// FolderPresent is false until host-local is first called for this network, and if the
	// path or the mount is wrong.
	FolderPresent bool
	// Watching is true while changes are seen as they happen, and not by polling.
	Watching bool
	// Rescans counts scans of the whole folder by reason: "start", "periodic", "poll",
	// "chmod", "folder", "overflow" and "watch_error".
	Rescans map[string]uint64
	// ReadErrors counts failed reads of the folder or of an address's file.
	ReadErrors uint64
	// APIErrors counts failures to list or watch the Node or its Pods.
	APIErrors uint64
}

// An Owner is what host-local gave an address to.
type Owner struct {
	// ContainerID is the ID of the pod's sandbox.
	ContainerID string
	// Interface is empty in the files of old versions.
	Interface string
}

// A Suspect is an address that no live pod has claimed for five minutes. It is a place
// to look and not a file to delete: a pod may have yet to report it.
type Suspect struct {
	Addr netip.Addr
	// Owner is the file's own text, or zero if it is empty or unreadable.
	Owner Owner
	// Since is when we first saw that no pod claims any address of the sandbox.
	Since time.Time
}

// Equal reports whether two Suspects are the same. It lets go-cmp compare Snapshots.
func (s Suspect) Equal(other Suspect) bool {
	return s.Addr == other.Addr && s.Owner == other.Owner && s.Since.Equal(other.Since)
}
