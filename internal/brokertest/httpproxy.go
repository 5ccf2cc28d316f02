package brokertest

import (
	"bytes"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
)

// Request is a request that reached an [HTTPProxy].
type Request struct {
	Index  int // 0 for the first request
	Method string
	Path   string // as sent, with its escapes
	Query  url.Values
	Header http.Header
	Body   []byte
}

// Fault answers a request in the broker's place. The handler broker leads to the real node.
type Fault func(w http.ResponseWriter, r *http.Request, broker http.Handler)

// HTTPProxy stands in front of a node's management API, records requests and injects faults.
type HTTPProxy struct {
	URL  string // with the credentials of the node's user
	Addr string // host:port

	mu       sync.Mutex
	requests []Request
	hook     func(Request) Fault
}

// NewHTTPProxy starts a proxy for the length of the test.
func (n *Node) NewHTTPProxy(tb testing.TB) *HTTPProxy {
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}
	broker := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: n.HTTPAddr}) },
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	p := &HTTPProxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := p.record(r); fault != nil {
			fault(w, r, broker)
			return
		}
		broker.ServeHTTP(w, r)
	}))
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	p.Addr = server.Listener.Addr().String()
	p.URL = n.url("http", p.Addr)
	return p
}

// Intercept sets a hook that runs before each request, on that request's goroutine. The hook returns
// a fault, or nil to let the request through. A nil hook ends the interception.
func (p *HTTPProxy) Intercept(hook func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// Requests returns the requests so far, in order of arrival.
func (p *HTTPProxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *HTTPProxy) record(r *http.Request) Fault {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Reset
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	p.mu.Lock()
	seen := Request{len(p.requests), r.Method, r.URL.EscapedPath(), r.URL.Query(), r.Header.Clone(), body}
	p.requests = append(p.requests, seen)
	hook := p.hook
	p.mu.Unlock()

	if hook == nil {
		return nil
	}
	return hook(seen)
}

// Reset resets the connection. The broker never sees the request.
func Reset(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		abort(conn)
	}
}

// LoseReply lets the broker carry the request out, and then resets the connection.
func LoseReply(w http.ResponseWriter, r *http.Request, broker http.Handler) {
	broker.ServeHTTP(httptest.NewRecorder(), r)
	Reset(w, r, broker)
}

// Stall holds the request until the client gives up. The broker never sees it.
func Stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// Truncate sends the first half of the broker's reply and closes the connection.
func Truncate(w http.ResponseWriter, r *http.Request, broker http.Handler) {
	reply := httptest.NewRecorder()
	broker.ServeHTTP(reply, r)
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// Status answers with a status code, such as 503 or 429, and with headers given as name, value
// pairs. The broker never sees the request.
func Status(code int, headers ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		http.Error(w, http.StatusText(code), code)
	}
}

// abort closes a connection with a TCP reset.
func abort(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
