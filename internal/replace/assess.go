package replace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// Assess says what a job would do, and why it should not. Live is the broker as it is, with the counts of Old and of
// what [Underway] watches. Before and after are models of the folded view and of the end state.
func Assess(job Job, live *topology.Snapshot, before, after *route.Model, facts Facts) Assessment {
	a := &assessor{job: job, id: job.New.ID(), live: live, before: before, after: after, now: facts.now}
	a.unfolded, a.facts = cmp.Or(facts.live, before), facts.vhosts[job.vhost()]
	if a.online = a.facts != nil; !a.online {
		a.facts = &vhostFacts{}
	}
	a.journal, a.underway = journalOf(job, live.Objects)
	switch {
	case a.journal.Format > journalFormat:
		a.Findings = laterRelease(a.id)
	case job.isSwitch():
		a.assessSwitch()
	case a.id.Kind == topology.KindExchange:
		a.assessExchange()
	default:
		a.assessQueue()
	}
	return a.Assessment
}

type assessor struct {
	Assessment
	job           Job
	id            topology.ID
	live          *topology.Snapshot
	before, after *route.Model
	unfolded      *route.Model
	journal       journal
	underway      bool
	online        bool
	now           time.Time
	facts         *vhostFacts
}

func laterRelease(object topology.ID) topology.Findings {
	return refusal(topology.CodeUnsafe, object, fmt.Sprintf("a later release of Warren began to replace %s", object), "finish it with that release")
}

func (a *assessor) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// refuse adds a finding, unless the job was begun with the consent for it. The message follows the object's name.
func (a *assessor) refuse(code topology.Code, fix, format string, args ...any) {
	a.add(refusal(code, a.id, a.id.String()+" "+fmt.Sprintf(format, args...), fix))
}

func (a *assessor) add(findings topology.Findings) {
	for _, f := range findings {
		if !a.journal.allows(f.Code) {
			a.Findings = append(a.Findings, f)
		}
	}
}

func (a *assessor) needPolicymaker(why string) {
	if account := a.live.Broker.Account; a.online && !account.HasTag(topology.TagPolicymaker) {
		a.refuse(topology.CodeAccess, "give the account the policymaker tag, or use one that has it",
			"needs a temporary policy %s, which %s may not set", why, account.ID())
	}
}

func (a *assessor) assessSwitch() {
	a.note("new messages switch from %s to %s in one flip; none is lost or duplicated", a.job.Old.ID(), a.id)
	for _, b := range a.job.Unbind {
		if source, known := a.before.Exchange(b.From()); known && !isStandard(source.Type) {
			a.note("%s is a plugin's, so its route cannot flip: for a moment it leads to both", b.From())
		}
	}
}

func isStandard(t topology.ExchangeType) bool {
	return t == topology.Direct || t == topology.Fanout || t == topology.Topic || t == topology.Headers
}

// checkBindings finds the bindings that a copy cannot stand in for.
func (a *assessor) checkBindings(bindings []topology.Binding, wayOut string) {
	for _, b := range bindings {
		source, known := a.before.Exchange(b.From())
		switch {
		case known && !isStandard(source.Type) && b.From() != a.id:
			a.refuse(topology.CodeUnsafe, wayOut, "is bound to %s, whose type %s would route differently while the binding is moved",
				b.From(), words.Quote(string(source.Type)))
			return
		case source.Type == topology.Headers && slices.ContainsFunc(b.Arguments.Keys(), func(key string) bool { return mangled(b.Arguments[key]) }):
			a.refuse(topology.CodeUnsafe, "have its owner remove the binding first, and make it again afterwards",
				"has a binding whose arguments the management API cannot show exactly, so it cannot be restored: %s", b.ID().Label())
			return
		}
	}
}

// mangled recognises how the management API writes binary and void values.
func mangled(v topology.Value) bool {
	text, _ := v.(topology.String)
	return text == "undefined" || strings.HasPrefix(string(text), "Not UTF-8, base64 is: ")
}

func (a *assessor) checkTransactions() {
	if n := a.facts.Transactional; n > 0 {
		a.refuse(topology.HazardDirectPublishers, "stop those publishers meanwhile",
			"shares its vhost with %s in transaction mode; a transaction that spans the replacement fails or loses its messages",
			words.Count(n, "channel"))
	}
}

func (a *assessor) checkFederation(s route.Settings, wayOut string) {
	if p := s.Policy; p != nil && (p.Definition["federation-upstream"] != nil || p.Definition["federation-upstream-set"] != nil) {
		a.refuse(topology.CodeUnsafe, wayOut, "is federated by %s, and its links would go on using it meanwhile", p.ID())
	}
}

// shovel returns a shovel that reads from the object, or writes to it. One that names a host may mean this broker.
func (a *assessor) shovel(end func(*route.Shovel) route.End) (shovel topology.ID, certain, found bool) {
	for _, s := range a.facts.shovels {
		if end(s).Object == a.id && !certain {
			shovel, certain, found = s.ID, end(s).Host == "", true
		}
	}
	return shovel, certain, found
}

func source(s *route.Shovel) route.End      { return s.From }
func destination(s *route.Shovel) route.End { return s.To }

// noteKept lists the bindings that come back, whoever owns them.
func (a *assessor) noteKept(bindings []topology.Binding) {
	const shown = 20
	kept := without(bindings, a.job.Unbind)
	for _, b := range kept[:min(len(kept), shown)] {
		a.note("keeps binding %s", b.ID().Label())
	}
	if len(kept) > shown {
		a.note("keeps %s", words.Count(len(kept)-shown, "more binding"))
	}
}
