package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

const (
	// maxWindow is the most messages that are in flight, and so the most that a kill can duplicate.
	maxWindow = 2000
	// windowBytes is the memory that the window is sized for, by the largest of the first few messages.
	windowBytes = 16 << 20
	sampleSize  = 8
	consumerTag = topology.OwnPrefix + "mover"
	tick        = 200 * time.Millisecond
)

// leg is one move of messages: out of a queue, through one of the job's fanouts.
type leg struct {
	from  topology.Queue
	via   role
	stage string
	// inspect, if set, sees each message first, and may stop the move.
	inspect func(*amqp.Delivery) error
}

func (l leg) fromQuorum() bool { return l.from.Type == topology.Quorum }

// mover takes messages from a queue in order, and acknowledges each only after the broker has confirmed its copy as
// routed. Whatever stops it, a message is in the source, in the destination, or in both.
type mover struct {
	leg
	*relay
	// source is on the lock's connection, so that a mover which has lost the lock takes nothing more.
	source *amqp.Channel
	// inbox is nil once the consumer has ended and all that it got is passed on.
	inbox      chan amqp.Delivery
	subscribed bool
	report     func(Progress)
	start      time.Time
	total      int64
}

// drain is the plain way to drive a mover.
func drain(ctx context.Context) func(*mover) error {
	return func(m *mover) error {
		_, err := m.catchUp(ctx)
		return err
	}
}

// move sets a mover up, lets drive work it, and passes on what it has taken by then.
func (w worker) move(ctx context.Context, l leg, drive func(*mover) error) error {
	err := withSlot(ctx, w.movers, func() error {
		source, err := w.sourceChannel(ctx)
		if err != nil {
			return err
		}
		// Calls on a channel take no context, but they end with its connection.
		defer context.AfterFunc(w.overtime, func() { w.client.Unlock(w.vhost) })()
		defer source.Close()
		sink, err := w.outlet.channel(ctx)
		if err != nil {
			return err
		}
		defer sink.Close()
		m := &mover{leg: l, relay: newRelay(source, sink, w.parts.name(l.via)), source: source, start: time.Now()}
		m.report = func(p Progress) {
			p.Object = w.job.New.ID()
			w.report(p)
		}
		return m.run(ctx, drive)
	})
	if foreign, ok := errors.AsType[foreignUser](err); ok {
		return refusal(topology.CodeUnsafe, w.job.New.ID(),
			fmt.Sprintf("%s has a message with the user_id %s, which this account may not publish", w.job.New.ID(), words.Quote(string(foreign))),
			"give the account the impersonator tag, or "+handOver)
	}
	if _, hazard := errors.AsType[topology.Findings](err); hazard || err == nil {
		return err
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("moving messages of %s: %w", w.job.New.ID(), w.outlet.explain(err)))
}

// sourceChannel waits for another mover to finish if the broker allows no more channels.
func (w worker) sourceChannel(ctx context.Context) (*amqp.Channel, error) {
	for {
		ch, err := w.client.Channel(ctx, w.vhost)
		if !errors.Is(err, amqp.ErrChannelMax) || len(w.movers) == 1 {
			return ch, err
		}
		if err := work.Sleep(ctx, tick); err != nil {
			return nil, err
		}
	}
}

func (m *mover) run(ctx context.Context, drive func(*mover) error) error {
	err := m.subscribe()
	if err == nil {
		err = drive(m)
	}
	if err == nil {
		err = m.unsubscribe()
	}
	if err == nil {
		err = m.pump(ctx, func() bool { return m.inbox == nil }, nil)
	}
	// Even after a failure: what is confirmed and not acknowledged would be a duplicate.
	if err = cmp.Or(err, m.flush()); err == nil && m.sent > 0 {
		m.total = m.sent
		m.progress()
	}
	return err
}

func (m *mover) take(d *amqp.Delivery) error {
	if m.inspect != nil {
		if err := m.inspect(d); err != nil {
			return err
		}
	}
	return m.forward(d.DeliveryTag, d.RoutingKey, m.copyOf(d))
}

