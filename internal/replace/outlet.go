package replace

import (
	"context"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/words"
)

// alarmGrace is how long an alarm may block the movers before they stop.
const alarmGrace = 5 * time.Second

// outlet is the connection that a vhost's movers publish on. It is not the lock's, since an alarm blocks it whole.
// Closing it is what ends a blocked write and the wait for confirms.
type outlet struct {
	client   *broker.Client
	vhost    string
	overtime context.Context

	mu    sync.Mutex
	conn  *amqp.Connection
	alarm error
}

func (o *outlet) channel(ctx context.Context) (*amqp.Channel, error) {
	conn, err := o.connection(ctx)
	if err != nil {
		return nil, err
	}
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	return ch, ch.Confirm(false)
}

func (o *outlet) connection(ctx context.Context) (*amqp.Connection, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.alarm != nil || o.conn != nil && !o.conn.IsClosed() {
		return o.conn, o.alarm
	}
	conn, err := o.client.Dial(ctx, o.vhost)
	if err != nil {
		return nil, err
	}
	o.conn = conn
	go o.watch(conn, conn.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return conn, nil
}

func (o *outlet) watch(conn *amqp.Connection, blockings <-chan amqp.Blocking) {
	var reason string
	var blockedForLong <-chan time.Time
	for {
		select {
		case blocking, open := <-blockings:
			if !open {
				return
			}
			if reason, blockedForLong = blocking.Reason, nil; blocking.Active {
				blockedForLong = time.After(alarmGrace)
			}
			continue
		case <-blockedForLong:
			o.mu.Lock()
			o.alarm = fmt.Errorf("an alarm blocks publishing: the broker is %s; run again once it has cleared", words.Quote(reason))
			o.mu.Unlock()
		case <-o.overtime.Done():
		}
		_ = conn.CloseDeadline(time.Now())
		return
	}
}

// explain returns the alarm in place of the errors that it has caused.
func (o *outlet) explain(err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && o.alarm != nil {
		return o.alarm
	}
	return err
}

func (o *outlet) close() {
	o.mu.Lock()
	conn := o.conn
	o.mu.Unlock()
	if conn != nil {
		_ = conn.CloseDeadline(time.Now().Add(grace))
	}
}
