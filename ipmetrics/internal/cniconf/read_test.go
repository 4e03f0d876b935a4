package cniconf

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
)

const confDir = "/etc/cni/net.d"

// A tree holds a node's files by path. One with no leading slash is in confDir. A text that
// begins with "-> " makes a link.
type tree map[string]string

func (files tree) write(t *testing.T) Root {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		if !strings.HasPrefix(name, "/") {
			name = confDir + "/" + name
		}
		path := filepath.Join(root, name)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			testkit.Check(t, os.Symlink(target, path))
		} else {
			testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	return Root(root)
}

// describe gives each network's folder and its range sets on a dual-stack Node. A star
// marks the primary network, and a question mark says that it is not known.
func describe(root Root, config Config) string {
	podCIDRs := []netip.Prefix{netip.MustParsePrefix("fd09::/64"), netip.MustParsePrefix("10.9.0.0/24")}
	var words []string
	if !config.PrimaryKnown {
		words = append(words, "?")
	}
	for _, n := range config.Networks {
		dir := strings.TrimPrefix(strings.TrimPrefix(n.Dir, string(root)), DefaultDataDir+"/")
		if n.Primary {
			dir = "*" + dir
		}
		words = append(words, dir)
		for _, set := range n.RangeSets(podCIDRs) {
			var ranges []string
			for _, r := range set {
				ranges = append(ranges, strings.ReplaceAll(fmt.Sprint(r.Subnet, " ", r.Start, " ", r.End, " ", r.Gateway), " invalid IP", ""))
			}
			words = append(words, "["+strings.Join(ranges, ", ")+"]")
		}
	}
	return strings.Join(words, " ")
}

