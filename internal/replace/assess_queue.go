package replace

import (
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/units"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

const (
	handOver = "declare a queue under another name with \"replaces\", which disturbs nobody"
	// assumedRate is a modest number of messages that the mover takes in a second, for estimates.
	assumedRate = 5000
)

type queueAssessor struct {
	*assessor
	design
	at site
	// activity is that of the queue which now has the name.
	activity topology.Activity
}

func (a *assessor) assessQueue() {
	at := survey(a.job, a.live.Objects)
	q := queueAssessor{assessor: a, design: newDesign(a.job, at, a.before, a.after), at: at, activity: a.live.Activity[a.id]}
	// A plan counts the mover of an apply that is running, or that ended a moment ago.
	if at.movingOut() && known(q.activity.Consumers) == 1 && a.facts.onlyMover(a.id.Name) {
		q.activity.Consumers = new(int64)
	}
	q.checkHolders()
	switch {
	case !at.underway || at.intact() && !same(q.old, q.target):
		q.assessSwap()
	case at.intact():
		a.note("the old queue is still there, so the replacement is undone and nothing is replaced")
		q.assessFinish()
	case at.queue != nil && !same(q.old, q.target):
		a.note("the replacement under way is finished first")
		q.assessSwap()
	default:
		q.assessFinish()
	}
	if a.Pending = a.Pending && len(a.job.Bind)+len(a.job.Unbind) == 0; !a.Pending {
		q.checkBroker()
	}
}

func (q queueAssessor) consumed() bool { return known(q.activity.Consumers) > 0 }

// mayHold reports whether the queue is not known to be empty. Without a broker, nothing is said about messages.
func (q queueAssessor) mayHold() bool { return q.online && !q.activity.Empty() }

// known takes an unknown count for zero.
func known(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

// held adds up the messages and bytes in the queue and its holders.
func (q queueAssessor) held() (messages, bytes int64) {
	for _, queue := range q.at.queues() {
		activity := q.live.Activity[queue.ID()]
		messages, bytes = messages+known(activity.Messages), bytes+known(activity.Bytes)
	}
	return messages, bytes
}

// assessSwap covers a job that has yet to delete the old queue.
func (q queueAssessor) assessSwap() {
	ttl, expire := q.was.TTL.Value, isDelay(q.was) && !q.consumed()
	if q.at.underway && q.at.intact() {
		ttl, expire = q.journal.expiresInPlace()
	}
	switch {
	case q.old.Type == topology.Stream:
		q.note("the stream's messages and its consumers' offsets are deleted; what arrives meanwhile is kept")
		q.refuse(topology.HazardMessageLoss, handOver, "is a stream, whose messages cannot be moved")
	case q.consumed():
		q.note("its consumers empty it first, while new messages are held back; then they are cancelled and must subscribe again")
		if q.old.Type == topology.Quorum && !q.live.Broker.Version.AtLeast(4, 0) {
			q.note("this RabbitMQ may not tell a quorum queue's consumers that they were cancelled: restart them afterwards")
		}
	case expire:
		q.assessExpiry(ttl)
	default:
		q.assessMove()
	}
	if q.old.Type != topology.Stream && q.target.Type == topology.Stream {
		q.refuse(topology.HazardMessageLoss, handOver, "would become a stream, which drops headers that it cannot store and messages past its retention")
	}
	routes := q.assessor.before.Into(q.id)
	q.noteKept(routes)
	if q.checkConsumers(); q.Pending {
		return
	}
	if q.old.AutoDelete || q.old.Exclusive {
		q.refuse(topology.CodeUnsafe, handOver, "is auto-delete or exclusive, so it could vanish with its messages while they are moved")
	}
	q.checkBindings(routes, handOver)
	q.checkFederation(q.was, handOver)
	q.checkTransactions()
	if sign := q.signOfDirectPublishers(len(routes) > 0 || q.at.underway); sign != "" {
		q.refuse(topology.HazardDirectPublishers, "send those messages through an exchange and a binding, or pause them meanwhile",
			"%s; what is sent to it by name while it does not exist is lost, even if confirmed", sign)
		if expire {
			q.note("messages sent to it by name keep the old TTL, and it is replaced only once they pause for that long")
		}
	}
}

func (q queueAssessor) assessExpiry(ttl time.Duration) {
	twinTTL, twin := q.at.twinTTL()
	if q.at.live == nil {
		twinTTL, twin = q.will.TTL.Value, isDelay(q.will)
	}
	if q.at.underway && q.at.intact() && q.at.flipped(q.assessor.before.Into(q.id), q.live.Objects) {
		q.Pending = q.mayHold()
		if overdue := q.now.Sub(q.journal.Started) - ttl; q.Pending && overdue > time.Minute {
			q.note("it should be empty by now: messages are still sent to it by name, or its dead letters are not accepted")
		}
		ttl = timeLeft(q.journal.Started, ttl, q.now)
	}
	if q.online && !q.mayHold() {
		ttl = 0
	}
	if q.Wait = ttl; twin && !q.Pending {
		q.Wait += twinTTL
	}
	switch {
	case ttl == 0 && twin:
		q.note("no message waits now; any that arrives meanwhile expires on time, and then a later apply finishes it")
	case twin:
		q.note("waiting messages expire on time; finishes in %s", words.About(ttl+twinTTL))
		q.note("meanwhile a twin with the new settings takes new messages, so a consumer of this queue would get none")
	default:
		q.note("waiting messages expire on time; new ones are held back until an apply in %s finishes it", words.About(ttl))
	}
	if twin && q.at.live != nil && !same(q.journal.New.resource(q.vhost), q.target) {
		q.note("the twin keeps the settings that it was made with, such as a TTL of %s", units.FormatDuration(twinTTL))
	}
	if uncertain(q.was) || uncertain(q.will) {
		q.refuse(topology.CodeUnsafe, "give the queue a policy that clearly wins",
			"may get its TTL or dead-letter settings from policies that tie or cannot be evaluated, so no twin can be sure to match it")
	}
}

// timeLeft is about how long a queue takes to empty if it was cut off at the start. Past that, it says when to look again.
func timeLeft(start time.Time, ttl time.Duration, now time.Time) time.Duration {
	left := ttl - now.Sub(start)
	if left <= 0 {
		left = min(-left, time.Hour)
	}
	return min(ttl, max(left, time.Second))
}

func (q queueAssessor) assessMove() {
	messages, bytes := q.held()
	pause := 3*defaultSettle + 2*time.Duration(messages)*time.Second/assumedRate
	if q.old.Type == topology.Quorum {
		pause += proofTime
	}
	if q.target.Type != topology.Classic {
		pause += durableAfter * defaultSettle
	}
	switch {
	case !q.online || q.activity.Messages == nil:
		q.note("its messages move out and back in, in order; consumers get nothing new meanwhile")
	case messages == 0:
		q.note("no messages to move; what arrives meanwhile is held back for %s", words.About(pause))
		return
	default:
		q.note("moves %s out and back in, in order; consumers get nothing new for %s", words.Count(messages, "message"), words.About(pause))
	}
	q.note("a moved message loses its exchange name (kept in the header %s), redelivered flag and delivery count; its TTL starts again", exchangeHeader)
	q.note("nothing is lost if this is killed, but each kill can duplicate up to %s", words.Count(maxWindow, "message"))
	if !q.job.allows(topology.HazardDirectPublishers) {
		q.note("a plan cannot see inside messages: if one came through the default exchange, apply stops and undoes this")
	}
	if q.old.Arguments[topology.ArgMaxPriority] != nil && q.target.Arguments[topology.ArgMaxPriority] == nil {
		q.note("messages move highest priority first and keep the property, but the new queue has no max_priority")
	}
	if q.mayHold() || messages > 0 {
		q.add(q.overflow(messages, bytes))
		q.checkLifetimes()
		q.checkDeliveryLimit()
	}
}

func tightens(was, will route.Setting[time.Duration]) bool {
	return will.Set && (!was.Set || will.Value < was.Value)
}

func (q queueAssessor) checkLifetimes() {
	const fix = "let consumers work the backlog off first"
	if ttl := units.FormatDuration(q.will.TTL.Value); q.will.TTL.Set && q.will.DeadLetterExchange.Set {
		q.note("moved messages that nobody consumes are dead-lettered together, %s after the move", ttl)
	} else if tightens(q.was.TTL, q.will.TTL) || q.will.TTL.Set && q.was.DeadLetterExchange.Set {
		q.refuse(topology.HazardMessageLoss, fix+", or give it a dead-letter exchange",
			"holds messages that the new TTL would drop %s after the move, unless they are consumed by then", ttl)
	}
	if tightens(q.was.Expires, q.will.Expires) {
		q.refuse(topology.HazardMessageLoss, fix, "holds messages, and would be deleted with them after %s without a consumer",
			units.FormatDuration(q.will.Expires.Value))
	}
}

func (q queueAssessor) checkDeliveryLimit() {
	switch {
	case !q.spendsDeliveries(q.live.Broker.Version):
	case q.canLiftDeliveryLimit():
		q.needPolicymaker("to lift its delivery limit while messages move")
	default:
		q.refuse(topology.HazardMessageLoss, "let consumers empty it first",
			"has a delivery limit that no policy can lift; an interrupted move spends one delivery, and a message on its last is dropped or dead-lettered")
	}
}

func (q queueAssessor) checkConsumers() {
	switch unacked := known(q.activity.Unacked); {
	case known(q.activity.Consumers) == 1 && q.at.mayHaveGhost() && q.facts.consumers == nil:
		q.refuse(topology.HazardConsumers, "stop it meanwhile, or bring that node back",
			"has 1 consumer, which replacing it would cancel; it may be Warren's own, left by a node that went down")
	case q.consumed():
		q.refuse(topology.HazardConsumers, "stop them meanwhile, or "+handOver, "has %s, which replacing it would cancel",
			words.Count(*q.activity.Consumers, "consumer"))
	case unacked > 0 && q.old.Type == topology.Classic && !q.at.underway:
		q.refuse(topology.HazardConsumers, "stop that client meanwhile, or "+handOver, "has %s that a client has taken and not acknowledged",
			words.Count(unacked, "message"))
	}
	if shovel, certain, found := q.shovel(source); certain || found && q.consumed() {
		q.refuse(topology.CodeUnsafe, "remove the shovel meanwhile", "is read by %s, which would declare it again with its own arguments", shovel)
	}
}

func (q queueAssessor) signOfDirectPublishers(bound bool) string {
	busy := known(q.activity.Messages) > 0 || q.consumed()
	switch shovel, _, found := q.shovel(destination); {
	case len(q.facts.byName[q.id]) > 0:
		return "takes the dead letters of " + words.Some(q.facts.byName[q.id]) + " through the default exchange"
	case found:
		return "is published to by " + shovel.String()
	case busy && !bound:
		return "is in use and has no bindings, so its messages come through the default exchange"
	case busy && q.facts.Publishing[""]:
		return "is in use, and messages are being published to the vhost's default exchange"
	default:
		return ""
	}
}

// assessFinish covers a job that only has to give back what its holders have.
func (q queueAssessor) assessFinish() {
	messages, _ := q.held()
	messages -= known(q.activity.Messages)
	ttl, twin := q.at.twinTTL()
	switch {
	case twin && !q.consumed() && !q.live.Activity[q.at.live.ID()].Empty():
		q.Wait, q.Pending = ttl, q.at.open
		q.note("the twin's messages expire on time; finishes in %s at most", words.About(ttl))
	case messages > 0:
		q.note("moves %s from the holding queues into it", words.Count(messages, "message"))
	}
}

// checkHolders finds the policies that would reach the holding queues.
func (q queueAssessor) checkHolders() {
	if p := q.threat(true); p != nil && !q.at.underway {
		q.refuse(topology.HazardMessageLoss, "keep names that start with "+topology.OwnPrefix+" out of its pattern",
			"needs holding queues, and %s would let them expire, drop or refuse messages", p.ID())
	}
	p := q.threat(false)
	switch shielded := q.live.Objects.Has(shield(q.vhost).ID()); {
	case p == nil:
	case (q.at.live != nil || q.at.backlog != nil) && !shielded && !q.live.Objects.Has(p.ID()):
		q.refuse(topology.CodeUnsafe, "finish the replacement first, and add the policy with a later apply",
			"has messages in holding queues, which the new %s would reach", p.ID())
	default:
		q.needPolicymaker("to keep " + p.ID().String() + " off its holding queues")
	}
}

func (q queueAssessor) checkBroker() {
	for _, queue := range q.at.queues() {
		if running, listed := q.facts.Running[queue.Name]; listed && !running {
			q.add(refusal(topology.CodeUnsafe, q.id, queue.ID().String()+" is not running, so its messages cannot be counted or moved",
				"bring its node back, or wait until it has elected a leader"))
			break
		}
	}
	if q.facts.alarm {
		q.refuse(topology.CodeUnsafe, "apply again once the alarm has cleared", "cannot be replaced while the broker has a memory or disk alarm, which blocks publishing")
	}
	if room := q.facts.room; room != nil && *room < q.facts.needed && !q.at.underway {
		q.refuse(topology.CodeUnsafe, "raise the limit first, or replace fewer queues at once",
			"needs holding queues: the replacements take room for %s, and the vhost's max-queues leaves %d", words.Count(q.facts.needed, "queue"), max(*room, 0))
	}
}
