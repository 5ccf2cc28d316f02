package replace

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

// restore gives the queue that has the name what the holders have, oldest first, and then its routes.
func (q *queueSwap) restore(ctx context.Context) error {
	err := steps(ctx, q.connect, q.returnBacklog, q.flipBack, q.rebind, q.dropHolders, q.cleanUp)
	if !errors.Is(err, errRejected) || !q.design.will.Limited() && !q.design.was.Limited() {
		return err
	}
	q.outcome.Note = "the queue is full; the rest of its messages wait in holding queues, behind newer ones, until consumers make room"
	if err := steps(ctx, q.open, q.rebind); err != nil {
		return err
	}
	return errPending
}

// connect lets the mover reach the queue.
func (q *queueSwap) connect(ctx context.Context) error {
	if len(q.holders()) == 0 {
		return nil
	}
	if q.at.intact() {
		q.stage("undoing the replacement")
		q.holdOff(q.Settle)
	} else if err := q.dropLift(ctx); err != nil { // it has the old queue's settings
		return err
	}
	return q.put(ctx, q.parts.fanout(roleToQueue, nil), q.parts.link(roleToQueue, q.behind))
}

func (q *queueSwap) dropLift(ctx context.Context) error {
	if !q.lifted {
		return nil
	}
	err := q.remove(ctx, q.parts.override())
	q.lifted = err != nil
	return err
}

func (q *queueSwap) returnBacklog(ctx context.Context) error {
	if q.at.backlog == nil {
		return nil
	}
	if err := steps(ctx, q.awaitReady, q.finishMoveOut); err != nil {
		return err
	}
	return q.moveIn(ctx, *q.at.backlog)
}

// finishMoveOut keeps the order when a replacement is undone midway: what is left in the old queue is newer than the backlog.
func (q *queueSwap) finishMoveOut(ctx context.Context) error {
	if !q.at.intact() || q.isOpen {
		return nil
	}
	backlog, err := q.peek(ctx, q.at.backlog.ID())
	if err != nil || backlog.Messages == 0 {
		return err
	}
	old, err := q.peek(ctx, q.behind)
	if err != nil || old.Messages == 0 || old.Consumers > 0 {
		return err
	}
	err = q.move(ctx, leg{from: *q.at.queue, via: roleToBacklog, stage: "moving messages out"}, drain(ctx))
	if _, unmovable := errors.AsType[topology.Findings](err); unmovable {
		q.outcome.Note = words.Count(backlog.Messages, "message") + " had been moved, and now stand behind newer ones"
		return nil
	}
	return err
}

func (q *queueSwap) moveIn(ctx context.Context, holder topology.Queue) error {
	return q.move(ctx, leg{from: holder, via: roleToQueue, stage: "moving messages in"}, drain(ctx))
}

// flipBack opens the gate once the mover has caught up, and with the mover still running, so that as few messages as
// possible are overtaken.
func (q *queueSwap) flipBack(ctx context.Context) error {
	if q.isOpen || q.at.live == nil {
		return nil
	}
	held, err := q.peek(ctx, q.at.live.ID())
	if err != nil {
		return err
	}
	if held.Messages > 0 || q.at.queue.Type != topology.Classic {
		if err := q.awaitReady(ctx); err != nil {
			return err
		}
	}
	q.stage("letting new messages through")
	if _, twin := q.at.twinTTL(); twin {
		return q.open(ctx)
	}
	return q.move(ctx, leg{from: *q.at.live, via: roleToQueue, stage: "moving messages in"}, func(m *mover) error {
		caughtUp, err := m.catchUp(ctx)
		if err != nil {
			return err
		}
		if !caughtUp {
			q.outcome.Note = "publishers were faster than the mover, so new messages have overtaken held ones"
		}
		linger := q.Settle / 10 * time.Duration(min(m.sent, 1))
		err = m.during(ctx, func() error {
			return steps(ctx, q.open, func(ctx context.Context) error { return work.Sleep(ctx, linger) })
		})
		if err != nil {
			return err
		}
		return drain(ctx)(m)
	})
}

func (q *queueSwap) rebind(ctx context.Context) error {
	q.stage("restoring the bindings")
	if len(q.routes) > 0 {
		if err := q.open(ctx); err != nil {
			return err
		}
	}
	if err := q.release(ctx, without(q.wanted(nil), q.own)); err != nil {
		return err
	}
	// The gate's copies go now, and not with the gate: a twin may keep that for a long time.
	return errors.Join(q.unbind(ctx, q.routes), q.unbind(ctx, q.job.Unbind))
}

// dropHolders moves the stragglers, and deletes the holders once they are proved empty.
func (q *queueSwap) dropHolders(ctx context.Context) error {
	for deadline := time.Now().Add(patience + proofTime); ; {
		if err := q.moveStragglers(ctx); err != nil {
			return err
		}
		q.stage("deleting the holding queues")
		err := q.deleteHolders()
		if ttl, twin := q.at.twinTTL(); isBusy(err) && twin {
			return q.awaitTwin(ttl)
		}
		if !isBusy(err) || time.Now().After(deadline) {
			return err
		}
		if err := q.settle(ctx); err != nil {
			return err
		}
	}
}

func (q *queueSwap) awaitTwin(ttl time.Duration) error {
	q.outcome.Wait, q.outcome.Note = max(ttl, time.Second), "the queue is in place, and its twin's messages are expiring"
	return errPending
}

func (q *queueSwap) moveStragglers(ctx context.Context) error {
	for _, holder := range q.holders() {
		held, err := q.peek(ctx, holder.ID())
		if err != nil {
			return err
		}
		if held.Messages == 0 {
			continue
		}
		if ttl, twin := q.at.twinTTL(); twin {
			// A queue that has consumers is no delay queue after all, and they are owed the twin's messages.
			if queue, err := q.peek(ctx, q.behind); err != nil {
				return err
			} else if queue.Consumers == 0 {
				return q.awaitTwin(ttl)
			}
		}
		if err := steps(ctx, q.awaitReady, func(ctx context.Context) error { return q.moveIn(ctx, holder) }); err != nil {
			return err
		}
	}
	return nil
}

// deleteHolders also covers one that the job never heard of, since a declare can succeed without its reply.
func (q *queueSwap) deleteHolders() error {
	backlog := make(chan error)
	go func() { backlog <- q.deleteHolder(roleBacklog, &q.at.backlog) }()
	return errors.Join(q.deleteHolder(roleLive, &q.at.live), <-backlog)
}

func (q *queueSwap) deleteHolder(r role, known **topology.Queue) error {
	// The only consumer that a holder can have is a mover that died with its node.
	if err := q.deleteQueue(broker.Deletion{Queue: q.design.holder(r), CancelConsumers: true}); err != nil {
		return fmt.Errorf("deleting a holding queue of %s: %w", q.behind, err)
	}
	*known = nil
	return nil
}

func (q *queueSwap) cleanUp(ctx context.Context) error {
	q.stage("cleaning up")
	if err := q.discard(ctx, q.trial()); err != nil {
		return err
	}
	if err := q.remove(ctx, q.parts.fanout(roleToBacklog, nil), q.parts.fanout(roleToQueue, nil)); err != nil {
		return err
	}
	return steps(ctx, q.dropLift, q.leaveShield, q.dismantle)
}
