package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

func (q *queue) deadLetterExchange() topology.ID {
	return topology.ExchangeID(q.Queue.VHost, q.DeadLetterExchange.Value)
}

// fate says what becomes of a dead letter that has no route.
func (q *queue) fate() string {
	if q.AtLeastOnce.Value {
		return "never leave the queue"
	}
	return "are dropped"
}

func deadLetterMissing(l *linter) {
	for _, q := range l.queues {
		if target := q.deadLetterExchange(); q.DeadLetterExchange.Known() && !l.model.Exists(target) {
			l.fail(l.origin(q.id(), topology.ArgDeadLetterExchange, q.DeadLetterExchange.Policy),
				fmt.Sprintf("%s dead-letters to %s%s, which does not exist, so its dead letters %s",
					l.name(q.id()), target, by(q.DeadLetterExchange.Policy), q.fate()),
				l.declareIt())
		}
	}
	l.missingInPolicies(topology.ArgDeadLetterExchange, "dead letters")
}

// missingInPolicies covers the policies that apply to nothing in the spec.
func (l *linter) missingInPolicies(argument, what string) {
	for _, p := range l.policies {
		name, ok := p.Definition.Text(policyKey(argument))
		if target := topology.ExchangeID(p.VHost, name); ok && !l.model.Exists(target) {
			l.fail(place{p.ID(), "definition." + policyKey(argument)},
				fmt.Sprintf("%s sends %s to %s, which does not exist, so they are dropped", p.ID(), what, target), l.declareIt())
		}
	}
}

func deadLetterUnbound(l *linter) {
	for _, q := range l.queues {
		target := q.deadLetterExchange()
		if q.DeadLetterExchange.Known() && l.model.Exists(target) && !l.model.Reaches(target, route.AnyMessage()) {
			target = l.beyondDelay(q, target)
			l.fail(l.origin(q.id(), topology.ArgDeadLetterExchange, q.DeadLetterExchange.Policy),
				fmt.Sprintf("%s dead-letters to %s%s, which leads to no queue, so its dead letters %s",
					l.name(q.id()), target, by(q.DeadLetterExchange.Policy), q.fate()),
				l.bindIt("bind a queue to "+target.String()))
		}
	}
}

// beyondDelay returns the exchange that the user named, where a delay has put one of its own in front.
func (l *linter) beyondDelay(q *queue, target topology.ID) topology.ID {
	if delay, out := l.delayOf(q.id()), l.model.From(target); delay != "" && delay == l.delayOf(target) && len(out) == 1 {
		return out[0].To()
	}
	return target
}

func deadLetterKey(l *linter) {
	for _, q := range l.queues {
		target := q.deadLetterExchange()
		switch {
		case !q.DeadLetterExchange.Known() || q.DeadLetterKey.Uncertain || !l.model.Reaches(target, route.AnyMessage()):
		case q.DeadLetterKey.Set:
			l.givenKey(q, target)
		case l.delayOf(q.id()) == "": // a delay is meant to pass on whatever key it is given
			l.inheritedKeys(q, target)
		}
	}
}

func (l *linter) givenKey(q *queue, target topology.ID) {
	key := route.Probe{Key: q.DeadLetterKey.Value, AnyHeaders: true}
	if l.model.Reaches(target, key) {
		return
	}
	at, source := l.origin(q.id(), topology.ArgDeadLetterRoutingKey, q.DeadLetterKey.Policy), by(q.DeadLetterKey.Policy)
	if target.Name == "" {
		l.fail(at, fmt.Sprintf("%s dead-letters to queue %s%s, which does not exist, so its dead letters %s",
			l.name(q.id()), words.Quote(key.Key), source, q.fate()), l.declareIt())
		return
	}
	l.fail(at, fmt.Sprintf("%s dead-letters with %s%s, which %s routes to no queue, so its dead letters %s",
		l.name(q.id()), key, source, target, q.fate()),
		l.bindIt(fmt.Sprintf("bind a queue to %s with that key, or change the key%s", target, l.boundKeys(target))))
}

// boundKeys shows what an exchange does route, since the cause is often a typing mistake.
func (l *linter) boundKeys(exchange topology.ID) string {
	const most = 4
	bindings := l.model.From(exchange)
	if len(bindings) == 0 || len(bindings) > most {
		return ""
	}
	keys := make([]string, len(bindings))
	for i, b := range bindings {
		keys[i] = words.Quote(b.RoutingKey)
	}
	slices.Sort(keys)
	return " (bound: " + strings.Join(slices.Compact(keys), ", ") + ")"
}

func (l *linter) inheritedKeys(q *queue, target topology.ID) {
	at := l.origin(q.id(), topology.ArgDeadLetterExchange, q.DeadLetterExchange.Policy)
	reaches := func(p route.Probe) bool { return l.model.Reaches(target, p) }
	inlets := l.model.Inlets(q.id())
	certain := !slices.ContainsFunc(inlets, reaches)
	if len(inlets) > 1 { // with bindings, publishers are not expected to name the queue
		inlets = inlets[:len(inlets)-1]
	}
	for _, inlet := range inlets {
		what := inlet.String()
		if reaches(inlet) {
			if !inlet.Pattern || reaches(route.Probe{Key: inlet.Example().Key, AnyHeaders: true}) {
				continue
			}
			what = "some of the keys that can reach it"
		} else if inlet.Pattern && inlet.Key == "#" {
			what = "any key"
		}
		l.report(errorIf(certain), at,
			fmt.Sprintf("dead letters of %s keep their routing key, and %s has no route for %s, so those %s",
				l.name(q.id()), route.Name(target), what, q.fate()),
			l.bindIt("set a dead-letter routing key, or bind the keys that it gets"+l.boundKeys(target)))
		return
	}
}

func alternateMissing(l *linter) {
	for _, e := range l.exchanges {
		alternate := l.model.Effective(e.ID()).AlternateExchange
		if target := topology.ExchangeID(e.VHost, alternate.Value); alternate.Known() && !l.model.Exists(target) {
			l.fail(l.origin(e.ID(), topology.ArgAlternateExchange, alternate.Policy),
				fmt.Sprintf("%s sends unroutable messages to %s%s, which does not exist, so they are dropped",
					l.name(e.ID()), target, by(alternate.Policy)),
				l.declareIt())
		}
	}
	l.missingInPolicies(topology.ArgAlternateExchange, "unroutable messages")
}

func alternateUnbound(l *linter) {
	for _, e := range l.exchanges {
		alternate := l.model.Effective(e.ID()).AlternateExchange
		target := topology.ExchangeID(e.VHost, alternate.Value)
		if !alternate.Known() || l.delayOf(e.ID()) != "" || !l.model.Exists(target) {
			continue
		}
		at := l.origin(e.ID(), topology.ArgAlternateExchange, alternate.Policy)
		if target.Name == "" {
			l.warn(at, fmt.Sprintf("%s sends unroutable messages to the default exchange%s, which as an alternate routes nothing",
				e.ID(), by(alternate.Policy)), "name a fanout exchange that has a queue bound to it")
		} else if !l.model.Reaches(target, route.AnyMessage()) {
			l.warn(at, fmt.Sprintf("%s sends unroutable messages to %s%s, which leads to no queue, so they are dropped",
				e.ID(), target, by(alternate.Policy)), l.bindIt("bind a queue to "+target.String()))
		}
	}
}
