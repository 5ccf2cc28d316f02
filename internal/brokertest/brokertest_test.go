package brokertest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func TestMessagesComeBackInOrder(t *testing.T) {
	t.Parallel()
	v := brokertest.Shared(t).NewVHost(t)
	v.DeclareQueue(t, "q", amqp.Table{"x-queue-type": "quorum"})
	v.Publish(t, "", "q", 5)

	if got := brokertest.Bodies(v.Await(t, "q", 2)); !slices.Equal(got, []string{"0", "1"}) {
		t.Errorf("awaited %q", got)
	}
	if got := v.Ready(t, "q"); got != 3 {
		t.Errorf("%d messages are left, want 3", got)
	}
	if got := brokertest.Bodies(v.Drain(t, "q")); !slices.Equal(got, []string{"2", "3", "4"}) {
		t.Errorf("drained %q", got)
	}
}

func TestVHostsAndUsersGoWithTheirTest(t *testing.T) {
	t.Parallel()
	n := brokertest.Shared(t)
	var paths []string
	t.Run("owner", func(t *testing.T) {
		v := n.NewVHostWith(t, brokertest.VHostOptions{Prefix: "a b/c"})
		user := n.NewUser(t, "management", v.FullAccess())
		paths = []string{v.Path("vhosts"), brokertest.Path("users", user.User)}

		user.Request(t, "PUT", v.Path("queues", "q"), brokertest.Object{"durable": true}, nil)
		wantStatus(t, user.Do("GET", paths[1], nil, nil), http.StatusUnauthorized)
	})
	for _, path := range paths {
		if n.Exists(t, path) {
			t.Errorf("%s is still there", path)
		}
	}
}

func TestHTTPProxyFaults(t *testing.T) {
	t.Parallel()
	n := brokertest.Shared(t)
	v := n.NewVHost(t)
	proxy := n.NewHTTPProxy(t)
	via := *n
	via.URL = proxy.URL

	cases := []struct {
		name           string
		fault          brokertest.Fault
		fails, reaches bool
	}{
		{"none", nil, false, true},
		{"reset", brokertest.Reset, true, false},
		{"lost reply", brokertest.LoseReply, true, true},
		{"status", brokertest.Status(http.StatusTooManyRequests, "Retry-After", "1"), true, false},
	}
	for i, c := range cases {
		proxy.Intercept(func(brokertest.Request) brokertest.Fault { return c.fault })
		path := v.Path("exchanges", c.name)
		err := via.Do("PUT", path, brokertest.Object{"type": "fanout"}, nil)
		if reached := n.Exists(t, path); (err != nil) != c.fails || reached != c.reaches {
			t.Errorf("%s: error %v, reached the broker: %t", c.name, err, reached)
		}
		if got := proxy.Requests()[i]; got.Method != "PUT" || got.Path != path || len(got.Body) == 0 {
			t.Errorf("%s: recorded %+v", c.name, got)
		}
	}

	proxy.Intercept(func(brokertest.Request) brokertest.Fault { return brokertest.Truncate })
	if err := via.Do("GET", v.Path("exchanges"), nil, new(any)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("truncated reply: %v", err)
	}
}

func TestHTTPProxyStallsUntilTheClientLeaves(t *testing.T) {
	t.Parallel()
	proxy := brokertest.Shared(t).NewHTTPProxy(t)
	proxy.Intercept(func(brokertest.Request) brokertest.Fault { return brokertest.Stall })
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, proxy.URL+"/api/whoami", nil)

	resp, err := http.DefaultClient.Do(req)
	if err == nil {
		resp.Body.Close()
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestTCPProxy(t *testing.T) {
	t.Parallel()
	n := brokertest.Shared(t)
	first, second := brokertest.NewTCPProxy(t, n.AMQPAddr), brokertest.NewTCPProxy(t, n.AMQPAddr)
	balancer := brokertest.NewTCPProxy(t, first.Addr, second.Addr)
	v := &brokertest.VHost{Node: n.Via(nil, balancer), Name: n.NewVHost(t).Name}

	conn := v.Dial(t)
	v.Dial(t)
	if first.Accepted() != 1 || second.Accepted() != 1 {
		t.Errorf("the backends got %d and %d connections, want one each", first.Accepted(), second.Accepted())
	}

	const latency = 100 * time.Millisecond
	balancer.SetLatency(latency)
	start := time.Now()
	if _, err := conn.Channel(); err != nil || time.Since(start) < latency {
		t.Errorf("a round trip took %s (error: %v), want at least %s", time.Since(start), err, latency)
	}
	balancer.SetLatency(0)

	balancer.Cut()
	brokertest.Eventually(t, "the cut to reach the client", conn.IsClosed)

	first.Close()
	v.Dial(t)
	if second.Accepted() != 2 {
		t.Error("the balancer did not skip the backend that is down")
	}
}

func wantStatus(t *testing.T, err error, code int) {
	t.Helper()
	if status, ok := errors.AsType[*brokertest.StatusError](err); !ok || status.Code != code {
		t.Errorf("got %v, want status %d", err, code)
	}
}
