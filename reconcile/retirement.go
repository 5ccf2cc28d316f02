package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/warren/warren/topology"
)

// retirement is a set of objects that new messages no longer reach, and that go together once their queues have
// drained: the old tiers of a delay, or a queue that another one replaces. It needs no consent, as nothing is lost.
type retirement struct {
	// successor is the delay's exchange, or the queue that takes over.
	successor topology.ID
	parts     []topology.ID
	queues    []topology.Queue
}

// drained reports whether all the queues are known to be empty and unused.
func (r *retirement) drained(activity map[topology.ID]topology.Activity) bool {
	return !slices.ContainsFunc(r.queues, func(q topology.Queue) bool {
		return !activity[q.ID()].Empty() || !activity[q.ID()].Unused()
	})
}

// drainTime is the longest that a message can still stay; zero if that is up to consumers.
func (r *retirement) drainTime() time.Duration {
	var longest, total time.Duration
	exchanges := map[topology.Value]bool{}
	for _, q := range r.queues {
		ms, _ := q.Arguments.Int(topology.ArgMessageTTL)
		ttl := time.Duration(ms) * time.Millisecond
		longest, total = max(longest, ttl), total+ttl
		exchanges[q.Arguments[topology.ArgDeadLetterExchange]] = true
	}
	if len(exchanges) > 1 { // the levels of a ladder, which a message passes one after the other
		return total
	}
	return longest
}

// retirer sorts undeclared objects into retirements.
type retirer struct {
	*draft
	successors  map[topology.ID]topology.ID
	bySuccessor map[topology.ID]*retirement
	byPart      map[topology.ID]*retirement
}

func (d *draft) newRetirer() *retirer {
	r := &retirer{
		draft: d, successors: map[topology.ID]topology.ID{},
		bySuccessor: map[topology.ID]*retirement{}, byPart: map[topology.ID]*retirement{},
	}
	for id, declaration := range d.spec.Declarations {
		if declaration.Replaces != "" {
			r.successors[topology.QueueID(id.VHost, declaration.Replaces)] = id
		}
	}
	return r
}

// claim retires a queue or exchange if something in the spec has taken its place.
func (r *retirer) claim(live topology.Resource) bool {
	id := live.ID()
	successor, replaced := r.successors[id]
	if !replaced {
		delay, isPart := topology.DelayOf(live)
		successor = topology.ExchangeID(id.VHost, delay)
		if !isPart || delay == "" || r.spec.Declarations[successor].Delay != delay {
			return false
		}
	}
	if r.bySuccessor[successor] == nil {
		r.bySuccessor[successor] = &retirement{successor: successor}
	}
	r.byPart[id] = r.bySuccessor[successor]
	r.delete(live)
	return true
}

// claimBinding retires a binding along with its source, since draining messages may still need it.
func (r *retirer) claimBinding(b topology.Binding) bool {
	source := r.byPart[b.From()]
	if source == nil || r.does(Delete, b.To()) && r.byPart[b.To()] != source {
		return false
	}
	r.byPart[r.delete(b).ID] = source
	return true
}

func (r *retirer) finish() []*retirement {
	for _, id := range slices.SortedFunc(maps.Keys(r.byPart), topology.ID.Compare) {
		if !r.does(Delete, id) {
			continue // it has a replacement to finish first
		}
		retirement := r.byPart[id]
		retirement.parts = append(retirement.parts, id)
		r.handled[id] = true
		if queue, ok := topology.Get[topology.Queue](r.have, id); ok {
			retirement.queues = append(retirement.queues, queue)
		}
	}
	return slices.SortedFunc(maps.Values(r.bySuccessor), func(a, b *retirement) int { return a.successor.Compare(b.successor) })
}