// subscribe moves the first messages one by one, to learn how many of their size fit in memory.
func (m *mover) subscribe() error {
	largest, samples := 1, sampleSize
	if m.fromQuorum() && m.from.Arguments[topology.ArgSingleActiveConsumer] == topology.Bool(true) {
		largest, samples = windowBytes/100, 0 // it takes no basic.get
	}
	for range samples {
		d, ok, err := m.source.Get(m.from.Name, false)
		if err != nil {
			return err
		}
		if !ok {
			break
		}
		largest = max(largest, len(d.Body))
		if err := m.take(&d); err != nil {
			return err
		}
	}
	m.window = max(1, min(windowBytes/largest, maxWindow))
	if err := cmp.Or(m.flush(), m.source.Qos(m.window, 0, false)); err != nil {
		return err
	}
	deliveries, err := m.source.Consume(m.from.Name, consumerTag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	inbox := make(chan amqp.Delivery, m.window) // unlike the library's buffer, it can be counted
	go func() {
		defer close(inbox)
		for d := range deliveries {
			inbox <- d
		}
	}()
	m.inbox, m.subscribed = inbox, true
	return nil
}

func (m *mover) unsubscribe() error {
	if !m.subscribed {
		return nil
	}
	m.subscribed = false
	return m.source.Cancel(consumerTag, false)
}

// waiting counts the messages that are yet to be passed on. Those on their way to the inbox count nowhere, so it asks
// once more before it says none: they come before the second answer.
func (m *mover) waiting(ctx context.Context) (int64, error) {
	sawNone := false
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; {
		q, err := m.source.QueueDeclarePassive(m.from.Name, false, false, false, false, nil)
		waiting := int64(q.Messages + len(m.inbox))
		// A quorum queue that is slow answers with zeros, but the mover itself is a consumer.
		answered := q.Consumers > 0
		if err != nil || answered && (waiting > 0 || sawNone) {
			return waiting, err
		}
		sawNone = sawNone || answered
		_ = work.Sleep(ctx, tick/50)
	}
	return 0, cmp.Or(ctx.Err(), errStalled)
}

// catchUp moves, round after round, what is waiting at the start of each. It ends when nothing is, or when the rounds
// stop getting shorter, and reports whether the last was short.
func (m *mover) catchUp(ctx context.Context) (bool, error) {
	const short, tries = 100, 3
	for previous, setbacks := int64(0), 0; ; {
		waiting, err := m.waiting(ctx)
		if err != nil || waiting == 0 {
			return true, err
		}
		if previous > 0 && waiting*10 > previous*9 {
			if setbacks++; setbacks == tries || waiting > 5*maxWindow {
				return waiting <= short, nil
			}
		}
		previous, m.total = waiting, m.sent+waiting
		m.progress()
		// Messages can also expire, or go to another consumer.
		recount := func() error {
			waiting, err := m.waiting(ctx)
			m.total = min(m.total, m.sent+waiting)
			return err
		}
		if err := m.pump(ctx, func() bool { return m.sent >= m.total }, recount); err != nil {
			return false, err
		}
		if err := m.flush(); err != nil {
			return false, err
		}
	}
}

// during keeps moving while f runs.
func (m *mover) during(ctx context.Context, f func() error) error {
	var failure error
	finished, finish := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer finish()
		failure = f()
	}()
	err := m.pump(finished, func() bool { return false }, nil)
	if <-done; errors.Is(err, context.Canceled) {
		err = ctx.Err()
	}
	return cmp.Or(err, failure)
}

// pump passes messages on until done. It calls idle, which may be nil, whenever a tick goes by without any.
func (m *mover) pump(ctx context.Context, done func() bool, idle func() error) (err error) {
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for sent, active := m.sent, time.Now(); err == nil && !done(); {
		select {
		case d, open := <-m.inbox:
			if open {
				err = m.take(&d)
			} else if m.inbox = nil; m.subscribed {
				err = errors.New("the broker cancelled the mover's consumer; run again")
			}
		case <-m.oldestConfirmed():
			err = m.collect()
		case <-ticks.C:
			switch {
			case m.sent > sent:
				sent, active = m.sent, time.Now()
				m.progress()
			case time.Since(active) > patience:
				err = errStalled
			case idle != nil:
				err = idle()
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (m *mover) progress() {
	p := Progress{Stage: m.stage, Moved: m.sent, Total: max(m.total, m.sent)}
	if m.sent > sampleSize {
		p.Left = time.Duration(float64(time.Since(m.start)) * float64(p.Total-p.Moved) / float64(p.Moved))
	}
	m.report(p)
}
