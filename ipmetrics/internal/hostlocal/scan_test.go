package hostlocal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
)

// makeFolder returns a new folder with these empty files. A name that ends in / is a folder.
func makeFolder(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			testkit.Check(t, os.Mkdir(filepath.Join(dir, name), 0o755))
		} else {
			testkit.Check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		}
	}
	return dir
}

func TestOnlyHostLocalsOwnFilesMakeAFolderAStore(t *testing.T) {
	var clutter strings.Builder
	for i := range 200 {
		fmt.Fprint(&clutter, "note-", i, " ")
	}
	for names, want := range map[string]struct{ isStore, hasAllocated, holdsNetworks bool }{
		"":                            {},
		"notes lost+found/":           {},
		"lock":                        {isStore: true},
		"lock backup/":                {isStore: true},
		"10.0.0.2 backup/":            {isStore: true, hasAllocated: true},
		"last_reserved_ip.0":          {isStore: true, hasAllocated: true},
		clutter.String() + "10.0.0.2": {isStore: true, hasAllocated: true},
		"notes pods/":                 {holdsNetworks: true},
		"lock/ 10.0.0.2/":             {holdsNetworks: true},
	} {
		dir := makeFolder(t, strings.Fields(names)...)
		found, err := scanFolder(dir)
		testkit.Check(t, err)
		got := want
		got.isStore, got.hasAllocated, got.holdsNetworks = found.isStore, HasAllocated(dir), CheckFolder(dir) != nil
		if got != want {
			t.Errorf("%.40q: got %+v, want %+v", names, got, want)
		}
		if _, err := Networks(dir); (err != nil) != (want.isStore && !strings.Contains(names, "/")) {
			t.Errorf("%.40q: Networks gave %v", names, err)
		}
	}
}

func TestAMissingFolderIsEmptyAndAFileIsNoFolder(t *testing.T) {
	dir := makeFolder(t, "file")
	for name, fails := range map[string]bool{"missing": false, "file": true} {
		path := filepath.Join(dir, name)
		_, err := scanFolder(path)
		if (err != nil) != fails || (CheckFolder(path) != nil) != fails || HasAllocated(path) {
			t.Errorf("%s: the scan gave %v, CheckFolder %v and HasAllocated %v", name, err, CheckFolder(path), HasAllocated(path))
		}
	}
}

func TestAScanGivesEachFileItsTimeEvenIfItIsUnreadable(t *testing.T) {
	written := time.Unix(1e9, 0)
	for text, want := range map[string]Content{"a": ownedBy("a"), "\xff": {Unreadable: true}} {
		dir := t.TempDir()
		path := filepath.Join(dir, someAddr.String())
		testkit.Check(t, errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, written, written)))
		found, err := scanFolder(dir)
		testkit.Check(t, err)
		if got := found.files[0]; got.Content != want || !got.modified.Equal(written) || (len(found.failures) == 1) != want.Unreadable {
			t.Errorf("%q gave %+v and the failures %v", text, got, found.failures)
		}
	}
}

func TestAFileThatGoesDuringAScanIsLeftOut(t *testing.T) {
	dir := makeFolder(t, someAddr.String())
	folder, err := openFolder(dir)
	testkit.Check(t, err)
	entries, err := folder.ReadDir(-1)
	testkit.Check(t, errors.Join(err, os.Remove(filepath.Join(dir, someAddr.String()))))
	var found listing
	found.readAddress(someAddr, folder, entries[0])
	testkit.Check(t, folder.Close())
	if len(found.files)+len(found.failures) > 0 {
		t.Errorf("got %+v", found)
	}
}