func list(name string, plugins ...string) string {
	return fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "plugins": [%s]}`, name, strings.Join(plugins, ", "))
}

func calls(plugin, ipam string) string {
	return fmt.Sprintf(`{"name": "inner", "type": %q, "ipam": {%s"type": "host-local"}}`, plugin, ipam)
}

func bridge(name, subnet string) string {
	return list(name, calls("bridge", `"subnet": "`+subnet+`", `))
}

func multus(fields string) string { return `{"name": "multus", "type": "multus", ` + fields + `}` }

func padded(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

// chainOfLinks returns a tree in which name reaches a network through that many links.
func chainOfLinks(name string, links int) tree {
	files := tree{}
	for i := range links {
		next := fmt.Sprint("/link-", i)
		files[name], name = "-> "+next, next
	}
	files[name] = bridge("a", "10.1.0.0/24")
	return files
}

const (
	flannel   = `{"type": "flannel", "dataDir": "/not/host-locals", "delegate": {"isDefaultGateway": true}}`
	subnetEnv = "FLANNEL_NETWORK=10.5.0.0/16\nFLANNEL_SUBNET=10.5.3.1/24\nFLANNEL_MTU=1400\n"
	egress    = `{"type": "egress-cni", "enabled": %s, "ipam": {"type": "host-local", "subnet": "169.254.8.0/22"}}`
)

func TestNetworksAreThoseThatHostLocalIsGiven(t *testing.T) {
	for name, test := range map[string]struct {
		files tree
		want  string
	}{
		"no folder":    {tree{}, "?"},
		"another IPAM": {tree{"a.conflist": list("a", `{"type": "calico", "ipam": {"type": "calico-ipam", "ranges": 7}}`)}, ""},
		"each extension, by name": {
			tree{"9.conflist": bridge("c", "10.3.0.0/24"), "10.json": calls("ptp", `"subnet": "10.1.0.0/24", `), "0.conf.bak": "{", "0-kubeconfig": "a: b", "1.conf/x": ""},
			"*inner [10.1.0.0/24] c [10.3.0.0/24]",
		},
		"shadowed by another IPAM": {tree{"1.conf": `{"name": "a", "type": "cilium-cni"}`, "2.conflist": bridge("b", "10.1.0.0/24")}, "b [10.1.0.0/24]"},
		"one folder twice":         {tree{"1.conflist": bridge("a", "10.1.0.0/24"), "2.conflist": bridge("a", "10.2.0.0/24")}, "*a [10.1.0.0/24]"},
		"old and new forms": {
			tree{"a.conflist": list("a", calls("ptp", `"ranges": [[{"subnet": "10.2.0.0/24"}, {"subnet": "10.3.0.0/24", "gateway": ""}], [{"subnet": "FD00:0::/64"}]],
				"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.5", "rangeEnd": "10.1.0.9", "gateway": "10.1.0.7", `))},
			"*a [10.1.0.0/24 10.1.0.5 10.1.0.9 10.1.0.7] [10.2.0.0/24, 10.3.0.0/24] [fd00::/64]",
		},
		"names in any case":   {tree{"a.conflist": list("a", calls("ptp", `"DATADIR": "run/x/", "Subnet": "10.1.0.0/24", `))}, "*/run/x/a [10.1.0.0/24]"},
		"later in the chain":  {tree{"a.conflist": list("a", `{"type": "loopback"}`, calls("ptp", `"subnet": "10.1.0.0/24", `))}, "*a [10.1.0.0/24]"},
		"after another IPAM":  {tree{"a.conflist": list("a", `{"type": "ptp", "ipam": {"type": "dhcp"}}`, calls("ptp", `"subnet": "10.1.0.0/24", `))}, "a [10.1.0.0/24]"},
		"plugins in a folder": {tree{"a.conflist": `{"name": "a"}`, "a/1.conf": calls("ptp", `"subnet": "10.1.0.0/24", `)}, "*a [10.1.0.0/24]"},
		"only inlined plugins": {
			tree{"a.conflist": `{"name": "a", "loadOnlyInlinedPlugins": true, "plugins": [{"type": "ptp"}]}`, "a/1.conf": calls("ptp", "")}, "",
		},

		"links": {
			tree{"a.conflist": "-> /opt/a", "/opt/a": list("a", calls("ptp", `"dataDir": "/var/run/ipam", `)), "/var/run": "-> /run", "/run/ipam": "-> ../../../data"},
			"*/data/a [10.9.0.0/24] [fd09::/64]",
		},
		"40 links":        {chainOfLinks("a.conflist", maxLinks), "*a [10.1.0.0/24]"},
		"1 MiB":           {tree{"a.conflist": padded(bridge("a", "10.1.0.0/24"), maxFileSize)}, "*a [10.1.0.0/24]"},
		"a linked folder": {tree{"/etc/cni": "-> /opt/cni", "/opt/cni/net.d/a.conflist": bridge("a", "10.1.0.0/24")}, "*a [10.1.0.0/24]"},

		"Calico":                  {tree{"a.conflist": list("a", calls("calico", `"subnet": "usePodCidr", `))}, "*a [10.9.0.0/24]"},
		"Calico, dual-stack":      {tree{"a.conflist": list("a", calls("calico", `"ranges": [[{"subnet": "usePodCIDR"}], [{"subnet": "usePodCidrIPv6"}]], `))}, "*a [10.9.0.0/24] [fd09::/64]"},
		"Calico, beside a subnet": {tree{"a.conflist": list("a", calls("calico", `"ranges": [[{"subnet": "usePodCidr"}, {"subnet": "10.1.0.0/24"}]], `))}, "*a [10.9.0.0/24, 10.1.0.0/24]"},
		"Antrea":                  {tree{"a.conflist": list("a", calls("antrea", `"subnet": "10.1.0.0/24", `))}, "*a [10.1.0.0/24] [10.9.0.0/24] [fd09::/64]"},
		"overlaps the Node":       {tree{"a.conflist": list("a", calls("antrea", `"subnet": "10.9.0.0/16", `))}, "*a [fd09::/64]"},
		"AWS, off":                {tree{"a.conflist": list("a", `{"type": "aws-cni"}`, fmt.Sprintf(egress, `"false"`))}, ""},
		"AWS, unset":              {tree{"a.conflist": list("a", `{"type": "egress-v4-cni", "ipam": {"type": "host-local"}}`)}, ""},
		"AWS, on":                 {tree{"a.conflist": list("a", `{"type": "aws-cni"}`, fmt.Sprintf(egress, `"true"`))}, "a [169.254.8.0/22]"},

		"flannel": {tree{"a.conflist": list("a", flannel), defaultSubnetFile: subnetEnv}, "*a [10.5.3.0/24]"},
		"flannel, with its own paths": {
			tree{"a.conf": `{"name": "a", "type": "flannel", "subnetFile": "/x", "ipam": {"dataDir": "/y"}}`, "/x": "\ufeffFLANNEL_IPV6_SUBNET=fd05::1/64\r\n\r\nFLANNEL_SUBNET=10.5.3.1/24 \r\n"},
			"*/y/a [10.5.3.0/24] [fd05::/64]",
		},
		"flannel with only IPv6":    {tree{"a.conflist": list("a", flannel), defaultSubnetFile: "FLANNEL_IPV6_SUBNET=fd05::1/64"}, "*a [fd05::/64]"},
		"flannel with another IPAM": {tree{"a.conflist": list("a", `{"type": "flannel", "ipam": {"type": "whereabouts"}}`)}, ""},
		"flannel left over":         {tree{"1.conflist": bridge("a", "10.1.0.0/24"), "2.conflist": list("b", flannel)}, "*a [10.1.0.0/24] b"},

		"Multus' delegates": {
			tree{"0.conf": multus(`"delegates": [` + list("a", flannel) + `, ` + calls("macvlan", `"subnet": "10.2.0.0/24", `) + `]`), "1.conflist": list("a", flannel), defaultSubnetFile: subnetEnv},
			"*a [10.5.3.0/24] inner [10.2.0.0/24]",
		},
		"Multus in a list, with a path in its pod": {
			tree{"0.conflist": list("m", `{"type": "multus-shim", "clusterNetwork": "/host/etc/cni/net.d/2.conflist"}`), "1.conflist": bridge("a", "10.1.0.0/24"), "2.conflist": bridge("b", "10.2.0.0/24")},
			"*b [10.2.0.0/24] a [10.1.0.0/24]",
		},
		"Multus, with a folder and a name": {
			tree{"0.conf": multus(`"clusterNetwork": "/opt", "defaultNetworks": ["in-the-api", "b"], "delegates": [7]`), "/opt/x.conflist": bridge("a", "10.1.0.0/24"), "/etc/cni/multus/net.d/y.conflist": bridge("b", "10.2.0.0/24")},
			"*a [10.1.0.0/24] b [10.2.0.0/24]",
		},
		"Multus, with a network in the API": {tree{"0.conf": multus(`"clusterNetwork": "in-the-api"`), "1.conflist": bridge("a", "10.1.0.0/24")}, "? a [10.1.0.0/24]"},
		"Multus, with no network":           {tree{"0.conf": multus(`"logLevel": "debug"`), "1.conflist": bridge("a", "10.1.0.0/24")}, "*a [10.1.0.0/24]"},
		"Multus, with a nameless delegate":  {tree{"0.conf": multus(`"delegates": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.1.0.0/24"}}]`)}, "*multus [10.1.0.0/24]"},
		"Multus, with a name that it has too": {
			tree{"0.conf": multus(`"clusterNetwork": "multus"`), "1.conflist": bridge("a", "10.1.0.0/24"), "2.conflist": bridge("multus", "10.2.0.0/24")},
			"*multus [10.2.0.0/24] a [10.1.0.0/24]",
		},
		"Multus, with its own confDir": {tree{"0.conf": multus(`"clusterNetwork": "a", "confDir": "/opt"`), "/opt/0.conf": "{", "/opt/1.conflist": bridge("a", "10.1.0.0/24")}, "*a [10.1.0.0/24]"},
		"Multus, with an empty folder": {tree{"0.conf": multus(`"clusterNetwork": "/opt"`), "/opt/README": ""}, "?"},
		"Multus, with a missing path":  {tree{"0.conf": multus(`"clusterNetwork": "/host/missing.conf"`)}, "?"},
		"Multus, with 64 networks":     {tree{"0.conf": multus(`"clusterNetwork": "a", "defaultNetworks": [` + strings.Repeat(`"b", `, maxDelegates-1) + `"b"]`)}, "?"},
		"Multus, with itself":          {tree{"0.conf": multus(`"clusterNetwork": "/etc/cni/net.d/0.conf"`)}, "?"},
	} {
		root := test.files.write(t)
		config, err := Read(root, confDir)
		if got := describe(root, config); got != test.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, test.want)
		}
	}
}

