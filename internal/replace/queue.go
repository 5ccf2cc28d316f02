package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

// queueSwap replaces a queue in two halves. Retiring shuts the gate, empties the old queue and puts the new one in its
// place. Restoring gives the queue that has the name all that was held, and takes the gate out. Undoing a replacement
// is the second half without the end of the first.
type queueSwap struct {
	gate
	// at is kept up to date with what the job itself does.
	at     site
	design design
	// own are the bindings that lead straight into the queue.
	own []topology.Binding
	// needsShield and needsLift say which policies the job must set, and lifted that the second is in place.
	needsShield, needsLift, lifted bool
	// readyAt is when the queues that the job has declared can be trusted, on every node and after a crash.
	readyAt time.Time
	// deleting says that the broker may yet carry out a delete of the queue, so that nothing may be sent to it.
	deleting bool
	// movedOut counts the bytes that have left the old queue, and sawDirect whether any came by the default exchange.
	movedOut  int64
	sawDirect bool
	outcome   Outcome
}

// errPending ends a run of a job that can only wait.
var errPending = errors.New("pending")

func newQueueSwap(w worker, at site, d design, live *route.Model, version topology.Version) *queueSwap {
	q := &queueSwap{
		gate: newGate(w, live), at: at, design: d, lifted: live.State().Has(w.parts.override().ID()),
		needsShield: d.threat(false) != nil, needsLift: d.spendsDeliveries(version) && d.canLiftDeliveryLimit(),
	}
	q.own = q.foreign(live.Into(q.behind))
	if at.underway { // the run before may have ended a moment ago
		for _, queue := range at.queues() {
			q.justDeclared(queue)
		}
	}
	return q
}

// foreign leaves out the bindings of the job's own fanouts.
func (q *queueSwap) foreign(bindings []topology.Binding) []topology.Binding {
	return without(bindings, []topology.Binding{q.bolt(), q.parts.link(roleToQueue, q.behind)})
}

func (q *queueSwap) run(ctx context.Context) (Outcome, bool) {
	var err error
	swap := q.at.intact() && !same(*q.at.queue, q.design.target)
	switch {
	case !q.underway && !swap:
		return Outcome{Err: q.rebindOnly(ctx)}, false
	case !q.underway:
		if err := q.begin(ctx); err != nil {
			return Outcome{Err: err}, false
		}
		fallthrough
	case swap:
		err = q.retire(ctx)
	case q.at.queue == nil:
		err = q.declareQueue(ctx, q.design.target)
	}
	if err == nil {
		err = q.restore(ctx)
	} else if q.shouldUndo(ctx, err) {
		err = q.undo(ctx, err)
	}
	switch {
	case errors.Is(err, errPending):
		q.outcome.Pending = true
	case err != nil:
		q.outcome.Err, q.outcome.Note = err, q.reopen()
	}
	return q.outcome, err == nil && !same(*q.at.queue, q.design.target)
}

// rebindOnly is for a queue that is as wanted already, or that has gone since the plan.
func (q *queueSwap) rebindOnly(ctx context.Context) error {
	if q.at.queue == nil {
		if err := q.put(ctx, q.design.target); err != nil {
			return err
		}
	}
	if err := q.bind(ctx, q.job.Bind); err != nil {
		return err
	}
	return q.unbind(ctx, q.job.Unbind)
}

// begin has one more look before the first write, and writes the journal.
func (q *queueSwap) begin(ctx context.Context) error {
	old, err := q.peek(ctx, q.behind)
	if err != nil {
		return err
	}
	if err := q.checkConsumers(old); err != nil {
		return err
	}
	q.journal.Old = recordOf(q.design.old)
	if was := q.design.was; isDelay(was) && old.Consumers == 0 {
		q.journal.ExpireMS = new(was.TTL.Value.Milliseconds())
	}
	q.at.journal, q.at.underway = q.journal, true
	q.joinShield()
	return q.declare(ctx)
}

