// Package lint finds what RabbitMQ accepts but nobody can have meant: routes that end nowhere, policies that do not
// apply, features that are gone. A finding is an error only where refusal or loss is certain.
package lint

import (
	"fmt"
	"slices"
	"sync"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// Options say what is known about the broker.
type Options struct {
	Version topology.Version
	// Model is, in a plan, the broker as it will be after apply. It is nil offline.
	Model *route.Model
}

type rule struct {
	code  topology.Code
	check func(*linter)
}

func rules() []rule {
	return []rule{
		{"dead-letter-missing", deadLetterMissing},
		{"dead-letter-unbound", deadLetterUnbound},
		{"dead-letter-key", deadLetterKey},
		{"expiry-cycle", expiryCycle},
		{"retry-cycle", retryCycle},
		{"alternate-missing", alternateMissing},
		{"alternate-unbound", alternateUnbound},
		{"ttl-discards", ttlDiscards},
		{"limit-discards", limitDiscards},
		{"expires-early", expiresEarly},
		{"at-least-once", atLeastOnce},
		{"long-delay", longDelay},
		{"transient-path", transientPath},
		{"literal-wildcard", literalWildcard},
		{"ignored-key", ignoredKey},
		{"ignored-arguments", ignoredArguments},
		{"policy-tie", policyTie},
		{"policy-shadowed", policyShadowed},
		{"policy-skips-type", policySkipsType},
		{"policy-overridden", policyOverridden},
		{"argument-overridden", argumentOverridden},
		{"policy-unpredictable", policyUnpredictable},
		{"invalid-pattern", invalidPattern},
		{"unknown-user", unknownUser},
		{"upstream-missing", upstreamMissing},
		{"mirroring", mirroring},
		{"transient-queue", transientQueue},
		{"delayed-message-plugin", delayedMessagePlugin},
		{"removed-setting", removedSetting},
	}
}

// Codes lists the codes of the rules.
func Codes() []topology.Code {
	var codes []topology.Code
	for _, r := range rules() {
		codes = append(codes, r.code)
	}
	return codes
}

// Check lints the objects that a spec declares. The findings are not yet judged: see [topology.Spec.Judge].
func Check(s *topology.Spec, opts Options) topology.Findings {
	l := &linter{
		spec: s, model: opts.Model, version: opts.Version, offline: opts.Model == nil, reported: map[reportKey]int{},
		exchanges: topology.All[topology.Exchange](s.Objects), policies: topology.All[topology.Policy](s.Objects),
		bindings: sync.OnceValue(func() []topology.Binding { return topology.All[topology.Binding](s.Objects) }),
	}
	go l.bindings() // The longest list is sorted while the rules on queues run.
	if l.offline {
		l.model = route.OfSpec(s, opts.Version)
	}
	declared := topology.All[topology.Queue](s.Objects)
	l.queues = make([]*queue, len(declared))
	for i, q := range declared {
		l.queues[i] = &queue{Queue: q, Settings: l.model.Effective(q.ID())}
	}
	for _, r := range rules() {
		l.code = r.code
		r.check(l)
	}
	return l.findings
}

// queue is a declared queue with its effective settings.
type queue struct {
	Queue topology.Queue
	route.Settings
}

func (q *queue) id() topology.ID { return q.Queue.ID() }

type linter struct {
	spec    *topology.Spec
	model   *route.Model
	version topology.Version
	offline bool

	queues    []*queue
	exchanges []topology.Exchange
	bindings  func() []topology.Binding
	policies  []topology.Policy
	contests  []contest
	takers    map[*topology.Policy]bool // whether a policy fits any queue

	code     topology.Code // of the rule that is running
	findings topology.Findings
	reported map[reportKey]int
}

type reportKey struct {
	code   topology.Code
	object topology.ID
}

// place is the field of an object that a finding is about.
type place struct {
	object topology.ID
	field  string
}

func (l *linter) owns(id topology.ID) bool { return l.spec.Objects.Has(id) }

func (l *linter) delayOf(id topology.ID) string { return l.spec.Declarations[id].Delay }

// name names an object in a message. A delay stands for its parts.
func (l *linter) name(id topology.ID) string {
	if delay := l.delayOf(id); delay != "" {
		return "delay " + words.Quote(delay)
	}
	return route.Name(id)
}

// origin returns where a setting of an object was written: in one of the spec's policies, or else on the object.
func (l *linter) origin(id topology.ID, argument string, policy *topology.Policy) place {
	if policy != nil && l.owns(policy.ID()) && !slices.Contains(l.spec.Declarations[id].Allow, l.code) {
		return place{policy.ID(), "definition." + policyKey(argument)}
	}
	return place{id, topology.ArgumentField(argument)}
}

// by says which policy a setting comes from, if any.
func by(policy *topology.Policy) string {
	if policy == nil {
		return ""
	}
	return fmt.Sprintf(" (by %s)", policy.ID())
}

func (l *linter) fail(at place, message, fix string) {
	l.report(topology.SeverityError, at, message, fix)
}

func (l *linter) warn(at place, message, fix string) {
	l.report(topology.SeverityWarning, at, message, fix)
}

func errorIf(certain bool) topology.Severity {
	if certain {
		return topology.SeverityError
	}
	return topology.SeverityWarning
}

// report keeps one finding for each code and object: the first of the gravest.
func (l *linter) report(severity topology.Severity, at place, message, fix string) {
	declaration := l.spec.Declarations[at.object]
	if declaration.Delay != "" {
		at.object = topology.ExchangeID(at.object.VHost, declaration.Delay)
	}
	finding := topology.Finding{
		Code: l.code, Severity: severity, Object: at.object, Position: declaration.At(at.field), Message: message, Fix: fix,
	}
	key := reportKey{l.code, at.object}
	if i, ok := l.reported[key]; !ok {
		l.reported[key] = len(l.findings)
		l.findings = append(l.findings, finding)
	} else if severity == topology.SeverityError && l.findings[i].Severity != severity {
		l.findings[i] = finding
	}
}

// declareIt is the fix for a reference to something that is not there.
func (l *linter) declareIt() string {
	if l.offline {
		return "declare it, with external: true if it is someone else's"
	}
	return "declare it, or correct the name"
}

// bindIt completes the fix for a route that ends nowhere. Offline, the bindings of other specs cannot be seen.
func (l *linter) bindIt(fix string) string {
	if l.offline {
		return fmt.Sprintf("%s; if the binding is another spec's, add allow: [%s]", fix, l.code)
	}
	return fix
}
