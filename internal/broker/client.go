// Package broker is all that talks to RabbitMQ: it reads and writes objects through the management API and AMQP, holds
// the lock of each vhost, and proves queues empty before it deletes them.
//
// Errors say what to do, hold no secrets and are safe to print. They leave naming the object to the caller.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/warren/warren/internal/work"
)

// Client is a connection to one broker. It is safe for concurrent use.
type Client struct {
	api      *transport
	login    *login
	tls      *tls.Config
	amqpURL  *url.URL // nil if it is to be found out
	parallel int
	timeout  time.Duration

	identity  lazy[identity]
	runtime   lazy[runtime]
	ahead     atomic.Pointer[readAhead]
	turns     sync.Map // a mutex for each vhost; see inTurn
	putVHosts sync.Map // the names of those that this client has put

	mu     sync.Mutex
	locks  map[string]*lock
	noAMQP *NoLockError // why no vhost can be locked, which spares the others the wait
}

// New checks the configuration and reads its certificate files. It connects to nothing.
func New(config Config) (*Client, error) {
	if config.Parallel < 0 || config.Timeout < 0 {
		return nil, errors.New("the number of parallel requests and the timeout cannot be negative")
	}
	c := &Client{
		parallel: cmp.Or(config.Parallel, DefaultParallel),
		timeout:  cmp.Or(config.Timeout, DefaultTimeout),
		locks:    map[string]*lock{},
	}
	for name, values := range config.Headers {
		if name == "" || strings.ContainsAny(name, " :") || strings.ContainsFunc(name+strings.Join(values, ""), unicode.IsControl) {
			return nil, errors.New("an extra header has a malformed name, or a line break in its value")
		}
	}
	address, err := parseURL(cmp.Or(config.URL, DefaultURL), "the management API's URL (--url)", "http")
	if err != nil {
		return nil, err
	}
	if config.AMQPURL != "" {
		if c.amqpURL, err = parseURL(config.AMQPURL, "the AMQP URL (--amqp-url)", "amqp"); err != nil {
			return nil, err
		}
	}
	if c.tls, err = config.tls(); err != nil {
		return nil, err
	}
	if c.login, err = newLogin(config, address.User, c.tls, c.timeout); err != nil {
		return nil, err
	}
	c.api = newTransport(c, address, config.Headers)
	return c, nil
}

// Parallel is how many writes are worth having in flight.
func (c *Client) Parallel() int { return c.parallel }

// Close releases every lock and closes the connections.
func (c *Client) Close() error {
	c.swapAhead(nil).cancel()
	c.mu.Lock()
	vhosts := slices.Collect(maps.Keys(c.locks))
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, vhost := range vhosts {
		closing.Go(func() { c.Unlock(vhost) })
	}
	closing.Wait()
	c.api.client.CloseIdleConnections()
	return nil
}

// lazy is a value that is fetched once. A failure is not kept.
type lazy[T any] struct {
	mu    sync.Mutex
	value *T
}

func (l *lazy[T]) get(fetch func() (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.value == nil {
		value, err := fetch()
		if err != nil {
			return value, err
		}
		l.value = &value
	}
	return *l.value, nil
}

// poll calls done until it says so, fails, or has been called after the patience ran out. Pauses grow to a second.
func poll(ctx context.Context, patience time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(patience)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		last := !time.Now().Before(deadline)
		if ok, err := done(); ok || last || err != nil {
			return err
		}
		if err := work.Sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return err
		}
	}
}
