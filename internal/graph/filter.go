package graph

import (
	"fmt"
	"slices"

	"github.com/warren/warren/topology"
)

func (g *graph) keep(nodes map[*node]bool, edges func(*edge) bool) {
	g.nodes = slices.DeleteFunc(g.nodes, func(n *node) bool { return !nodes[n] })
	g.edges = slices.DeleteFunc(g.edges, func(e *edge) bool { return !edges(e) })
}

func (g *graph) onlyMarked() {
	kept := map[*node]bool{}
	for _, n := range g.nodes {
		kept[n] = n.mark != 0
	}
	for _, e := range g.edges {
		// Where a marked object sends its dead letters is one of its settings.
		if e.mark != 0 || e.from.mark != 0 && e.kind != bindingEdge {
			kept[e.from], kept[e.to] = true, true
		}
	}
	g.keep(kept, func(e *edge) bool { return kept[e.from] && kept[e.to] })
}

// focus keeps the edges that a message can take on its way into or out of the named objects.
func (g *graph) focus(name string, depth int) error {
	nodes, edges := map[*node]bool{}, map[*edge]bool{}
	for id := range g.spec.Declarations {
		if id.Name == name && g.inDelay(id) {
			nodes[g.node(id)] = true
		}
	}
	into, from := map[*node][]*edge{}, map[*node][]*edge{}
	for _, e := range g.edges {
		into[e.to], from[e.from] = append(into[e.to], e), append(from[e.from], e)
	}
	var upstream, downstream []*edge
	found := false
	for _, n := range g.nodes {
		if nodes[n] = nodes[n] || n.id.Name == name; nodes[n] {
			upstream, downstream, found = append(upstream, into[n]...), append(downstream, from[n]...), true
		}
	}
	if !found {
		return fmt.Errorf("the spec has no queue, exchange or delay named %s", topology.Quote(name))
	}
	leads := g.leads()
	downstream = spread(downstream, depth, func(e *edge) []*edge {
		return take(from, e.to, func(next *edge) bool { return leads(e, next) })
	})
	upstream = spread(upstream, depth, func(e *edge) []*edge {
		return take(into, e.from, func(previous *edge) bool { return leads(previous, e) })
	})
	for _, e := range slices.Concat(upstream, downstream) {
		edges[e], nodes[e.from], nodes[e.to] = true, true, true
	}
	g.keep(nodes, func(e *edge) bool { return edges[e] })
	return nil
}

// spread returns the edges within depth steps of the first ones.
func spread(first []*edge, depth int, next func(*edge) []*edge) []*edge {
	all := first
	for level, done := 1, 0; done < len(all) && level != depth; level++ {
		for end := len(all); done < end; done++ {
			all = append(all, next(all[done])...)
		}
	}
	return all
}

// take removes the wanted edges of a node from the index and returns them, so that each is followed once.
func take(index map[*node][]*edge, n *node, wanted func(*edge) bool) (taken []*edge) {
	index[n] = slices.DeleteFunc(index[n], func(e *edge) bool {
		want := wanted(e)
		if want {
			taken = append(taken, e)
		}
		return want
	})
	return taken
}

// leads returns a function that reports whether a message that came by one edge can go on by the next.
func (g *graph) leads() func(in, out *edge) bool {
	matches := map[*edge]map[*node]bool{}
	return func(in, out *edge) bool {
		if in.key == nil || out.kind != bindingEdge || in.to.shape != exchangeShape {
			return true
		}
		if matches[in] == nil {
			matches[in] = map[*node]bool{}
			for _, b := range g.model.MayMatch(in.to.id, in.key) {
				matches[in][g.node(b.To())] = true
			}
		}
		return matches[in][out.to]
	}
}
