package hostlocal

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyHostLocalsSpellingOfAnAddressReservesIt(t *testing.T) {
	for name, want := range map[string]string{
		"10.244.0.19":     "10.244.0.19",
		"fd00:10:244::13": "fd00:10:244::13",
		"fd00_10_244__13": "fd00:10:244::13",
	} {
		if addr, ok := parseName(name); !ok || addr.String() != want {
			t.Errorf("%q gave %v, %v; want %s", name, addr, ok, want)
		}
	}
	for _, name := range []string{
		"", "lock", "last_reserved_ip.0", "10.0.0.2.tmp", "10.0.0.02", "10.0.0.2 ", "10.0.0.2\n",
		"FD00::2", "fd00:0::2", "fe80::1%eth0", "::ffff:10.0.0.2", "sub/10.0.0.2",
	} {
		if addr, ok := parseName(name); ok {
			t.Errorf("%q reserves %v", name, addr)
		}
	}
}

func TestOrdinaryVariationsOfAFileGiveTheSameOwner(t *testing.T) {
	for want, texts := range map[Owner][]string{
		{"abc", "eth0"}: {
			"abc\r\neth0", "abc\neth0", "abc\reth0", "abc\r\neth0\r\n", "\n abc \r\n\r\n\teth0 \n",
			"\ufeffabc\r\neth0", "abc\r\neth0\x00\x00",
		},
		{"abc", ""}:           {"abc", "abc\n", "abc\r\n"},
		{"abc", "Ethernet 2"}: {"abc\r\nEthernet 2"},
		{}:                    {"", " \r\n", "\x00\x00\x00"},
	} {
		for _, text := range texts {
			if got, err := parseOwner([]byte(text)); got != want || err != nil {
				t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
			}
		}
	}
}

func TestAFileThatIsNoShortTextIsRefused(t *testing.T) {
	for text, want := range map[string]error{
		strings.Repeat("a", maxFileSize):   nil,
		strings.Repeat("a", maxFileSize+1): errTooLarge,
		"abc\xff\r\neth0":                  errNotText,
		"a\x00b\x00c\x00":                  errNotText,
		"\x00abc":                          errNotText,
	} {
		if _, err := parseOwner([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%.20q gave %v, want %v", text, err, want)
		}
	}
}

func FuzzStoreFile(f *testing.F) {
	f.Add("10.244.0.19", []byte("d3d00a22\r\neth0"))
	f.Add("fd00_10_244__13", []byte("\ufeffd3d00a22\n"))
	f.Add("last_reserved_ip.0", []byte("\x00\x00"))
	f.Fuzz(checkStoreFile)
}

func TestRandomStoreFilesKeepTheParsersPromises(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 7))
	join := func(most int, parts ...string) (text string) {
		for range random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 20_000 {
		checkStoreFile(t,
			join(6, "10.0.", "0.", "2", "02", "fd00", "FD", ":", "::", "_", "__", "ffff:", "%", "1.2.3.4"),
			[]byte(join(8, "abc", "eth0", "\r", "\n", " ", "\x00", "\xff", "\ufeff", "\x1b[2J", `"`, "%s", "é")))
	}
}

func checkStoreFile(t *testing.T, name string, data []byte) {
	t.Helper()
	if addr, ok := parseName(name); ok && netip.MustParseAddr(strings.ReplaceAll(name, "_", ":")).Unmap().WithZone("").String() != addr.String() {
		t.Errorf("%q reserves %v", name, addr)
	}
	owner, err := parseOwner(data)
	if err != nil {
		if owner != (Owner{}) {
			t.Errorf("%q was refused, but gave %q", data, owner)
		}
		return
	}
	for _, part := range []string{owner.ContainerID, owner.Interface} {
		if !utf8.ValidString(part) || part != strings.TrimSpace(part) || !strings.Contains(string(data), part) {
			t.Errorf("%q gave %q, which is not a trimmed text from it", data, part)
		}
	}
	if strings.ContainsAny(owner.ContainerID, "\r\n") || owner.ContainerID == "" && owner.Interface != "" {
		t.Errorf("%q gave %q", data, owner)
	}
	again, err := parseOwner([]byte(strings.TrimSuffix(owner.ContainerID+"\n"+owner.Interface, "\n")))
	if again != owner || err != nil {
		t.Errorf("%q gave %q, which written out gives %q, %v", data, owner, again, err)
	}
}

func TestOnlyHostLocalsOwnNamesAreMarkers(t *testing.T) {
	for name, want := range map[string]bool{
		"last_reserved_ip": true, "last_reserved_ip.0": true, "last_reserved_ip.12": true,
		"last_reserved_ip.": false, "last_reserved_ip0": false, "last_reserved_ip.0.bak": false, "last_reserved_ip.0~": false, "lock": false, "": false,
	} {
		if isMarker(name) != want {
			t.Errorf("%q is a marker: %v", name, !want)
		}
	}
}
