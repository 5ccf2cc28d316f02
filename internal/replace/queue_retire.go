package replace

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// retire takes the old queue out of service, and declares the new one.
func (q *queueSwap) retire(ctx context.Context) error {
	if err := steps(ctx, q.prepare, q.divert, q.flip, q.evict); err != nil {
		return err
	}
	return q.declareQueue(ctx, q.design.target)
}

func (q *queueSwap) prepare(ctx context.Context) error {
	q.stage("declaring the holding queues")
	if q.needsShield {
		if err := q.raiseShield(ctx); err != nil {
			return err
		}
	}
	if err := q.try(ctx, q.trial()); err != nil {
		return fmt.Errorf("the new settings of %s were tried under another name: %w", q.behind, err)
	}
	_, expiring := q.journal.expiresInPlace()
	if q.at.live == nil {
		live := q.design.liveHolder()
		if expiring && isDelay(q.design.will) {
			live = q.design.twin()
		}
		if err := q.put(ctx, live); err != nil {
			return err
		}
		q.at.live = &live
		q.justDeclared(live)
	}
	if err := q.spillInto(ctx, q.at.live.ID()); err != nil || expiring || q.design.old.Type == topology.Stream {
		return err
	}
	old, err := q.peek(ctx, q.behind)
	if err != nil || old.Messages == 0 || old.Consumers > 0 {
		return err
	}
	return q.prepareBacklog(ctx) // now, so that it matures along with the other holder
}

func (q *queueSwap) trial() topology.Queue {
	trial := q.design.target
	trial.Name = q.parts.name(roleTrial)
	return trial
}

// prepareBacklog is put off until there is something to move, which spares an empty queue a holder and a policy.
func (q *queueSwap) prepareBacklog(ctx context.Context) error {
	if q.needsLift && !q.lifted {
		err := q.put(ctx, q.parts.overriding(q.behind, q.design.was.Policy, topology.Table{"delivery-limit": unlimited}))
		if q.lifted = !errors.Is(err, broker.ErrDenied); err != nil {
			return err
		}
		q.holdOff(q.Settle)
	}
	if q.at.backlog == nil {
		backlog := q.design.holder(roleBacklog)
		if err := q.put(ctx, backlog); err != nil {
			return err
		}
		q.at.backlog = &backlog
		q.justDeclared(backlog)
	}
	return q.put(ctx, q.parts.fanout(roleToBacklog, nil), q.parts.link(roleToBacklog, q.at.backlog.ID()))
}

// divert leads all routes through the gate, and makes the job's binding changes there.
func (q *queueSwap) divert(ctx context.Context) error {
	q.stage("leading the routes through a gate")
	if err := q.capture(ctx, q.wanted(q.own), q.own); err != nil {
		return err
	}
	kept := without(q.routes, redirect(q.job.Unbind, q.id()))
	if err := q.unbind(ctx, without(q.routes, kept)); err != nil {
		return err
	}
	q.routes, q.own = kept, nil
	return nil
}

func (q *queueSwap) flip(ctx context.Context) error {
	if !q.isOpen {
		return nil
	}
	if err := q.awaitReady(ctx); err != nil {
		return err
	}
	q.stage("holding new messages back")
	q.journal.Started = time.Now() // in this run, the wait for the old messages is known to start here
	return steps(ctx, q.shut, q.settle)
}

// evict empties the old queue and deletes it.
func (q *queueSwap) evict(ctx context.Context) error {
	var lastProgress time.Time
	ghost := false
	for fewest, tries := math.MaxInt, 0; ; tries++ {
		old, err := q.peek(ctx, q.behind)
		if err == nil {
			err = q.checkConsumers(old)
		}
		if ghost && old.Consumers == 1 {
			old.Consumers = 0
		}
		if err == nil {
			err = q.tryToEvict(ctx, old, tries > 0)
		}
		if !isBusy(err) {
			return err
		}
		if ttl, expiring := q.journal.expiresInPlace(); expiring && old.Consumers == 0 {
			q.outcome.Wait, q.outcome.Note = timeLeft(q.journal.Started, ttl, time.Now()), "the old queue's messages are expiring"
			return errPending
		}
		switch {
		case old.Messages < fewest:
			fewest, lastProgress = old.Messages, time.Now()
		case time.Since(lastProgress) <= patience:
		case !ghost && old.Consumers == 1 && q.at.mayHaveGhost() && q.underway:
			ghost, lastProgress = true, time.Now()
		default:
			return refusal(topology.CodeUnsafe, q.behind, fmt.Sprintf("%v, and has not become emptier for %s", err, patience),
				"stop the clients that hold its messages, or "+handOver)
		}
		if err := q.settle(ctx); err != nil {
			return err
		}
	}
}

