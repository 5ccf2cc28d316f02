package replace

import (
	"context"
	"slices"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// gate moves any number of routes with one bind or unbind. It is a fanout that the routes pass through. While it is
// open it leads to the object behind it; closed, it has no binding, so messages spill to its alternate exchange.
//
// The broker delivers once when several paths reach the same queue, so an open gate comes and goes without a trace.
type gate struct {
	worker
	behind topology.ID
	isOpen bool
	// routes are the bindings into the gate.
	routes []topology.Binding
}

func newGate(w worker, live *route.Model) gate {
	g := gate{worker: w, behind: w.job.Old.ID(), routes: live.Into(w.parts.exchange(roleGate))}
	g.isOpen = live.State().Has(g.bolt().ID())
	return g
}

func (g *gate) id() topology.ID { return g.parts.exchange(roleGate) }

// bolt is the one binding that decides where all the routes lead.
func (g *gate) bolt() topology.Binding { return g.parts.link(roleGate, g.behind) }

// declare writes the journal. From here on, the job is under way.
func (g *gate) declare(ctx context.Context) error {
	if g.underway {
		return nil
	}
	arguments := g.journal.arguments()
	arguments[topology.ArgAlternateExchange] = topology.String(g.parts.name(roleSpill))
	return g.put(ctx, g.parts.fanout(roleGate, arguments))
}

// spillInto says where messages go while the gate is closed.
func (g *gate) spillInto(ctx context.Context, destination topology.ID) error {
	return g.put(ctx, g.parts.fanout(roleSpill, nil), g.parts.link(roleSpill, destination))
}

func (g *gate) open(ctx context.Context) error {
	if g.isOpen {
		return nil
	}
	err := g.put(ctx, g.bolt())
	g.isOpen = err == nil
	return err
}

func (g *gate) shut(ctx context.Context) error {
	g.isOpen = false // even if the reply is lost
	return g.remove(ctx, g.bolt())
}

// capture leads the wanted routes through the gate, and then removes the bindings that go round it. A route always
// exists on one of the two, so none needs recording.
func (g *gate) capture(ctx context.Context, wanted, bypasses []topology.Binding) error {
	if len(g.routes) == 0 && len(bypasses) > 0 {
		if err := g.open(ctx); err != nil {
			return err
		}
	}
	missing := without(redirect(wanted, g.id()), g.routes)
	if err := g.bind(ctx, missing); err != nil {
		return err
	}
	if g.routes = slices.Concat(g.routes, missing); len(bypasses) == 0 {
		return nil
	}
	// A message that is being routed may have seen only some of the bindings.
	return steps(ctx, g.settle, func(ctx context.Context) error { return g.unbind(ctx, bypasses) }, g.settle)
}

// release gives the routes bindings of their own again, after which the gate can go.
func (g *gate) release(ctx context.Context, bindings []topology.Binding) error {
	if err := g.bind(ctx, bindings); err != nil || len(g.routes) == 0 {
		return err
	}
	return g.settle(ctx)
}

// dismantle deletes the gate, with its routes and the journal.
func (g *gate) dismantle(ctx context.Context) error {
	return g.remove(ctx, g.parts.fanout(roleSpill, nil), g.parts.fanout(roleGate, nil))
}

// entrance is where a route to an object must lead: to its gate, while it is a queue whose replacement holds its routes.
func entrance(id topology.ID, live *route.Model) topology.ID {
	queue := topology.Queue{VHost: id.VHost, Name: id.Name}
	if gate := partsOf(Job{Old: queue, New: queue}).exchange(roleGate); id.Kind == topology.KindQueue && len(live.Into(gate)) > 0 {
		return gate
	}
	return id
}

// atEntrances returns the bindings as they must be made on the broker.
func atEntrances(bindings []topology.Binding, live *route.Model) (actual []topology.Binding) {
	for _, b := range bindings {
		actual = append(actual, b.Into(entrance(b.To(), live)))
	}
	return actual
}

// inEveryForm returns the bindings as they may exist on the broker.
func inEveryForm(bindings []topology.Binding, live *route.Model) []topology.Binding {
	return without(slices.Concat(bindings, atEntrances(bindings, live)), nil)
}

func existing(bindings []topology.Binding, live *route.Model) []topology.Binding {
	return slices.DeleteFunc(slices.Clone(bindings), func(b topology.Binding) bool { return !live.State().Has(b.ID()) })
}
