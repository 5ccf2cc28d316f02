package replace

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
)

var (
	errRejected = errors.New("the destination refused a message")
	errReturned = errors.New("a message found no route to its destination; run again")
	errStalled  = fmt.Errorf("the broker did not answer for %s; run again", patience)
)

// foreignUser is a user_id that the account may not publish.
type foreignUser string

func (foreignUser) Error() string { return "a message has another user's user_id" }

// relay publishes copies, and acknowledges the originals of those that the broker has confirmed.
type relay struct {
	acknowledger amqp.Acknowledger
	sink         *amqp.Channel
	exchange     string
	returns      chan amqp.Return
	closed       chan *amqp.Error
	window       int
	sent         int64
	// flight holds the copies that await their confirms, oldest first.
	flight []transfer
	// owed counts the confirmed originals, up to the tag owedUpTo, that are yet to be acknowledged.
	owed     int
	owedUpTo uint64
	// failure is the first thing that went wrong with a copy.
	failure error
	trusted map[string]bool
}

type transfer struct {
	tag     uint64
	confirm *amqp.DeferredConfirmation
}

func newRelay(source amqp.Acknowledger, sink *amqp.Channel, exchange string) *relay {
	return &relay{
		acknowledger: source, sink: sink, exchange: exchange, window: sampleSize, trusted: map[string]bool{"": true},
		returns: sink.NotifyReturn(make(chan amqp.Return, maxWindow)), closed: sink.NotifyClose(make(chan *amqp.Error, 1)),
	}
}

func (r *relay) forward(tag uint64, key string, message amqp.Publishing) error {
	if r.trusted[message.UserId] {
		return r.publish(tag, key, message)
	}
	// The broker closes the channel over a user_id that it refuses, so no other confirm may be outstanding.
	if err := r.flush(); err != nil {
		return err
	}
	err := cmp.Or(r.publish(tag, key, message), r.flush())
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && strings.Contains(refusal.Reason, "user_id") {
		return foreignUser(message.UserId)
	}
	r.trusted[message.UserId] = true
	return err
}

func (r *relay) publish(tag uint64, key string, message amqp.Publishing) error {
	confirm, err := r.sink.PublishWithDeferredConfirm(r.exchange, key, true, false, message)
	if err != nil {
		return broker.WhyClosed(r.sink, r.closed, err)
	}
	r.flight = append(r.flight, transfer{tag, confirm})
	r.sent++
	return nil
}

// oldestConfirmed is ready when there is something to collect.
func (r *relay) oldestConfirmed() <-chan struct{} {
	if len(r.flight) == 0 {
		return nil
	}
	return r.flight[0].confirm.Done()
}

// collect takes the confirms that have come, and acknowledges in batches.
func (r *relay) collect() error {
	for {
		select {
		case <-r.oldestConfirmed():
			r.settle(r.flight[0])
			r.flight = r.flight[1:]
		default:
			if r.owed > 0 && (r.owed >= r.window/4 || len(r.flight) == 0) {
				r.owed = 0
				r.fail(r.acknowledger.Ack(r.owedUpTo, true))
			}
			return r.failure
		}
	}
}

func (r *relay) settle(t transfer) {
	switch {
	case len(r.returns) > 0: // it comes before the confirm, and does not say whose it is, so none counts from here on
		r.fail(errReturned)
	case !t.confirm.Acked():
		r.fail(broker.WhyClosed(r.sink, r.closed, errRejected))
	case r.failure != nil: // a batch would take the failed one along
		r.fail(r.acknowledger.Ack(t.tag, false))
	default:
		r.owed, r.owedUpTo = r.owed+1, t.tag
	}
}

func (r *relay) fail(err error) { r.failure = cmp.Or(r.failure, err) }

// flush waits for every confirm.
func (r *relay) flush() error {
	for len(r.flight) > 0 {
		select {
		case <-r.oldestConfirmed():
		case <-time.After(patience):
			r.flight = nil
			r.fail(errStalled)
		}
		_ = r.collect() // the failure is kept
	}
	return r.failure
}
