package testbed

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// A Proxy stands between clients and the API server, and fails on demand.
type Proxy struct {
	// Config leads through the proxy, as the user that it was made for.
	Config *rest.Config

	upstream http.Handler
	server   *httptest.Server
	fault    atomic.Pointer[Fault]

	mu       sync.Mutex
	requests []Request
}

// A Request is one that has reached the proxy.
type Request struct {
	Time   time.Time
	Method string
	URL    *url.URL
}

// A Fault serves a request in place of the API server, which is upstream.
type Fault func(w http.ResponseWriter, r *http.Request, upstream http.Handler)

// NewProxy starts a proxy to the server of config, with config's credentials.
func NewProxy(tb testing.TB, config *rest.Config) *Proxy {
	tb.Helper()
	target, err := url.Parse(config.Host)
	Check(tb, err)
	transport, err := rest.TransportFor(config)
	Check(tb, err)
	p := &Proxy{upstream: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}}
	p.serve(tb, "127.0.0.1:0")
	tb.Cleanup(p.close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	p.Config = &rest.Config{Host: p.server.URL, QPS: config.QPS, CAData: ca}
	return p
}

// Inject has fault serve every new request. Nil restores service.
func (p *Proxy) Inject(fault Fault) { p.fault.Store(&fault) }

// Cut breaks every open connection.
func (p *Proxy) Cut() { p.server.CloseClientConnections() }

// Refuse cuts every connection and refuses new ones, until accept is called.
func (p *Proxy) Refuse(tb testing.TB) (accept func()) {
	tb.Helper()
	p.close()
	return func() { p.serve(tb, p.server.Listener.Addr().String()) }
}

// Requests returns the requests so far, in order.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *Proxy) serve(tb testing.TB, address string) {
	tb.Helper()
	p.server = &httptest.Server{
		Listener:    listen(tb, address),
		EnableHTTP2: true, // as the API server does
		Config:      &http.Server{Handler: http.HandlerFunc(p.handle), ReadHeaderTimeout: Patience, ErrorLog: log.New(io.Discard, "", 0)},
	}
	p.server.StartTLS()
}

func (p *Proxy) close() {
	_ = p.server.Config.Close() // unlike the test server's Close, this ends open watches
	p.server.Close()
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.requests = append(p.requests, Request{time.Now(), r.Method, r.URL})
	p.mu.Unlock()
	if fault := p.fault.Load(); fault != nil && *fault != nil {
		(*fault)(w, r, p.upstream)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

// Answer replies with that status code.
func Answer(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "injected", code)
	}
}

// Delay holds each request for d before it goes on.
func Delay(d time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		select {
		case <-time.After(d):
			upstream.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// MuteWatches accepts each watch and passes nothing on, as a gateway that buffers
// responses does. Other requests work. Cut the open watches after injecting it.
func MuteWatches(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	if r.URL.Query().Get("watch") != "true" {
		upstream.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).Flush() // if the client has gone, the request has ended
	<-r.Context().Done()
}

// ExpireWatches tells each watch that resumes that its resource version is too
// old, which makes the client list again. Cut the open watches after injecting it.
func ExpireWatches(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	query := r.URL.Query()
	if query.Get("watch") != "true" || query.Get("resourceVersion") == "" || query.Has("sendInitialEvents") {
		upstream.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure",`+
		`"message":"too old resource version","reason":"Expired","code":410}}`+"\n")
}
