package ipmetrics

import (
	"bytes"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The files that host-local keeps beside those of the addresses.
const (
	lockName     = "lock"
	markerPrefix = "last_reserved_ip."
)

// maxFileSize is far above the 70 to 80 bytes that runtimes need.
const maxFileSize = 1024

var (
	errNotRegular = errors.New("not a regular file")
	errTooLarge   = errors.New("larger than 1024 bytes")
	errNotText    = errors.New("not UTF-8 text")
)

// An Owner is what host-local gave an address to.
type Owner struct {
	// ContainerID is the ID of the pod's sandbox.
	ContainerID string
	// Interface is empty in the files of old versions.
	Interface string
}

// A content is what an address's file says. The zero content is an empty file.
type content struct {
	owner      Owner
	unreadable bool
}

func (c content) hasOwner() bool { return c.owner != Owner{} }

// parseName returns the address that a file of this name reserves. host-local
// asks for one spelling only, with _ for : on Windows, so no other reserves it.
func parseName(name string) (netip.Addr, bool) {
	if name == "" || name[0] == 'l' { // spares the lock and the markers a parse error
		return netip.Addr{}, false
	}
	name = strings.ReplaceAll(name, "_", ":")
	addr, err := netip.ParseAddr(name)
	if err != nil || addr.Is4In6() || addr.Zone() != "" {
		return netip.Addr{}, false
	}
	return addr, string(addr.AppendTo(make([]byte, 0, 64))) == name
}

// parseOwner reads "ID\r\ninterface", or an ID alone.
func parseOwner(data []byte) (Owner, error) {
	if len(data) > maxFileSize {
		return Owner{}, errTooLarge
	}
	data = bytes.TrimRight(data, "\x00") // all that a power cut may leave of a new file
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return Owner{}, errNotText
	}
	text := strings.TrimFunc(string(data), isPadding)
	id, _, _ := strings.Cut(text, "\r") // two cuts are faster than IndexAny
	id, _, _ = strings.Cut(id, "\n")
	return Owner{strings.TrimFunc(id, isPadding), strings.TrimFunc(text[len(id):], isPadding)}, nil
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

// readOwner reads a file as readStart does, given its type.
func readOwner(folder *os.File, name string, mode fs.FileMode) (owner Owner, err error) {
	var buf [maxFileSize + 1]byte
	var n int
	if !mode.IsRegular() {
		err = errNotRegular
	} else if n, err = readStart(folder, name, buf[:]); err == nil {
		owner, err = parseOwner(buf[:n])
	}
	if err != nil {
		return Owner{}, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return owner, nil
}

// readOwnerAt is readOwner for a file of which only the path is known.
func readOwnerAt(path string) (Owner, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Owner{}, err
	}
	return readOwner(nil, path, info.Mode())
}
