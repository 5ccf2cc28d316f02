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
	c := cutSearch{before: before, after: after, verdicts: map[visit]string{}, steps: before.budget()}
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
	steps         int // left
}

// lostRoutes describes the messages that took the routes which go, and so the ones worth asking about.
type lostRoutes struct {
	keys    keyIndex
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
func (c *cutSearch) tryVariants(vhost string, inlet Probe, was, will *Settings) (reason string) {
	lost := c.lostIn(vhost)
	safe := func(p Probe) bool {
		reason = cmp.Or(reason, c.try(vhost, p, was, will))
		return reason == ""
	}
	c.steps = max(c.steps, patternSteps/10)
	complete := true
	if safe(inlet) && inlet.Pattern && safe(inlet.withKey(inlet.Example().Key)) {
		own := keyIndex{edges: []edge{{key: inlet.Key}}, wildcards: true}
		complete = lost.keys.search(inlet, &c.steps, func(e edge) bool {
			narrow := Probe{Key: e.key, Pattern: HasWildcard(e.key), AnyHeaders: true}
			own.match(narrow.withKey(narrow.Example().Key), func(edge) bool { return safe(narrow.withKey(narrow.Example().Key)) })
			return safe(narrow)
		})
	}
	for i := 0; reason == "" && complete && i < len(lost.headers); i++ {
		c.steps--
		complete = safe(Probe{Key: inlet.Key, Pattern: inlet.Pattern, Headers: lost.headers[i]}) && c.steps > 0
	}
	if reason == "" && !complete {
		return "too many dead-letter routes change at once to be sure that theirs stays"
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
	gone, used := topology.State{}, c.before.usedByDeadLetters()
	for id, r := range c.before.state {
		b, isBinding := r.(topology.Binding)
		if isBinding && used[b.From()] && (!c.after.state.Has(id) || c.retyped(b.From())) ||
			id.Kind == topology.KindQueue && used[topology.ExchangeID(id.VHost, "")] && !c.after.state.Has(id) {
			gone[id] = r
		}
	}
	c.lost = map[string]*lostRoutes{}
	seen := map[visit]bool{}
	for _, r := range topology.All[topology.Resource](gone) {
		p := Probe{Key: r.ID().Name} // the default exchange's route to a queue
		if b, ok := r.(topology.Binding); ok {
			p = c.before.fitting(b)
		}
		vhost := r.ID().VHost
		if c.lost[vhost] == nil {
			c.lost[vhost] = &lostRoutes{keys: keyIndex{wildcards: true}}
		}
		lost, v := c.lost[vhost], Probe{Key: p.Key, Headers: p.Headers}.visit(topology.VHostID(vhost), false)
		switch {
		case seen[v]:
		case p.Headers != nil:
			lost.headers = append(lost.headers, p.Headers)
		default:
			lost.keys.edges = append(lost.keys.edges, edge{key: p.Key})
		}
		seen[v] = true
	}
}

// usedByDeadLetters returns the exchanges that any dead letter could pass.
func (m *Model) usedByDeadLetters() map[topology.ID]bool {
	used := map[topology.ID]bool{}
	var use func(topology.ID)
	use = func(id topology.ID) {
		if id.Kind == topology.KindExchange && !used[id] {
			used[id] = true
			for _, b := range m.From(id) {
				use(b.To())
			}
			if alternate := m.effective(id).AlternateExchange; alternate.Value != "" {
				use(topology.ExchangeID(id.VHost, alternate.Value))
			}
		}
	}
	for id := range m.state {
		if id.Kind == topology.KindQueue && m.effective(id).DeadLetterExchange.Set {
			use(topology.ExchangeID(id.VHost, m.effective(id).DeadLetterExchange.Value))
		}
	}
	return used
}

func (c *cutSearch) retyped(exchange topology.ID) bool {
	was, _ := c.before.Exchange(exchange)
	will, _ := c.after.Exchange(exchange)
	return RoutesAs(was) != RoutesAs(will)
}
