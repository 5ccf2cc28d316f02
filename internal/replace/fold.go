package replace

import (
	"slices"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// Fold returns the broker as if every job under way had reached its target, and those jobs. With none, the view is the
// live state itself.
func Fold(live topology.State) (view topology.State, underway []Underway) {
	// standsFor maps the name of a gate or a stand-in to the object whose bindings it holds.
	standsFor := map[topology.ID]topology.ID{}
	for _, id := range journalsIn(live) {
		j, _ := readJournal(live[id])
		job := j.job(id.VHost)
		u := Underway{Job: job, Stage: "routes are being switched"}
		if !job.isSwitch() {
			standsFor[id], u.Stage = job.New.ID(), "a stand-in routes for the exchange"
		}
		underway = append(underway, u)
	}
	if len(underway) == 0 {
		return live, nil
	}
	view = withoutParts(live, standsFor)
	model := route.New(live, route.Options{})
	for i, u := range underway {
		if !u.Job.isSwitch() {
			view.Add(u.Job.New)
		}
		if id := u.Job.New.ID(); id.Kind == topology.KindQueue && !u.Job.isSwitch() {
			at := survey(u.Job, live)
			underway[i].Stage, underway[i].Watch = at.describe(at.flipped(model.Into(id), live)), at.queues()
		}
		for _, b := range u.Job.Unbind {
			delete(view, b.ID())
		}
		for _, b := range u.Job.Bind {
			view.Add(b)
		}
	}
	return view, underway
}

func withoutParts(live topology.State, standsFor map[topology.ID]topology.ID) topology.State {
	view := make(topology.State, len(live))
	for id, r := range live {
		if b, isBinding := r.(topology.Binding); isBinding && (isOwn(b.Source) || isOwn(b.Destination)) {
			if b, ok := foldBinding(b, standsFor); ok {
				view.Add(b)
			}
		} else if !isPart(id) {
			view[id] = r
		}
	}
	return view
}

// journalsIn lists the exchanges that hold a journal, in order.
func journalsIn(live topology.State) (ids []topology.ID) {
	for id, r := range live {
		if id.Kind == topology.KindExchange && (hasRole(id.Name, roleGate) || hasRole(id.Name, roleStandIn)) {
			if _, ok := readJournal(r); ok {
				ids = append(ids, id)
			}
		}
	}
	slices.SortFunc(ids, topology.ID.Compare)
	return ids
}

func isPart(id topology.ID) bool {
	return isOwn(id.Name) && (id.Kind == topology.KindQueue || id.Kind == topology.KindExchange || id.Kind == topology.KindPolicy)
}

// foldBinding returns the binding that a copy on a gate or a stand-in stands for, and false for mere plumbing.
func foldBinding(b topology.Binding, standsFor map[topology.ID]topology.ID) (topology.Binding, bool) {
	if original, ok := standsFor[b.To()]; ok {
		if original == b.From() { // an exchange's funnel into its own stand-in
			return b, false
		}
		b = b.Into(original)
	}
	if original := standsFor[b.From()]; original.Kind == topology.KindExchange {
		b.Source = original.Name
	}
	return b, !isOwn(b.Source) && !isOwn(b.Destination)
}