func (q *queueSwap) peek(ctx context.Context, id topology.ID) (found amqp.Queue, err error) {
	err = despiteLag(ctx, isNotFound, func() error {
		return q.call(ctx, func() error {
			found, err = q.client.Peek(ctx, id)
			return err
		})
	})
	return found, err
}

func (q *queueSwap) checkConsumers(old amqp.Queue) error {
	if old.Consumers == 0 || q.job.allows(topology.HazardConsumers) {
		return nil
	}
	return refusal(topology.HazardConsumers, q.behind,
		fmt.Sprintf("%s has %s, which replacing it would cancel", q.behind, words.Count(old.Consumers, "consumer")), "stop them meanwhile, or "+handOver)
}

// justDeclared puts off what depends on the queue.
func (q *queueSwap) justDeclared(queue topology.Queue) {
	wait := q.Settle
	if queue.Type != topology.Classic {
		wait *= durableAfter
	}
	q.holdOff(wait)
}

func (q *queueSwap) holdOff(wait time.Duration) {
	if ready := time.Now().Add(wait); ready.After(q.readyAt) {
		q.readyAt = ready
	}
}

func (q *queueSwap) awaitReady(ctx context.Context) error {
	return work.Sleep(ctx, time.Until(q.readyAt))
}

// declareQueue is not cancelled at once, so that an interrupted run does not leave the name without a queue.
func (q *queueSwap) declareQueue(ctx context.Context, queue topology.Queue) error {
	q.stage("declaring the new queue")
	// A node that has yet to hear of the delete refuses the declare, or takes it for one of the old queue.
	err := despiteLag(q.overtime, func(error) bool { return true }, func() error {
		if err := q.put(q.overtime, queue); err != nil {
			return err
		}
		live, err := q.client.Get(q.overtime, queue)
		if err == nil && (live == nil || !same(live, queue) && same(live, q.design.old)) {
			return fmt.Errorf("the new %s does not show on the broker; run again", q.behind)
		}
		return err
	})
	if err != nil {
		return err
	}
	q.at.queue, q.isOpen = &queue, false
	q.justDeclared(queue)
	return ctx.Err()
}

// shouldUndo reports whether to go back to the old queue. A delay queue that has waited for long goes back only for a hazard.
func (q *queueSwap) shouldUndo(ctx context.Context, err error) bool {
	_, hazard := errors.AsType[topology.Findings](err)
	_, expiring := q.journal.expiresInPlace()
	return ctx.Err() == nil && !errors.Is(err, errPending) && !q.deleting && (hazard || !expiring || !q.underway)
}

// undo returns the cause, and with it whatever kept the old routing from coming back in full.
func (q *queueSwap) undo(ctx context.Context, cause error) error {
	q.job.Bind, q.job.Unbind = nil, nil
	var err error
	if q.at.queue == nil {
		err = q.declareQueue(ctx, q.design.old)
	}
	if err == nil {
		err = q.restore(ctx)
	}
	if err == nil || errors.Is(err, errPending) || err.Error() == cause.Error() {
		return cause
	}
	return errors.Join(cause, fmt.Errorf("undoing the replacement: %w", err))
}

// reopen lets new messages reach the queue again after a stop, at the cost of their overtaking those that are held.
// It returns what there is to know about the state that the job is left in.
func (q *queueSwap) reopen() string {
	_, expiring := q.journal.expiresInPlace()
	switch _, twin := q.at.twinTTL(); {
	case q.at.live == nil || twin || expiring && q.at.intact():
		return ""
	case q.at.queue == nil || q.deleting || q.open(q.overtime) != nil:
		return "every message is safe, but consumers may get nothing new until the next apply finishes this"
	default:
		return "new messages reach the queue; older ones may wait in holding queues until the next apply"
	}
}

// wanted returns the routes that the queue is to end with, given some more that it has.
func (q *queueSwap) wanted(more []topology.Binding) []topology.Binding {
	return without(slices.Concat(redirect(q.routes, q.behind), more, q.job.Bind), q.job.Unbind)
}

func isBusy(err error) bool {
	_, busy := errors.AsType[*broker.BusyError](err)
	return busy
}