func TestABrokenFileIsNamedAndHidesNoOtherNetwork(t *testing.T) {
	ranges := func(text string) tree { return tree{"1.conflist": list("a", calls("ptp", `"ranges": `+text+`, `))} }
	var many []string
	for i := range maxRanges + 1 {
		many = append(many, fmt.Sprintf(`{"subnet": "fd00:%x::/64"}`, i))
	}
	for cause, test := range map[string]struct {
		files tree
		want  string
	}{
		"unexpected end of JSON":            {tree{"1.conflist": ""}, "?"},
		"missing 'type'":                    {tree{"1.conf": bridge("a", "10.1.0.0/24")}, "?"},
		"it has no plugins":                 {tree{"1.conflist": `{"name": "a"}`}, "?"},
		"a/x.conf":                          {tree{"1.conflist": bridge("a", "10.1.0.0/24"), "a/x.conf": "{"}, "?"},
		"larger than 1 MiB":                 {tree{"1.conflist": padded(bridge("a", "10.1.0.0/24"), maxFileSize+1)}, "?"},
		"levels of symbolic links":          {chainOfLinks("1.conflist", maxLinks+1), "?"},
		"/var/lib/cni/networks/a: too many": {tree{"1.conflist": bridge("a", "10.1.0.0/24"), "/var/lib/cni/networks/a": "-> a"}, "?"},
		"net.d/a: too many":                 {tree{"1.conflist": bridge("a", "10.1.0.0/24"), "a": "-> a"}, "?"},
		"cannot unmarshal number":           {tree{"1.conf": multus(`"clusterNetwork": 7`)}, "?"},
		"/opt/a.conf: ":                     {tree{"1.conf": multus(`"clusterNetwork": "/opt/a.conf", "defaultNetworks": ["c"]`), "/opt/a.conf": "{"}, "?"},
		"delegate 1":                        {tree{"1.conf": multus(`"delegates": [` + bridge("a", "10.1.0.0/24") + `, {}, {}]`)}, "*a [10.1.0.0/24]"},
		"too small":                         {tree{"1.conf": multus(`"delegates": [` + bridge("a", "10.1.0.0/31") + `]`)}, "*a"},
		"more than 64":                      {tree{"1.conf": multus(`"clusterNetwork": "a", "defaultNetworks": [` + strings.Repeat(`"b", `, maxDelegates) + `"b"]`)}, "?"},
		"10.2.0.0/31":                       {ranges(`[[{"subnet": "usePodCidr"}, {"subnet": "10.2.0.0/31"}]]`), "*a"},
		"it is too small":                   {tree{"1.conflist": list("a", flannel), defaultSubnetFile: "FLANNEL_SUBNET=10.5.3.1/32"}, "*a"},
		"not a regular file":                {tree{"1.conf": "-> /etc"}, "?"},
		"no such file":                      {tree{"1.conf": "-> /nowhere"}, "?"},
		"too many levels":                   {tree{"1.conf": "-> 1.conf"}, "?"},
		"invalid characters":                {tree{"1.conflist": bridge("../a", "10.1.0.0/24")}, "?"},
		"delegate 0":                        {tree{"1.conf": multus(`"delegates": [{}]`)}, "?"},
		"more than 64 delegates":            {tree{"1.conf": multus(`"delegates": [` + strings.Repeat("{}, ", maxDelegates) + `{}]`)}, "?"},
		`"10.1.0"`:                          {ranges(`[[{"subnet": "10.1.0.0/24", "gateway": "10.1.0"}]]`), "?"},
		"range set 0: subnet":               {ranges(`[[{"subnet": "10.1.0.0"}]]`), "*a"},
		"no host bits":                      {ranges(`[[{"subnet": "10.1.0.1/24"}]]`), "*a"},
		"range set is empty":                {ranges(`[[]]`), "*a"},
		"not of one family":                 {ranges(`[[{"subnet": "10.1.0.0/24"}, {"subnet": "fd00::/64"}]]`), "*a"},
		"overlaps":                          {ranges(`[[{"subnet": "10.1.0.0/24"}], [{"subnet": "10.1.0.0/16"}]]`), "*a"},
		"at most 1024 ranges":               {ranges(`[[` + strings.Join(many, ", ") + `]]`), "*a"},
		"/run/flannel/subnet.env":           {tree{"1.conflist": list("a", flannel)}, "*a"},
		"neither FLANNEL_SUBNET":            {tree{"1.conflist": list("a", flannel), defaultSubnetFile: ""}, "*a"},
		"subnet.env: FLANNEL_SUBN":          {tree{"1.conflist": list("a", flannel), defaultSubnetFile: "FLANNEL_SUBNET=10.5.3.1"}, "*a"},
	} {
		test.files["2.conflist"] = bridge("b", "10.2.0.0/24")
		root := test.files.write(t)
		config, err := Read(root, confDir)
		testkit.ErrorContains(t, err, confDir+"/1.conf", cause)
		if got, want := describe(root, config), test.want+" b [10.2.0.0/24]"; got != want {
			t.Errorf("%s: got %q, want %q", cause, got, want)
		}
	}
}

