package hostlocal

import (
	"bytes"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The files that host-local keeps beside those of the addresses.
const (
	lockName     = "lock"
	markerPrefix = "last_reserved_ip"
)

// maxFileSize is far above the 70 to 80 bytes that runtimes need.
const maxFileSize = 1024

var (
	errNotRegular = errors.New("not a regular file")
	errTooLarge   = errors.New("larger than 1024 bytes")
	errNotText    = errors.New("not UTF-8 text")
)

// An Owner is what host-local gave an address to.
type Owner struct{ ContainerID, Interface string }

// Content is what an address's file says. The zero Content is an empty file.
type Content struct {
	Owner      Owner
	Unreadable bool
}

// HasOwner reports whether the file is readable and not empty.
func (c Content) HasOwner() bool { return c.Owner != Owner{} }

// A Marker is the file in which host-local notes the last address that it gave from
// one range set. It stays when the address is released.
type Marker struct {
	Addr     netip.Addr
	Modified time.Time
}

// isMarker reports whether name is a marker's. It ends in the number of the range
// set, except in old versions.
func isMarker(name string) bool {
	rest, ok := strings.CutPrefix(name, markerPrefix)
	number, dotted := strings.CutPrefix(rest, ".")
	return ok && (rest == "" || dotted && number != "" && strings.Trim(number, "0123456789") == "")
}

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
func readOwner(folder *os.File, name string, mode fs.FileMode) (owner Owner, modified time.Time, err error) {
	var buf [maxFileSize + 1]byte
	var n int
	if !mode.IsRegular() {
		err = errNotRegular
	} else if n, modified, err = readStart(folder, name, buf[:]); err == nil {
		owner, err = parseOwner(buf[:n])
	}
	if err != nil {
		return Owner{}, time.Time{}, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return owner, modified, nil
}

// readMarker reads a file as readOwner does. The Marker's address is invalid if the
// file does not hold one, as is the case while host-local rewrites it.
func readMarker(folder *os.File, name string, mode fs.FileMode) Marker {
	text, modified, _ := readOwner(folder, name, mode) // host-local too passes over a bad marker
	addr, _ := netip.ParseAddr(text.ContainerID)
	return Marker{addr.Unmap(), modified}
}

// typeOf returns a file's type without following a link. For a file that it cannot
// see it returns the regular type, so that the read which follows reports the cause.
func typeOf(path string) fs.FileMode {
	info, err := os.Lstat(path)
	if err != nil {
		return 0
	}
	return info.Mode().Type()
}
