package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// findCuts finds the delay queues whose waiting messages would have nowhere to go when their time comes.
func (d *draft) findCuts() {
	// While a queue is being replaced, messages wait under its old settings in it, and under the new ones in its twin.
	twins, old := map[topology.ID][]topology.Queue{}, topology.State{}
	for _, u := range d.underway {
		id := u.Job.New.ID()
		if queue, ok := topology.Get[topology.Queue](d.live.Objects, id); ok && u.Job.Old.ID() == id {
			twins[id], old[id] = u.Watch, queue
		}
	}
	d.addCuts(d.before(), twins)
	if len(old) > 0 {
		actual := maps.Clone(d.have)
		maps.Copy(actual, old)
		d.addCuts(d.model(actual), nil)
	}
}

func (d *draft) addCuts(before *route.Model, twins map[topology.ID][]topology.Queue) {
	culprits := d.culprits(before)
	for _, cut := range route.Cuts(before, d.after()) {
		changes := slices.Clone(culprits(cut.Queue))
		for _, policy := range policiesOf(d.after().Effective(cut.Queue)) {
			if d.changes[policy.ID()] != nil {
				changes = append(changes, policy.ID())
			}
		}
		named, _ := topology.Get[topology.Queue](before.State(), cut.Queue)
		for _, queue := range append([]topology.Queue{named}, twins[cut.Queue]...) {
			d.risks = append(d.risks, risk{
				code: topology.HazardMessageLoss, object: cut.Queue, queue: queue, changes: changes,
				fix: "keep the route until the queue has drained",
				harm: func(a topology.Activity) string {
					if a.Empty() {
						return ""
					}
					return fmt.Sprintf("%s %s, which would be lost on expiry: %s", queue.ID(), holding(a), cut.Reason)
				},
			})
		}
	}
}

// culprits returns a function that lists the changes which remove or alter something on a queue's way out.
func (d *draft) culprits(before *route.Model) func(queue topology.ID) []topology.ID {
	below := map[node][]topology.ID{}
	w := newWalk(func(n node) []node { return needs(before, n) }, func(members, needs []node) {
		var found []topology.ID
		for _, n := range needs {
			found = append(found, below[n]...)
		}
		for _, n := range members {
			if c := d.changes[n.id]; c != nil && c.Old != nil {
				found = append(found, n.id)
			}
		}
		slices.SortFunc(found, topology.ID.Compare)
		found = slices.Compact(found)
		for _, n := range members {
			below[n] = found
		}
	})
	return func(queue topology.ID) []topology.ID {
		w.visit(node{id: queue})
		return below[node{id: queue}]
	}
}