func TestEachBrokenFileIsNamedOnce(t *testing.T) {
	root := tree{"0.conf": multus(`"clusterNetwork": "a"`), "1.conflist": bridge("a", "10.1.0.1/24"), "2.conf": "{"}.write(t)
	_, err := Read(root, confDir)
	for _, file := range []string{"1.conflist", "2.conf"} {
		if n := strings.Count(fmt.Sprint(err), file); n != 1 {
			t.Errorf("%s is named %d times in: %v", file, n, err)
		}
	}
}

func TestWithNoRootPathsAreTakenAsTheyAre(t *testing.T) {
	dir := string(tree{"a.conflist": bridge("a", "10.1.0.0/24")}.write(t))
	config, err := Read("", filepath.Join(dir, confDir))
	if got, want := describe("", config), "*a [10.1.0.0/24]"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestANetworkIsAsNewAsItsNewestFile(t *testing.T) {
	root := tree{"a.conflist": list("a", flannel), "a/1.conf": `{"type": "portmap"}`, defaultSubnetFile: subnetEnv}.write(t)
	for i, file := range []string{defaultSubnetFile, confDir + "/a.conflist", confDir + "/a/1.conf"} {
		want := time.Now().AddDate(0, 0, 1+i).Truncate(time.Second)
		testkit.Check(t, os.Chtimes(filepath.Join(string(root), file), want, want))
		if config, err := Read(root, confDir); err != nil || !config.Networks[0].Modified.Equal(want) {
			t.Errorf("got %+v and %v, want the time of %s", config, err, file)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(list("a", flannel), subnetEnv)
	f.Add(list("a", calls("antrea", `"dataDir": "../x", "ranges": [[{"subnet": "usePodCidr", "rangeEnd": "10.9.0.9"}, {"subnet": "10.1.0.0/24"}]], `)), "")
	f.Add(list("m", multus(`"delegates": [`+bridge("a", "fd00::/64")+`], "defaultNetworks": ["/etc"]`)), "FLANNEL_IPV6_SUBNET=::1/0")
	root := f.TempDir()
	testkit.Check(f, os.MkdirAll(filepath.Join(root, "run/flannel"), 0o755))
	f.Fuzz(func(t *testing.T, conf, subnetFile string) {
		testkit.Check(t, errors.Join(
			os.WriteFile(filepath.Join(root, "a.conflist"), []byte(conf), 0o600),
			os.WriteFile(filepath.Join(root, defaultSubnetFile), []byte(subnetFile), 0o600)))
		config, err := Read(Root(root), "/")
		if err != nil {
			testkit.ErrorContains(t, err, "/a.conflist")
		}
		for _, n := range config.Networks {
			if !strings.HasPrefix(n.Dir, root+"/") {
				t.Errorf("%s is outside the root", n.Dir)
			}
			for _, r := range slices.Concat(n.RangeSets([]netip.Prefix{netip.MustParsePrefix("10.9.0.0/24")})...) {
				if r, err := r.Complete(); err != nil || r.Size().Sign() < 0 {
					t.Errorf("the range %v is not usable: %v", r, err)
				}
			}
		}
	})
}
