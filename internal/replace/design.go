package replace

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/units"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

const (
	// unlimited stands in for no limit. A delivery limit of -1 drops a message at its first requeue on RabbitMQ 3.13.
	unlimited = topology.Int(math.MaxInt32)
	// topPriority beats the policies that people write.
	topPriority = math.MaxInt32
)

// design is how a queue is replaced. It follows from the effective settings, and plan and apply share it.
type design struct {
	parts
	old, target topology.Queue
	was, will   route.Settings
	before      *route.Model
	after       *route.Model
}

func newDesign(job Job, at site, before, after *route.Model) design {
	d := design{parts: at.parts, before: before, after: after}
	d.old, _ = job.Old.(topology.Queue)
	d.target, _ = job.New.(topology.Queue)
	if at.queue != nil {
		d.old = *at.queue
	}
	d.was, d.will = settingsOf(d.old, before), settingsOf(d.target, after)
	return d
}

// settingsOf returns the settings that an object has, or would have, under the model's policies.
func settingsOf(r topology.Resource, model *route.Model) route.Settings {
	state := topology.NewState(r)
	for _, match := range slices.Concat(model.Matching(r.ID(), false), model.Matching(r.ID(), true)) {
		if !isOwn(match.Policy.Name) {
			state.Add(*match.Policy)
		}
	}
	return route.New(state, route.Options{}).Effective(r.ID())
}

func isDelay(s route.Settings) bool { return s.TTL.Possible() && s.DeadLetterExchange.Possible() }

func uncertain(s route.Settings) bool {
	return s.TTL.Uncertain || s.DeadLetterExchange.Uncertain || s.DeadLetterKey.Uncertain
}

// holder keeps messages for a while. It is replicated if they were, or will be.
func (d design) holder(r role) topology.Queue {
	q := topology.Queue{VHost: d.vhost, Name: d.name(r), Type: topology.Classic, Durable: true, Arguments: topology.Table{
		// Under an operator's length limit, a full holder must refuse a message and not drop one.
		topology.ArgOverflow: topology.String(topology.OverflowRejectPublish),
	}}
	mirrored := func(p *topology.Policy) bool { return p != nil && p.Definition["ha-mode"] != nil }
	if d.old.Type != topology.Classic || d.target.Type != topology.Classic || mirrored(d.was.Policy) || mirrored(d.was.OperatorPolicy) {
		q.Type, q.Arguments[topology.ArgDeliveryLimit] = topology.Quorum, unlimited
	}
	return q
}

// liveHolder takes what arrives while the gate is closed. A message's own expiration keeps running there, so it
// dead-letters as the queue does.
func (d design) liveHolder() topology.Queue {
	q, like := d.holder(roleLive), d.will
	if !like.DeadLetterExchange.Set {
		like = d.was
	}
	setDeadLetter(q.Arguments, like)
	return q
}

// twin is the new delay queue under another name. No policy meant for the queue reaches it, so it has their settings
// as arguments.
func (d design) twin() topology.Queue {
	q := d.target
	q.Name, q.Durable, q.AutoDelete = d.name(roleLive), true, false
	q.Arguments = q.Arguments.With(topology.Table{topology.ArgMessageTTL: topology.Int(d.will.TTL.Value.Milliseconds())})
	delete(q.Arguments, topology.ArgExpires)
	delete(q.Arguments, topology.ArgSingleActiveConsumer)
	setDeadLetter(q.Arguments, d.will)
	for key, limit := range map[string]route.Setting[int64]{topology.ArgMaxLength: d.will.MaxLength, topology.ArgMaxLengthBytes: d.will.MaxLengthBytes} {
		if limit.Set {
			q.Arguments[key] = topology.Int(limit.Value)
		}
	}
	if d.will.Overflow.Set {
		q.Arguments[topology.ArgOverflow] = topology.String(d.will.Overflow.Value)
	}
	return q
}

func setDeadLetter(arguments topology.Table, like route.Settings) {
	if !like.DeadLetterExchange.Set {
		return
	}
	arguments[topology.ArgDeadLetterExchange] = topology.String(like.DeadLetterExchange.Value)
	if like.DeadLetterKey.Set {
		arguments[topology.ArgDeadLetterRoutingKey] = topology.String(like.DeadLetterKey.Value)
	}
	if like.AtLeastOnce.Value {
		arguments[topology.ArgDeadLetterStrategy] = topology.String(topology.AtLeastOnce)
	}
}

