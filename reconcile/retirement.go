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
	// replacers maps each queue that another one replaces to that one.
	replacers map[topology.ID]topology.ID
	// successors maps each retired object to what has taken its place.
	successors map[topology.ID]topology.ID
}

func (d *draft) newRetirer() *retirer {
	r := &retirer{draft: d, replacers: map[topology.ID]topology.ID{}, successors: map[topology.ID]topology.ID{}}
	for id, declaration := range d.spec.Declarations {
		if declaration.Replaces != "" {
			r.replacers[topology.QueueID(id.VHost, declaration.Replaces)] = id
		}
	}
	return r
}

// claim retires a queue or exchange if something in the spec has taken its place.
func (r *retirer) claim(live topology.Resource) bool {
	id := live.ID()
	successor, replaced := r.replacers[id]
	if !replaced {
		delay, isPart := topology.DelayOf(live)
		successor = topology.ExchangeID(id.VHost, delay)
		if !isPart || delay == "" || r.spec.Declarations[successor].Delay != delay {
			return false
		}
	}
	r.successors[r.delete(live).ID] = successor
	return true
}

// claimBinding retires a binding along with its source, since draining messages may still need it.
func (r *retirer) claimBinding(b topology.Binding) bool {
	successor, retired := r.successors[b.From()]
	if !retired || r.does(Delete, b.To()) && r.successors[b.To()] != successor {
		return false
	}
	r.successors[r.delete(b).ID] = successor
	return true
}

// finish makes one retirement of the objects that refer to each other, so that no tier waits for an unrelated one.
func (r *retirer) finish() []*retirement {
	// An object that has a replacement to finish first is not deleted yet.
	maps.DeleteFunc(r.successors, func(id, _ topology.ID) bool { return !r.does(Delete, id) })
	linked := map[topology.ID][]topology.ID{}
	for id, successor := range r.successors {
		for _, ref := range r.have[id].Refs() {
			if r.successors[ref.To] == successor {
				linked[id], linked[ref.To] = append(linked[id], ref.To), append(linked[ref.To], id)
			}
		}
	}
	var retirements []*retirement
	for _, first := range slices.SortedFunc(maps.Keys(r.successors), topology.ID.Compare) {
		if r.handled[first] {
			continue
		}
		group := &retirement{successor: r.successors[first]}
		for next := []topology.ID{first}; len(next) > 0; next = next[1:] {
			if id := next[0]; !r.handled[id] {
				r.handled[id] = true
				group.parts, next = append(group.parts, id), append(next, linked[id]...)
				if queue, ok := topology.Get[topology.Queue](r.have, id); ok {
					group.queues = append(group.queues, queue)
				}
			}
		}
		retirements = append(retirements, group)
	}
	return retirements
}
