package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/units"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// findPolicyRisks compares a queue's effective settings before and after the plan's policy changes.
func (d *draft) findPolicyRisks(queue topology.Queue) {
	id := queue.ID()
	before, after := d.before().Effective(id), d.after().Effective(id)
	changed := d.changedPolicies(after, before)
	if len(changed) == 0 {
		return
	}
	for _, possible := range d.possibleSettings(queue, before, after) {
		for _, e := range policyEffects(queue, before, possible) {
			r := e.risk
			r.object, r.queue, r.changes = changed[0], queue, changed
			r.harm = func(a topology.Activity) string {
				if !e.when(a) {
					return ""
				}
				return fmt.Sprintf("%s %s, and the change to %s %s", id, holding(a), changed[0], e.outcome)
			}
			d.risks = append(d.risks, r)
		}
	}
}

// policyEffect is what new settings do to a queue's messages, when its counts are such.
type policyEffect struct {
	risk    risk
	when    func(topology.Activity) bool
	outcome string
}

func policyEffects(queue topology.Queue, before, after route.Settings) (effects []policyEffect) {
	add := func(r risk, when func(topology.Activity) bool, outcome string) {
		effects = append(effects, policyEffect{r, when, outcome})
	}
	loss := risk{code: topology.HazardMessageLoss, fix: drainFirst}
	notEmpty := func(a topology.Activity) bool { return !a.Empty() }

	if queue.Type == topology.Stream {
		if shorterRetention(queue, before, after) {
			add(risk{code: topology.HazardMessageLoss}, func(topology.Activity) bool { return true }, "would shorten what the stream keeps")
		}
		return effects
	}
	// A limit that was never enforced on what is queued starts to be once the overflow turns to drop-head.
	newlyDrops := dropsHead(after) && !dropsHead(before)
	if limit := after.MaxLength; dropsHead(after) && limit.Set && (lowered(before.MaxLength, limit) || newlyDrops) {
		add(loss, func(a topology.Activity) bool { return a.Messages == nil || *a.Messages > limit.Value },
			"would cut it to "+words.Count(limit.Value, "message"))
	}
	if limit := after.MaxLengthBytes; dropsHead(after) && limit.Set && (lowered(before.MaxLengthBytes, limit) || newlyDrops) {
		// The size is a statistic, so zero beside a message only means that it is old.
		add(loss, func(a topology.Activity) bool {
			return !a.Empty() && (a.Bytes == nil || *a.Bytes == 0 || *a.Bytes > limit.Value)
		}, "would cut it to "+units.FormatSize(limit.Value)+" of messages")
	}
	if lowered(before.Expires, after.Expires) {
		add(loss, notEmpty, "would delete it, messages and all, after "+units.FormatDuration(after.Expires.Value)+" without a consumer")
	}
	if mayHoldDeadLetters(before) && !after.AtLeastOnce.Value {
		add(loss, notEmpty, "would end at-least-once dead-lettering, which discards the dead letters not yet delivered")
	}
	if lowered(before.TTL, after.TTL) {
		add(risk{code: topology.CodeOldDeadlines, warning: true}, notEmpty,
			"sets a TTL of "+units.FormatDuration(after.TTL.Value)+" only for new ones: the old keep their deadline, and hold up those behind them")
	}
	return effects
}

// changedPolicies lists, once each, the policies behind these settings that the plan changes.
func (d *draft) changedPolicies(after, before route.Settings) []topology.ID {
	var changed []topology.ID
	for _, policy := range slices.Concat(policiesOf(after), policiesOf(before)) {
		if d.changes[policy.ID()] != nil && !slices.Contains(changed, policy.ID()) {
			changed = append(changed, policy.ID())
		}
	}
	return changed
}

// possibleSettings returns the settings that the queue gets under each policy that may apply to it, if only for a moment.
// A pattern that cannot be evaluated counts as one that matches.
func (d *draft) possibleSettings(queue topology.Queue, before, after route.Settings) []route.Settings {
	candidates := slices.Clone(after.Uncertain)
	for _, winner := range []*topology.Policy{before.Policy, before.OperatorPolicy} {
		if winner == nil || !d.does(Update, winner.ID()) {
			continue
		}
		// Between this update and the write of the policy that takes over, a weaker one has its turn.
		updated, _ := d.changes[winner.ID()].New.(topology.Policy)
		stays := slices.ContainsFunc(policiesOf(after), func(p *topology.Policy) bool { return p.ID() == winner.ID() })
		if !stays || updated.Priority < winner.Priority {
			for _, match := range d.before().Matching(queue.ID(), winner.Operator) {
				candidates = append(candidates, match.Policy)
			}
		}
	}
	possible := []route.Settings{after}
	for _, candidate := range candidates {
		state := topology.NewState(queue)
		for _, policy := range []*topology.Policy{after.Policy, after.OperatorPolicy, candidate} {
			if policy != nil && (policy == candidate || policy.Operator != candidate.Operator) {
				matching := *policy
				matching.Pattern = ""
				state.Add(matching)
			}
		}
		possible = append(possible, d.model(state).Effective(queue.ID()))
	}
	return possible
}

// lowered reports whether a limit is new or smaller.
func lowered[T int64 | time.Duration](before, after route.Setting[T]) bool {
	return after.Set && (!before.Known() || after.Value < before.Value)
}

// dropsHead reports whether a full queue makes room, which it also does at once when its limit is lowered.
func dropsHead(s route.Settings) bool {
	rejects := s.Overflow.Value == topology.OverflowRejectPublish ||
		s.Overflow.Value == topology.OverflowRejectPublishDLX && s.Type == topology.Classic
	return !s.Overflow.Known() || !rejects
}

func mayHoldDeadLetters(s route.Settings) bool { return s.AtLeastOnce.Value || s.AtLeastOnce.Uncertain }

func shorterRetention(stream topology.Queue, before, after route.Settings) bool {
	was, limited := maxAge(stream, before)
	will, willBeLimited := maxAge(stream, after)
	return lowered(before.MaxLengthBytes, after.MaxLengthBytes) || willBeLimited && (!limited || will < was)
}

// maxAge is how long a stream keeps messages. Unlike elsewhere, the policy wins over the argument.
func maxAge(stream topology.Queue, s route.Settings) (time.Duration, bool) {
	text, set := stream.Arguments.Text(topology.ArgMaxAge)
	if s.Policy != nil {
		if byPolicy, ok := s.Policy.Definition.Text("max-age"); ok {
			text, set = byPolicy, true
		}
	}
	age, _ := units.ParseMaxAge(text)
	return age, set
}
