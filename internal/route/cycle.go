package route

import (
	"slices"

	"github.com/warren/warren/topology"
)

// Cycles returns rings of queues through which some message can expire until the broker drops it. Each lists its queues
// in the order of travel. Rings that share queues with one already found are mostly left out.
func (m *Model) Cycles() [][]topology.ID {
	c := m.newCycleSearch(m.budget())
	for _, q := range topology.All[topology.Queue](m.state) {
		if m.effective(q.ID()).forwards() {
			for _, p := range m.Inlets(q.ID()) {
				c.steps = max(c.steps, patternSteps/10)
				c.expire(q.ID(), p.Example())
			}
		}
	}
	return c.rings
}

type cycleSearch struct {
	model  *Model
	done   map[visit]bool
	path   []topology.ID
	depth  map[topology.ID]int // one more than the place in path
	inRing map[topology.ID]bool
	rings  [][]topology.ID
	steps  int // left
}

func (m *Model) newCycleSearch(steps int) *cycleSearch {
	return &cycleSearch{model: m, steps: steps, done: map[visit]bool{}, depth: map[topology.ID]int{}, inRing: map[topology.ID]bool{}}
}

func (c *cycleSearch) expire(queue topology.ID, p Probe) {
	if depth := c.depth[queue]; depth > 0 {
		c.record(c.path[depth-1:])
		return
	}
	s := c.model.effective(queue)
	if !s.forwards() {
		return
	}
	p = s.DeadLetter(p)
	if v := p.visit(queue, true); !c.done[v] {
		c.done[v] = true
		c.path = append(c.path, queue)
		c.depth[queue] = len(c.path)
		c.route(topology.ExchangeID(queue.VHost, s.DeadLetterExchange.Value), p, map[topology.ID]bool{})
		c.path = c.path[:len(c.path)-1]
		delete(c.depth, queue)
	}
}

func (c *cycleSearch) route(exchange topology.ID, p Probe, seen map[topology.ID]bool) {
	seen[exchange] = true
	c.model.onward(exchange, p, func(next topology.ID) bool {
		if next.Kind == topology.KindQueue {
			c.expire(next, p)
		} else if next.Kind == topology.KindExchange && !seen[next] {
			c.route(next, p, seen)
		}
		c.steps--
		return c.steps > 0
	})
}

func (c *cycleSearch) record(ring []topology.ID) {
	if c.inRing[ring[0]] || c.inRing[ring[len(ring)-1]] {
		return
	}
	for _, queue := range ring {
		c.inRing[queue] = true
	}
	c.rings, c.steps = append(c.rings, slices.Clone(ring)), c.steps-len(ring)
}

// Returns reports whether some dead letter of a queue comes back to it by expiry alone, as in a retry loop. It looks
// only at the first few hundred steps.
func (m *Model) Returns(queue topology.ID) bool {
	s := m.effective(queue)
	if !s.DeadLetterExchange.Set || s.uncertainRoute() {
		return false
	}
	c := m.newCycleSearch(patternSteps)
	c.path, c.depth[queue] = []topology.ID{queue}, 1
	for _, p := range m.Inlets(queue) {
		c.route(topology.ExchangeID(queue.VHost, s.DeadLetterExchange.Value), s.DeadLetter(p.Example()), map[topology.ID]bool{})
	}
	return c.inRing[queue]
}
