package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// findExchangesInUse blocks the deletion of exchanges that something which stays still depends on.
func (d *draft) findExchangesInUse() {
	deleted := map[topology.ID]bool{}
	for _, c := range d.deletions(topology.KindExchange) {
		deleted[c.ID] = !c.Pending
	}
	if len(deleted) == 0 {
		return
	}
	staying := maps.Clone(d.end())
	for id, c := range d.changes {
		switch {
		case c.Action != Delete || c.Pending:
		case id.Kind == topology.KindBinding && d.othersBinding(bindingOf(c)):
			staying[id] = c.Old
		default:
			delete(staying, id)
		}
	}
	d.findings = append(d.findings, inUse(deleted, staying)...)
}

// othersBinding reports whether a binding goes only because its source does, and leads to something that stays.
func (d *draft) othersBinding(b topology.Binding) bool {
	ours := d.mode(b.ID(), topology.Absent) || d.does(Delete, b.To()) || d.handled[b.ID()] ||
		d.mode(b.To(), topology.Managed) && !topology.Matcher(d.spec.Scopes[b.VHost].Ignore...)(b.Destination)
	return !ours && d.does(Delete, b.From())
}

// inUse returns a finding for each of the exchanges that an object in the state depends on.
func inUse(exchanges map[topology.ID]bool, state topology.State) topology.Findings {
	users := map[topology.ID][]topology.ID{}
	for id, r := range state {
		if b, ok := r.(topology.Binding); ok {
			if exchanges[b.From()] && !exchanges[b.To()] {
				users[b.From()] = append(users[b.From()], b.To())
			}
			continue
		}
		for _, ref := range r.Refs() {
			if exchanges[ref.To] && !exchanges[id] {
				users[ref.To] = append(users[ref.To], id)
			}
		}
	}
	var findings topology.Findings
	for exchange, ids := range users {
		slices.SortFunc(ids, topology.ID.Compare)
		findings = append(findings, failure(topology.HazardInUse, exchange,
			fmt.Sprintf("%s is still in use by %s", exchange, words.Some(slices.Compact(ids))),
			"unbind those or point them elsewhere first, or keep the exchange"))
	}
	return findings
}

// A mass delete is more objects than this, which are also more than this share of what the spec owns.
const (
	massDeleteCount   = 10
	massDeletePercent = 30
)

// findMassDelete catches the spec that has lost most of itself to a templating mistake.
func (d *draft) findMassDelete() {
	byVHost := map[string]int{}
	going := 0
	for _, c := range d.changes {
		if d.countsAsMassDelete(c) {
			byVHost[c.ID.VHost]++
			going++
		}
	}
	if going <= massDeleteCount {
		return
	}
	owned := going
	for id := range d.spec.Objects {
		if isQueueOrExchange(id) && d.have.Has(id) {
			owned++
		}
	}
	if going*100 <= owned*massDeletePercent {
		return
	}
	for vhost, n := range byVHost {
		message := fmt.Sprintf("%d of the %d queues and exchanges that the spec owns would be deleted", going, owned)
		if n < going {
			message += fmt.Sprintf(", %d of them in vhost %s", n, words.Quote(vhost))
		}
		d.fail(topology.HazardMassDelete, topology.VHostID(vhost), message, "check that no file of the spec is missing or empty")
	}
}

func (d *draft) countsAsMassDelete(c *Change) bool {
	return c.Action == Delete && isQueueOrExchange(c.ID) && !d.handled[c.ID]
}

func isQueueOrExchange(id topology.ID) bool {
	return id.Kind == topology.KindQueue || id.Kind == topology.KindExchange
}
