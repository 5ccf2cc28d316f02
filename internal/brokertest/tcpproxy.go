package brokertest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// TCPProxy is the network between a client and one or more backends. It hands connections to the
// backends in turn and skips those that are down, as a load balancer does.
type TCPProxy struct {
	Addr string // host:port

	backends  []string
	listener  net.Listener
	roundTrip atomic.Int64
	accepted  atomic.Int64
	open      sync.Map // of net.Conn
}

// NewTCPProxy starts a proxy to host:port addresses for the length of the test.
func NewTCPProxy(tb testing.TB, backends ...string) *TCPProxy {
	tb.Helper()
	p := &TCPProxy{backends: backends, listener: listen(tb)}
	p.Addr = p.listener.Addr().String()
	tb.Cleanup(p.Close)
	go func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, int(p.accepted.Add(1)-1))
		}
	}()
	return p
}

// Via returns the node as it is reached through proxies. A nil proxy leaves that protocol direct.
func (n *Node) Via(management, amqp *TCPProxy) *Node {
	via := *n
	if management != nil {
		via.HTTPAddr = management.Addr
	}
	if amqp != nil {
		via.AMQPAddr = amqp.Addr
	}
	return via.as(n.User, n.Password)
}

// SetLatency adds to each round trip, the TCP handshake included, without limiting throughput.
func (p *TCPProxy) SetLatency(roundTrip time.Duration) { p.roundTrip.Store(int64(roundTrip)) }

// Accepted returns the number of connections so far.
func (p *TCPProxy) Accepted() int { return int(p.accepted.Load()) }

// Cut resets all open connections. New ones still get through.
func (p *TCPProxy) Cut() {
	for conn := range p.open.Range {
		abort(conn.(net.Conn))
	}
}

// Close resets all open connections and refuses new ones.
func (p *TCPProxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}

func (p *TCPProxy) serve(client net.Conn, turn int) {
	defer p.track(client)()
	time.Sleep(time.Duration(p.roundTrip.Load()))
	for i := range p.backends {
		backend, err := net.Dial("tcp", p.backends[(turn+i)%len(p.backends)])
		if err == nil {
			p.splice(client, backend)
			return
		}
	}
}

func (p *TCPProxy) splice(client, backend net.Conn) {
	defer p.track(backend)()
	go p.forward(backend, client)
	p.forward(client, backend)
}

func (p *TCPProxy) track(conn net.Conn) (release func()) {
	p.open.Store(conn, nil)
	return func() {
		p.open.Delete(conn)
		_ = conn.Close()
	}
}

// forward reads ahead while earlier bytes are still under way, so that delays overlap.
func (p *TCPProxy) forward(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 4096)
	go func() {
		defer close(underWay)
		buf := make([]byte, 64<<10)
		for {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			underWay <- packet{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(p.roundTrip.Load() / 2))}
		}
	}()
	for next := range underWay {
		time.Sleep(time.Until(next.due))
		if _, err := to.Write(next.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}
