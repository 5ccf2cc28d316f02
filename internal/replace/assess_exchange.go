package replace

import (
	"slices"

	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

const renameExchange = "declare the new exchange under another name, and move its publishers there"

func (a *assessor) assessExchange() {
	old, exists := topology.Get[topology.Exchange](a.live.Objects, a.id)
	target, _ := a.job.New.(topology.Exchange)
	bindings := slices.Concat(a.before.Into(a.id), a.before.From(a.id))
	a.needPolicymaker("to catch what arrives while it is declared anew")
	if a.underway && (!exists || same(old, target)) {
		a.note("only its bindings are left to restore")
		return
	}
	if !exists {
		old, _ = a.job.Old.(topology.Exchange)
	}
	a.note("does not exist for some milliseconds: a publisher's channel closes with 404, and it must resend what was not confirmed")
	a.noteKept(bindings)
	if a.online && target.Type == topology.Topic && a.live.Broker.Version.AtLeast(4, 0) && !a.live.Broker.Account.HasTag(topology.TagAdministrator) {
		a.note("the broker may delete topic permissions on it, and only an administrator's apply sees and restores them")
	}
	for _, e := range []topology.Exchange{old, target} {
		if !isStandard(e.Type) {
			a.refuse(topology.CodeUnsafe, renameExchange, "cannot be replaced from or to the plugin type %s, which may hold messages or state",
				words.Quote(string(e.Type)))
			return
		}
		if e.AutoDelete {
			a.refuse(topology.CodeUnsafe, renameExchange, "is or would be auto-delete, so it could vanish while its bindings are moved")
			return
		}
	}
	a.checkBindings(bindings, renameExchange)
	for _, b := range bindings {
		if queue, _ := topology.Get[topology.Queue](a.live.Objects, b.To()); queue.Exclusive {
			a.refuse(topology.CodeUnsafe, "stop that client meanwhile, or "+renameExchange,
				"is bound to the exclusive %s, which only its own connection can bind again", queue.ID())
			break
		}
	}
	a.checkFederation(settingsOf(old, a.before), renameExchange)
	a.checkTransactions()
	a.checkExchangePublishers(old, target)
	a.checkFeeders()
}

func (a *assessor) checkExchangePublishers(old, target topology.Exchange) {
	const fix = "pause them meanwhile, or make sure that they use confirms and resend"
	if shovel, _, found := a.shovel(destination); found {
		a.refuse(topology.HazardDirectPublishers, fix, "is published to by %s", shovel)
	} else if a.facts.Publishing[a.id.Name] {
		a.refuse(topology.HazardDirectPublishers, fix, "has had publishers in the last minute, whose channels would close while it does not exist")
	}
	if old.Arguments[topology.ArgAlternateExchange] != nil || target.Arguments[topology.ArgAlternateExchange] != nil {
		a.refuse(topology.HazardDirectPublishers, "set the alternate exchange by policy, which needs no replacement, or pause the publishers",
			"has an alternate exchange as an argument, so for some milliseconds messages would go there and not to their queues")
	}
}

// checkFeeders looks at what the broker itself sends to the exchange, and drops while that does not exist.
func (a *assessor) checkFeeders() {
	var atRisk, holding, retrying []topology.ID
	for _, id := range a.unfolded.DeadLettering(a.id) {
		switch activity, counted := a.facts.feeders[id]; {
		case a.unfolded.Effective(id).AtLeastOnce.Value:
			retrying = append(retrying, id)
		case counted && !activity.Empty():
			holding = append(holding, id)
			fallthrough
		default:
			atRisk = append(atRisk, id)
		}
	}
	if len(atRisk) > 0 {
		a.note("at risk in those milliseconds: what expires in or is rejected from %s", words.Some(atRisk))
	}
	if len(retrying) > 0 {
		a.note("a dead letter of %s that falls in that gap is kept, and arrives minutes late", words.Some(retrying))
	}
	if len(holding) > 0 {
		a.refuse(topology.HazardMessageLoss, "wait until they are empty, or make them quorum queues that dead-letter at least once",
			"takes the dead letters of %s, where messages wait; one that leaves while the exchange does not exist is lost", words.Some(holding))
	}
	if falling := a.facts.byName[a.id]; len(falling) > 0 {
		a.refuse(topology.HazardMessageLoss, "pause the publishers meanwhile",
			"is the alternate exchange of %s; what falls through while it does not exist is lost", words.Some(falling))
	}
}
