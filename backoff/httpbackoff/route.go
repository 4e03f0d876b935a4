package httpbackoff

import (
	"net/url"
	"strings"
)

// A key names what a delay holds back: a host and port, or a part of one.
type key struct {
	host string // without the port if that is 80 or 443, since adding one to a URL's host would allocate
	// port443 tells those two ports apart.
	port443 bool
	// part is 0 for the whole host, or else the hash of a route. A hash keeps the key
	// small, whatever the length of the URL.
	part uint64
}

func hostKey(u *url.URL) key {
	host := strings.ToLower(u.Host)
	if hasPort := !strings.HasSuffix(host, "]") && strings.Contains(host, ":"); !hasPort {
		return key{host: host, port443: u.Scheme == "https" || u.Scheme == "wss"}
	}
	if host, ok := strings.CutSuffix(host, ":443"); ok {
		return key{host: host, port443: true}
	}
	return key{host: strings.TrimSuffix(host, ":80")}
}

// A route is what a request does. Requests with equal routes are alike: what makes
// one of them fail is likely to make the others fail.
type route struct {
	method      string
	api         string // the path up to and including the version; "" outside Kubernetes' APIs
	extension   bool   // the API's group has a dot, so a CRD or an aggregated server may provide it
	namespace   string
	resource    string // outside Kubernetes' APIs, the whole path
	single      bool   // for one object and not for a collection
	subresource string
	object      string // its name, only for an eviction or a forwarded request
}

// parseRoute reads a path of the form API[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func parseRoute(method, path string) route {
	api, group, rest := cutAPI(path)
	if api == "" {
		return route{method: method, resource: path}
	}
	r := route{method: method, api: api, extension: strings.Contains(group, ".")}
	if inside, ok := strings.CutPrefix(rest, "namespaces/"); ok {
		// A Namespace has two subresources, which look like resources inside it.
		if namespace, below, ok := strings.Cut(inside, "/"); ok && below != "status" && below != "finalize" {
			r.namespace, rest = namespace, below
		}
	}
	r.resource, rest, _ = strings.Cut(rest, "/")
	name, rest, _ := strings.Cut(rest, "/")
	r.subresource, _, _ = strings.Cut(rest, "/")
	r.single = name != ""
	if r.isEviction() || r.isForwarded() {
		r.object = name
	}
	return r
}

// cutAPI cuts a path after /api/v1 or /apis/GROUP/VERSION. A gateway may have put a
// prefix before them. All results are "" if the path has neither.
func cutAPI(path string) (api, group, rest string) {
	const core, groups = "/api/v1/", "/apis/"
	prefix, rest, isCore := strings.Cut(path, core)
	switch at := strings.Index(prefix, groups); {
	case at >= 0:
		group, rest, _ = strings.Cut(path[at+len(groups):], "/")
		_, rest, _ = strings.Cut(rest, "/")
	case !isCore:
		return "", "", ""
	}
	return strings.TrimSuffix(path[:len(path)-len(rest)], "/"), group, rest
}

func (r route) isEviction() bool { return r.subresource == "eviction" }

// isForwarded reports whether the API server only passes on the reply of a kubelet,
// a pod or a service.
func (r route) isForwarded() bool {
	switch r.subresource {
	case "proxy", "log", "exec", "attach", "portforward":
		return true
	}
	return false
}

// wholeAPI stands for every request to r's API.
func (r route) wholeAPI() route { return route{api: r.api} }

// target stands for all that one fault on a healthy server can break: a resource, or
// the whole API if an aggregated server or a conversion webhook may be behind it.
func (r route) target() route {
	if r.extension {
		return r.wholeAPI()
	}
	return route{api: r.api, resource: r.resource}
}

// isLease reports whether u is in the API group of Leases and their candidates.
func isLease(u *url.URL) bool { return strings.Contains(u.Path, "/apis/coordination.k8s.io/") }
