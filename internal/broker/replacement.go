package broker

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/topology"
)

// Traffic is what the management API shows of a vhost's publishers. Without statistics it shows none.
type Traffic struct {
	// Publishing holds the exchanges that were published to lately. The default exchange is "".
	Publishing map[string]bool
	// Transactional counts the channels in transaction mode, among those that the account may see.
	Transactional int
	// Running says of every queue whether it can answer.
	Running map[string]bool
}

// Traffic reads the signs of publishers to some exchanges and to the default one, with nothing but GETs.
func (c *Client) Traffic(ctx context.Context, vhost string, exchanges []string) (Traffic, error) {
	traffic := Traffic{Publishing: map[string]bool{}, Running: map[string]bool{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		var queues []counts
		err := c.Fetch(ctx, &queues, withoutStats("name,state"), "queues", vhost)
		for _, q := range queues {
			traffic.Running[q.Name] = q.State == "" || q.running()
		}
		return ignoreNotFound(err)
	})
	group.Go(func() error {
		found, err := c.readRuntime(ctx)
		if err != nil || found.StatsOff {
			return err
		}
		if traffic.Transactional, err = c.transactionalChannels(ctx, vhost); err != nil {
			return err
		}
		names := append([]string{""}, exchanges...)
		publishing := make([]bool, len(names))
		err = errors.Join(c.each(len(names), func(i int) (err error) {
			publishing[i], err = c.publishedTo(ctx, vhost, names[i])
			return err
		})...)
		for i, name := range names {
			traffic.Publishing[name] = publishing[i]
		}
		return err
	})
	return traffic, group.Wait()
}

func (c *Client) transactionalChannels(ctx context.Context, vhost string) (n int, err error) {
	var channels []json.RawMessage // a channel with no statistics yet is [] and not {}
	err = c.Fetch(ctx, &channels, url.Values{"columns": {"transactional"}}, "vhosts", vhost, "channels")
	for _, listed := range channels {
		var channel struct{ Transactional bool }
		if json.Unmarshal(listed, &channel) == nil && channel.Transactional {
			n++
		}
	}
	if errors.Is(err, ErrDenied) {
		return 0, nil
	}
	return n, ignoreNotFound(err)
}

// publishedTo looks back a minute. The default exchange serves every queue, so only its present rate means anything.
func (c *Client) publishedTo(ctx context.Context, vhost, exchange string) (bool, error) {
	query := url.Values{"msg_rates_age": {"60"}, "msg_rates_incr": {"5"}}
	if exchange == "" {
		exchange, query = "amq.default", nil
	}
	var found struct {
		Stats topology.Table `json:"message_stats"`
	}
	if err := c.Fetch(ctx, &found, query, "exchanges", vhost, exchange); err != nil && !errors.Is(err, errUnaddressable) {
		return false, ignoreNotFound(err)
	}
	details, _ := found.Stats["publish_in_details"].(topology.Table)
	rate, _ := details["rate"].(topology.Float)
	average, _ := details["avg_rate"].(topology.Float)
	return rate > 0 || average > 0, nil
}

// Consumers returns the tags of each queue's consumers, with nothing but GETs. It returns nil where the broker cannot
// list them all: without statistics, or with a node down.
func (c *Client) Consumers(ctx context.Context, vhost string) (map[string][]string, error) {
	found, err := c.readRuntime(ctx)
	if err != nil || found.StatsOff {
		return nil, err
	}
	nodes, err := c.Nodes(ctx)
	if err != nil || slices.Contains(slices.Collect(maps.Values(nodes)), false) {
		return nil, err
	}
	var listed []struct {
		Tag   string `json:"consumer_tag"`
		Queue struct {
			Name string `json:"name"`
		} `json:"queue"`
	}
	if err := c.Fetch(ctx, &listed, url.Values{"columns": {"consumer_tag,queue.name"}}, "consumers", vhost); err != nil {
		return nil, err
	}
	tags := map[string][]string{}
	for _, consumer := range listed {
		tags[consumer.Queue.Name] = append(tags[consumer.Queue.Name], consumer.Tag)
	}
	return tags, nil
}

// Alarm reports whether a memory or disk alarm blocks publishers.
func (c *Client) Alarm(ctx context.Context) (bool, error) {
	// The broker says so with a 503, which counts only once it has outlasted the retries.
	_, err := c.request(ctx, http.MethodGet, nil, nil, []string{"health", "checks", "alarms"})
	if err != nil && strings.Contains(err.Error(), http.StatusText(http.StatusServiceUnavailable)) {
		return true, nil
	}
	return false, ctx.Err() // a gateway may well hide the health checks
}

// Peek returns the live numbers of a queue's ready messages and of its consumers, under the lock. A quorum queue that is
// slow to answer shows zeros.
func (c *Client) Peek(ctx context.Context, queue topology.ID) (amqp.Queue, error) {
	held, err := c.needLock(queue.VHost)
	if err != nil {
		return amqp.Queue{}, err
	}
	found, err := held.passive(ctx, queue.Name)
	if err != nil {
		return amqp.Queue{}, err
	}
	if found == nil {
		return amqp.Queue{}, &failure{text: queue.String() + " does not answer; if its node is down, bring it back and run again", cause: ErrNotFound}
	}
	return *found, nil
}

// Redeclare deletes an exchange and declares it anew without waiting in between, under the lock.
func (c *Client) Redeclare(ctx context.Context, e topology.Exchange) error {
	held, err := c.needLock(e.VHost)
	if err != nil {
		return err
	}
	return held.do(ctx, func(ch *amqp.Channel) error {
		if err := ch.ExchangeDelete(e.Name, false, true); err != nil {
			return err
		}
		return ch.ExchangeDeclare(e.Name, string(e.Type), e.Durable, e.AutoDelete, e.Internal, false, AMQPTable(e.Arguments))
	})
}
