package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

func expiryCycle(l *linter) {
	for _, ring := range l.model.Cycles() {
		first := slices.IndexFunc(ring, func(id topology.ID) bool { return l.owns(id) && l.delayOf(id) == "" })
		if first < 0 {
			first = slices.IndexFunc(ring, l.owns)
		}
		if first < 0 {
			continue
		}
		ring = slices.Concat(ring[first:], ring[:first])
		id, settings := ring[0], l.model.Effective(ring[0])
		// With a way out for some message, or for a copy, it is not certain that anything is lost.
		certain := !slices.ContainsFunc(l.model.Inlets(id), func(p route.Probe) bool {
			return l.model.Rests(topology.ExchangeID(id.VHost, settings.DeadLetterExchange.Value), settings.DeadLetter(p))
		})
		l.report(errorIf(certain), l.origin(id, topology.ArgDeadLetterExchange, settings.DeadLetterExchange.Policy),
			fmt.Sprintf("messages that expire from %s come back to it by expiry alone (%s), and RabbitMQ drops such a message",
				l.name(id), ringText(ring)),
			"give the dead letters a key that leads elsewhere; in a retry loop, let the consumer reject and take the TTL off its queue")
	}
}

func ringText(ring []topology.ID) string {
	const most = 6
	var names []string
	for _, id := range ring[:min(len(ring), most)] {
		names = append(names, id.Label())
	}
	if len(ring) > most {
		names = append(names, fmt.Sprintf("%d more", len(ring)-most))
	}
	return strings.Join(append(names, ring[0].Label()), " -> ")
}

// retryCycle finds the retry loops that RabbitMQ takes for cycles, although a consumer is part of them.
func retryCycle(l *linter) {
	ladders := map[topology.ID]bool{}
	for _, d := range l.spec.Delays {
		ladders[topology.ExchangeID(d.VHost, d.Name)] = d.Levels() > 1
	}
	for _, q := range l.queues {
		limited := q.DeliveryLimit.Known() && q.DeliveryLimit.Value >= 0
		throughLadder := l.version.Before(3, 13) && ladders[q.deadLetterExchange()]
		switch {
		case !limited && !throughLadder || q.TTL.Set || !l.model.Returns(q.id()):
		case limited:
			l.warn(l.origin(q.id(), topology.ArgDeliveryLimit, q.DeliveryLimit.Policy),
				fmt.Sprintf("dead letters of %s come back to it, but not those that pass its delivery limit%s: RabbitMQ takes that for a cycle, and they are lost",
					q.id(), by(q.DeliveryLimit.Policy)),
				"have the consumer reject without requeueing, and remove the limit")
		default:
			l.warn(l.origin(q.id(), topology.ArgDeadLetterExchange, q.DeadLetterExchange.Policy),
				fmt.Sprintf("%s retries through a ladder, and before 3.13 RabbitMQ can take the second trip through it for a cycle, and lose the message", q.id()),
				"retry through a delay with after")
		}
	}
}
