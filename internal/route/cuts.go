package route

import (
	"cmp"
	"fmt"

	"github.com/warren/warren/topology"
)

// Cut is a queue whose waiting messages would have nowhere to go when they expire.
type Cut struct {
	Queue topology.ID
	// Reason completes a sentence about those messages, such as "exchange orders would no longer exist".
	Reason string
}

// Cuts returns the queues with a TTL whose waiting messages have a route in before and lose it in after, at once or
// further down a chain of delays. A queue is judged by the arguments that it has in before, also where after replaces
// or lacks it, since those are what its messages wait under. The result is ordered by ID.
func Cuts(before, after *Model) []Cut {
	c := cutSearch{before: before, after: after, verdicts: map[visit]string{}}
	var cuts []Cut
	for _, q := range topology.All[topology.Queue](before.state) {
		if was := before.effective(q.ID()); was.TTL.Possible() && was.DeadLetterExchange.Set {
			if reason := c.reason(q, was, after.queueSettings(q)); reason != "" {
				cuts = append(cuts, Cut{Queue: q.ID(), Reason: reason})
			}
		}
	}
	return cuts
}

type cutSearch struct {
	before, after *Model
	lost          map[string]*lostRoutes // by vhost
	verdicts      map[visit]string
}

// lostRoutes describes the messages that took the routes which go, and so the ones worth asking about.
type lostRoutes struct {
	keys    trie
	headers []topology.Table
}

func (c *cutSearch) reason(q topology.Queue, was, will *Settings) string {
	if will.uncertainRoute() {
		return ""
	}
	// Queues that keep their settings can share an answer.
	kept := was.DeadLetterExchange.Value == will.DeadLetterExchange.Value && will.DeadLetterExchange.Set &&
		was.DeadLetterKey.Value == will.DeadLetterKey.Value && was.DeadLetterKey.Set == will.DeadLetterKey.Set
	for _, inlet := range c.before.Inlets(q.ID()) {
		if kept {
			inlet = was.DeadLetter(inlet)
		}
		v := inlet.visit(topology.ExchangeID(q.VHost, was.DeadLetterExchange.Value), true)
		reason, known := c.verdicts[v]
		if !known || !kept {
			reason = c.tryVariants(q.VHost, inlet, was, will)
		}
		if kept {
			c.verdicts[v] = reason
		}
		if reason != "" {
			return reason
		}
	}
	return ""
}

// tryVariants narrows an inlet to the keys and headers of the routes that go, since other messages may keep theirs.
func (c *cutSearch) tryVariants(vhost string, inlet Probe, was, will *Settings) string {
	lost := c.lostIn(vhost)
	reason := c.try(vhost, inlet, was, will)
	if reason == "" && inlet.Pattern {
		reason = c.try(vhost, inlet.withKey(inlet.Example().Key), was, will)
	}
	if reason == "" && inlet.Pattern {
		var own trie
		own.add(edge{key: inlet.Key}, true)
		lost.keys.search(inlet, -1, func(e edge) bool {
			narrow := Probe{Key: e.key, Pattern: HasWildcard(e.key), AnyHeaders: true}
			reason = c.try(vhost, narrow, was, will)
			example := narrow.withKey(narrow.Example().Key)
			own.match(example, func(edge) bool {
				reason = cmp.Or(reason, c.try(vhost, example, was, will))
				return false
			})
			return reason == ""
		})
	}
	for i := 0; reason == "" && i < len(lost.headers); i++ {
		reason = c.try(vhost, Probe{Key: inlet.Key, Pattern: inlet.Pattern, Headers: lost.headers[i]}, was, will)
	}
	return reason
}

func (c *cutSearch) try(vhost string, p Probe, was, will *Settings) string {
	from, to := topology.ExchangeID(vhost, was.DeadLetterExchange.Value), topology.ExchangeID(vhost, will.DeadLetterExchange.Value)
	old, next := was.DeadLetter(p), will.DeadLetter(p)
	switch {
	case !c.before.Reaches(from, old):
		return ""
	case !will.DeadLetterExchange.Set:
		return "the queue would no longer have a dead-letter exchange"
	case !c.after.Exists(to):
		return to.String() + " would not exist"
	case !c.after.Reaches(to, next):
		return fmt.Sprintf("%s would route %s to no queue", Name(to), next)
	case !c.after.Rests(to, next) && c.before.Rests(from, old):
		return fmt.Sprintf("%s would route %s only to queues whose own dead letters go nowhere", Name(to), next)
	default:
		return ""
	}
}

func (c *cutSearch) lostIn(vhost string) *lostRoutes {
	if c.lost == nil {
		c.findLost()
	}
	if lost := c.lost[vhost]; lost != nil {
		return lost
	}
	return &lostRoutes{}
}

func (c *cutSearch) findLost() {
	gone := topology.State{}
	for id, r := range c.before.state {
		if b, ok := r.(topology.Binding); ok && c.retyped(b.From()) || !c.after.state.Has(id) {
			gone[id] = r
		}
	}
	c.lost = map[string]*lostRoutes{}
	seen := map[visit]bool{}
	for _, r := range topology.All[topology.Resource](gone) {
		var p Probe
		switch r := r.(type) {
		case topology.Binding:
			p = c.before.fitting(r)
		case topology.Queue: // the default exchange's route to it
			p.Key = r.Name
		default:
			continue
		}
		vhost := r.ID().VHost
		if c.lost[vhost] == nil {
			c.lost[vhost] = &lostRoutes{}
		}
		lost, v := c.lost[vhost], Probe{Key: p.Key, Headers: p.Headers}.visit(topology.VHostID(vhost), false)
		switch {
		case seen[v]:
		case p.Headers != nil:
			lost.headers = append(lost.headers, p.Headers)
		default:
			lost.keys.add(edge{key: p.Key}, p.Pattern)
		}
		seen[v] = true
	}
}

func (c *cutSearch) retyped(exchange topology.ID) bool {
	was, _ := c.before.Exchange(exchange)
	will, _ := c.after.Exchange(exchange)
	return RoutesAs(was) != RoutesAs(will)
}