// threat returns a policy, or an operator policy, that could make a holder of the job drop or misroute messages.
func (d design) threat(operator bool) *topology.Policy {
	harmful := []string{"message-ttl", "expires", "max-length", "max-length-bytes"}
	if !operator {
		harmful = append(harmful, "delivery-limit", "overflow", "dead-letter-exchange", "dead-letter-routing-key")
	}
	for _, model := range []*route.Model{d.after, d.before} { // a policy that the plan deletes goes only afterwards
		for _, r := range []role{roleLive, roleBacklog} {
			for _, match := range model.Matching(d.queue(r), operator) {
				p := match.Policy
				if !isOwn(p.Name) && (route.Targets(p, topology.Classic) || route.Targets(p, topology.Quorum)) &&
					slices.ContainsFunc(harmful, func(key string) bool { return p.Definition[key] != nil }) {
					return p
				}
			}
		}
	}
	return nil
}

// overriding returns a policy that adds settings to one object, and keeps those of the policy that it displaces.
func (p parts) overriding(object topology.ID, displaced *topology.Policy, settings topology.Table) topology.Policy {
	policy := p.override()
	policy.Pattern, policy.Priority = "^"+regexp.QuoteMeta(object.Name)+"$", topPriority
	policy.ApplyTo = topology.ApplyTo(object.Kind + "s")
	policy.Definition = cmp.Or(displaced, &topology.Policy{}).Definition.With(settings)
	return policy
}

// spendsDeliveries reports whether an interrupted move brings messages of the old queue closer to a delivery limit.
func (d design) spendsDeliveries(version topology.Version) bool {
	return d.old.Type == topology.Quorum &&
		(d.was.DeliveryLimit.Possible() && d.was.DeliveryLimit.Value >= 0 || !d.was.DeliveryLimit.Set && version.AtLeast(4, 0))
}

// canLiftDeliveryLimit reports whether a policy of Warren's would take the limit off.
func (d design) canLiftDeliveryLimit() bool {
	operator := d.was.OperatorPolicy
	return d.old.Arguments[topology.ArgDeliveryLimit] == nil && len(d.was.Uncertain) == 0 &&
		(operator == nil || operator.Definition["delivery-limit"] == nil)
}

// overflow finds that the new queue has no room for messages which the old one would have kept.
func (d design) overflow(messages, bytes int64) topology.Findings {
	rejects := func(s route.Settings) bool {
		return strings.HasPrefix(s.Overflow.Value, topology.OverflowRejectPublish)
	}
	exceeds := func(held int64, was, will route.Setting[int64]) bool {
		unchanged := was.Set && was.Value <= will.Value && (rejects(d.will) || !rejects(d.was))
		return will.Set && held > will.Value && !unchanged
	}
	var problem string
	switch {
	case exceeds(messages, d.was.MaxLength, d.will.MaxLength):
		problem = fmt.Sprintf("%s has %s to move, and the new queue holds at most %s",
			d.target.ID(), words.Count(messages, "message"), humanize.Comma(d.will.MaxLength.Value))
	case exceeds(bytes, d.was.MaxLengthBytes, d.will.MaxLengthBytes):
		problem = fmt.Sprintf("%s has %s to move, and the new queue holds at most %s",
			d.target.ID(), words.Count(bytes, "byte"), units.FormatSize(d.will.MaxLengthBytes.Value))
	default:
		return nil
	}
	const fix = "let consumers work the backlog off first, or raise the limit"
	if rejects(d.will) {
		return refusal(topology.CodeUnsafe, d.target.ID(), problem+", so it would refuse the rest", fix)
	}
	return refusal(topology.HazardMessageLoss, d.target.ID(), problem+", so it would drop the oldest", fix)
}

func refusal(code topology.Code, object topology.ID, message, fix string) topology.Findings {
	return topology.Findings{{Code: code, Severity: topology.SeverityError, Object: object, Message: message, Fix: fix}}
}