// tryToEvict returns a [*broker.BusyError] while messages stay in the old queue.
func (q *queueSwap) tryToEvict(ctx context.Context, old amqp.Queue, again bool) error {
	_, expiring := q.journal.expiresInPlace()
	stream := q.design.old.Type == topology.Stream
	if old.Messages > 0 && !stream {
		if old.Consumers > 0 {
			q.stage("waiting for its consumers to take " + words.Count(old.Messages, "message"))
		}
		if old.Consumers > 0 || expiring {
			return &broker.BusyError{Queue: q.behind, Activity: topology.Activity{
				Messages: new(int64(old.Messages)), Consumers: new(int64(old.Consumers)),
			}}
		}
		if err := q.moveOut(ctx, again); err != nil || q.at.queue == nil {
			return err
		}
	}
	if err := steps(ctx, q.awaitReady, q.checkRoom, q.divertLatecomers); err != nil {
		return err
	}
	q.stage("deleting the old queue")
	return q.deleteOld(func() error {
		return q.deleteQueue(broker.Deletion{
			Queue: q.design.old, CancelConsumers: q.job.allows(topology.HazardConsumers),
			LoseMessages: stream && q.job.allows(topology.HazardMessageLoss),
		})
	})
}

func (q *queueSwap) deleteOld(remove func() error) error {
	err := remove()
	if q.deleting = err != nil && !isBusy(err) && !errors.Is(err, broker.ErrDenied); err == nil {
		q.at.queue = nil
	}
	return err
}

// moveOut moves the old queue's messages to the backlog. If messages keep coming by name, and that is allowed, the queue
// is never seen empty, so it goes the moment that the mover has caught up.
func (q *queueSwap) moveOut(ctx context.Context, again bool) error {
	untouched := q.at.backlog == nil || !q.underway && q.movedOut == 0
	if err := steps(ctx, q.prepareBacklog, q.awaitReady); err != nil {
		return err
	}
	allowed := q.job.allows(topology.HazardDirectPublishers)
	hazard := refusal(topology.HazardDirectPublishers, q.behind,
		q.behind.String()+" holds a message that came through the default exchange; what is sent to it by name while it does not exist is lost, even if confirmed",
		"send those messages through an exchange and a binding, or pause them meanwhile")
	q.sawDirect = false
	inspect := func(d *amqp.Delivery) error {
		// Once a message has moved, the rest must follow it, or undoing the move would change their order.
		if q.sawDirect = q.sawDirect || origin(d) == ""; q.sawDirect && !allowed && untouched {
			return hazard
		}
		untouched, q.movedOut = false, q.movedOut+int64(len(d.Body))
		return nil
	}
	err := q.move(ctx, leg{from: q.design.old, via: roleToBacklog, stage: "moving messages out", inspect: inspect}, func(m *mover) error {
		if _, err := m.catchUp(ctx); err != nil {
			return err
		}
		if err := m.unsubscribe(); err != nil || !again || !q.sawDirect || !allowed {
			return err
		}
		return q.deleteOld(func() error { return q.discard(ctx, q.design.old) })
	})
	if err == nil && q.sawDirect && !allowed {
		return hazard
	}
	return err
}

// checkRoom is the last chance to see that the new queue cannot take what is held.
func (q *queueSwap) checkRoom(ctx context.Context) error {
	if _, twin := q.at.twinTTL(); twin || !q.design.will.Limited() {
		return nil
	}
	var held int64
	for _, holder := range q.holders() {
		found, err := q.peek(ctx, holder.ID())
		if err != nil {
			return err
		}
		held += int64(found.Messages)
	}
	findings := q.design.overflow(held, q.movedOut)
	if len(findings) == 0 || findings[0].Code.Allowable() && q.job.allows(findings[0].Code) {
		return nil
	}
	return findings
}

func (q *queueSwap) holders() []topology.Queue {
	return site{backlog: q.at.backlog, live: q.at.live}.queues()
}

// divertLatecomers keeps the bindings that applications have made since the job began, which would go with the queue.
func (q *queueSwap) divertLatecomers(ctx context.Context) error {
	now, err := q.bindingsNow(q.behind)
	if q.own = q.foreign(now); err != nil || len(q.own) == 0 {
		return err
	}
	return steps(ctx, q.divert, q.flip)
}
