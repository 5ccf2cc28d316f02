package lint

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/units"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

func (l *linter) keepThem() string {
	return fmt.Sprintf("add a dead-letter exchange; if they are meant to go, add allow: [%s]", l.code)
}

func ttlDiscards(l *linter) {
	for _, q := range l.queues {
		if q.TTL.Known() && !q.DeadLetterExchange.Possible() {
			l.warn(l.origin(q.id(), topology.ArgMessageTTL, q.TTL.Policy),
				fmt.Sprintf("%s has a TTL of %s%s and no dead-letter exchange, so expired messages are dropped",
					q.id(), units.FormatDuration(q.TTL.Value), by(q.TTL.Policy)),
				l.keepThem())
		}
	}
}

func limitDiscards(l *linter) {
	for _, q := range l.queues {
		if q.DeadLetterExchange.Possible() || q.Type == topology.Stream {
			continue
		}
		argument, limit := topology.ArgMaxLength, q.MaxLength
		if !limit.Known() {
			argument, limit = topology.ArgMaxLengthBytes, q.MaxLengthBytes
		}
		refuses := q.Overflow.Uncertain || q.Overflow.Value == topology.OverflowRejectPublish ||
			q.Overflow.Value == topology.OverflowRejectPublishDLX && q.Type != topology.Quorum
		if limit.Known() && !refuses {
			l.warn(l.origin(q.id(), argument, limit.Policy),
				fmt.Sprintf("%s has a length limit%s and no dead-letter exchange, so when it is full its oldest messages are dropped",
					q.id(), by(limit.Policy)),
				"set overflow to reject-publish, or "+l.keepThem())
		} else if q.DeliveryLimit.Known() && q.DeliveryLimit.Value >= 0 {
			l.warn(l.origin(q.id(), topology.ArgDeliveryLimit, q.DeliveryLimit.Policy),
				fmt.Sprintf("%s has a delivery limit%s and no dead-letter exchange, so messages that pass it are dropped",
					q.id(), by(q.DeliveryLimit.Policy)),
				l.keepThem())
		}
	}
}

func expiresEarly(l *linter) {
	for _, q := range l.queues {
		if q.Expires.Known() && q.TTL.Known() && q.DeadLetterExchange.Known() {
			// Nothing consumes from a delay, so nothing keeps its queues alive.
			l.report(errorIf(l.delayOf(q.id()) != ""), l.origin(q.id(), topology.ArgExpires, q.Expires.Policy),
				fmt.Sprintf("%s is deleted after %s without a consumer%s, with the messages that are waiting out its TTL of %s; "+
					"publishing does not keep it alive",
					l.name(q.id()), units.FormatDuration(q.Expires.Value), by(q.Expires.Policy), units.FormatDuration(q.TTL.Value)),
				"take expires off the queue")
		}
	}
}

func atLeastOnce(l *linter) {
	for _, q := range l.queues {
		if q.Strategy.Value != topology.AtLeastOnce || q.AtLeastOnce.Uncertain || q.AtLeastOnce.Value {
			continue
		}
		at := l.origin(q.id(), topology.ArgDeadLetterStrategy, q.Strategy.Policy)
		asks := fmt.Sprintf("%s asks for at-least-once dead-lettering%s", l.name(q.id()), by(q.Strategy.Policy))
		switch {
		case !q.DeadLetterExchange.Set && q.Strategy.Policy != nil: // a policy may cover queues that have no dead letters
		case !q.DeadLetterExchange.Set:
			l.fail(at, asks+" but has no dead-letter exchange", "add one, or remove the strategy")
		case q.Overflow.Policy != nil:
			l.fail(l.origin(q.id(), topology.ArgOverflow, q.Overflow.Policy),
				fmt.Sprintf("%s, but %s sets overflow to %s, so RabbitMQ falls back to at-most-once",
					asks, q.Overflow.Policy.ID(), words.Quote(q.Overflow.Value)),
				"set the policy's overflow to reject-publish, or narrow its pattern")
		case q.Overflow.Value != topology.OverflowRejectPublish:
			l.fail(at, asks+" without overflow: reject-publish, so RabbitMQ falls back to at-most-once", "set overflow to reject-publish")
		}
	}
}

func longDelay(l *linter) {
	for _, q := range slices.Backward(l.queues) {
		if q.TTL.Known() && q.TTL.Value >= 24*time.Hour && q.DeadLetterExchange.Known() && !q.Limited() {
			l.warn(l.origin(q.id(), topology.ArgMessageTTL, q.TTL.Policy),
				fmt.Sprintf("%s holds messages for %s%s with no length limit; at 10 a second that is %d messages",
					l.name(q.id()), units.FormatDuration(q.TTL.Value), by(q.TTL.Policy), int64(q.TTL.Value.Seconds())*10),
				"set max_length or max_length_bytes, with overflow reject-publish so that none is released early")
		}
	}
}

func transient(r topology.Resource) bool {
	switch r := r.(type) {
	case topology.Queue:
		return !r.Durable || r.AutoDelete
	case topology.Exchange:
		return !r.Durable
	default:
		return false
	}
}

// transientPath compares each route with what a restart would leave of it.
func transientPath(l *linter) {
	restarted := l.afterRestart()
	if restarted == nil {
		return
	}
	const fix = "make the exchanges and queues on that route durable, and not auto-delete"
	breaks := func(target topology.ID, p route.Probe) bool {
		return l.model.Reaches(target, p) && !restarted.Reaches(target, p)
	}
	for _, q := range l.queues {
		if target := q.deadLetterExchange(); !transient(q.Queue) && q.DeadLetterExchange.Known() && !q.DeadLetterKey.Uncertain &&
			slices.ContainsFunc(l.model.Inlets(q.id()), func(p route.Probe) bool { return breaks(target, q.DeadLetter(p)) }) {
			l.warn(l.origin(q.id(), topology.ArgDeadLetterExchange, q.DeadLetterExchange.Policy),
				fmt.Sprintf("%s survives a restart, but the route of its dead letters through %s does not", l.name(q.id()), route.Name(target)), fix)
		}
	}
	for _, e := range l.exchanges {
		alternate := l.model.Effective(e.ID()).AlternateExchange
		if target := topology.ExchangeID(e.VHost, alternate.Value); e.Durable && alternate.Known() && breaks(target, route.AnyMessage()) {
			l.warn(l.origin(e.ID(), topology.ArgAlternateExchange, alternate.Policy),
				fmt.Sprintf("%s survives a restart, but the route of its unroutable messages through %s does not", l.name(e.ID()), target), fix)
		}
	}
	for _, b := range l.bindings() {
		if state := l.model.State(); transient(state[b.From()]) && state.Has(b.To()) && !transient(state[b.To()]) {
			l.warn(place{object: b.ID()},
				fmt.Sprintf("%s survives a restart, but its binding from the non-durable %s may not", l.name(b.To()), b.From()),
				"make "+b.From().String()+" durable")
		}
	}
}

// afterRestart returns the model without what is transient, or nil if nothing is.
func (l *linter) afterRestart() *route.Model {
	state := l.model.State()
	if !slices.ContainsFunc(slices.Collect(maps.Values(state)), transient) {
		return nil
	}
	left := maps.Clone(state)
	maps.DeleteFunc(left, func(_ topology.ID, r topology.Resource) bool {
		b, isBinding := r.(topology.Binding)
		return transient(r) || isBinding && (transient(state[b.From()]) || transient(state[b.To()]))
	})
	return route.New(left, route.Options{Version: l.version, External: func(id topology.ID) bool {
		return !state.Has(id) && l.model.Exists(id)
	}})
}
