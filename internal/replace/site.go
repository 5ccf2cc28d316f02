package replace

import (
	"slices"
	"time"

	"github.com/warren/warren/topology"
)

// site is what the broker shows of a queue's replacement. There is no phase counter: the next step follows from this.
type site struct {
	parts
	journal  journal
	underway bool
	// queue is what now has the name. It and the holders are nil where they do not exist.
	queue, backlog, live *topology.Queue
	// open says that the gate leads to the queue, and not to the live holder.
	open bool
}

func survey(job Job, state topology.State) site {
	find := func(id topology.ID) *topology.Queue {
		if q, ok := topology.Get[topology.Queue](state, id); ok {
			return &q
		}
		return nil
	}
	s := site{parts: partsOf(job), queue: find(job.Old.ID())}
	s.journal, s.underway = readJournal(state[s.exchange(roleGate)])
	s.backlog, s.live = find(s.parts.queue(roleBacklog)), find(s.parts.queue(roleLive))
	s.open = state.Has(s.link(roleGate, job.Old.ID()).ID())
	return s
}

// intact reports whether the old queue is still there.
func (s site) intact() bool {
	return s.queue != nil && (!s.underway || same(*s.queue, s.journal.Old.resource(s.vhost)))
}

// twinTTL reports whether the live holder is a twin, which releases its messages itself, and after how long.
func (s site) twinTTL() (time.Duration, bool) {
	if s.live == nil {
		return 0, false
	}
	ms, ok := s.live.Arguments.Int(topology.ArgMessageTTL)
	return time.Duration(ms) * time.Millisecond, ok
}

// movingOut reports whether a run may have put a mover on the old queue.
func (s site) movingOut() bool { return s.intact() && s.backlog != nil }

// mayHaveGhost reports whether a consumer of the old queue may be an earlier run's mover. A quorum queue keeps one that
// died with its node until the node is back, and sends it nothing.
func (s site) mayHaveGhost() bool { return s.movingOut() && s.queue.Type == topology.Quorum }

func (s site) queues() (queues []topology.Queue) {
	for _, q := range []*topology.Queue{s.queue, s.backlog, s.live} {
		if q != nil {
			queues = append(queues, *q)
		}
	}
	return queues
}

// flipped reports whether new messages go to the live holder alone, given the bindings that may lead into the queue.
func (s site) flipped(routes []topology.Binding, live topology.State) bool {
	bypasses := func(b topology.Binding) bool { return !isOwn(b.Source) && live.Has(b.ID()) }
	return s.live != nil && !s.open && !slices.ContainsFunc(routes, bypasses)
}

func (s site) describe(flipped bool) string {
	_, expiring := s.journal.expiresInPlace()
	_, twin := s.twinTTL()
	const held = "; consumers get nothing new until an apply finishes it"
	switch {
	case s.queue == nil:
		return "the old queue is deleted" + held
	case s.intact() && !flipped && s.backlog != nil:
		return "the old queue takes new messages, and older ones may wait in holding queues"
	case s.intact() && !flipped:
		return "the old queue still takes new messages"
	case s.intact() && expiring:
		return "the old queue's messages are expiring"
	case s.intact():
		return "messages are moving out of the old queue" + held
	case twin && s.open:
		return "the new queue is in place, and the twin's messages are expiring"
	case twin:
		return "the new queue is in place, and the twin still takes new messages"
	case !s.open && s.live != nil:
		return "messages are moving into the new queue" + held
	case s.backlog != nil || s.live != nil:
		return "the new queue takes new messages, and older ones may wait in holding queues"
	default:
		return "the new queue is in place, and takes new messages"
	}
}
