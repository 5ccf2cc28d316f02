package spec

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/warren/warren/topology"
)

// maxSuggestions bounds the searches for a similar name, each of which reads every name.
const maxSuggestions = 20

func builtin(id topology.ID) (exchange, bool) {
	if id.Kind == topology.KindExchange && strings.HasPrefix(id.Name, "amq.") {
		for _, e := range append(topology.BuiltinExchanges(id.VHost), exchange{Name: "amq.rabbitmq.event"}, exchange{Name: "amq.rabbitmq.log"}) {
			if e.Name == id.Name {
				return e, true
			}
		}
	}
	return exchange{}, false
}

// missing says why an object cannot be referred to, and how to mend that. It returns "" if it can.
func (a *assembler) missing(id topology.ID) (message, fix string) {
	d, declared := a.Declarations[id]
	if _, builtIn := builtin(id); builtIn || a.faulty[id] || declared && d.Mode != topology.Absent {
		return "", ""
	}
	if declared {
		return id.String() + " is marked absent at " + d.Position.String(), "remove one of the two"
	}
	message, fix = id.String()+" is not declared", "declare it, with external: true if it is someone else's"
	if a.suggestions++; a.suggestions > maxSuggestions {
		return message, fix
	}
	var names, vhosts []string
	for other := range a.Declarations {
		switch {
		case other.Kind != id.Kind:
		case other.VHost == id.VHost:
			names = append(names, other.Name)
		case other.Name == id.Name:
			vhosts = append(vhosts, other.VHost)
		}
	}
	if len(vhosts) > 0 {
		return message + " in vhost " + topology.Quote(id.VHost), "vhost " + topology.Quote(slices.Min(vhosts)) + " has one; each document names its own vhost"
	}
	if nearest := topology.DidYouMean(id.Name, slices.Values(names)); nearest != "" {
		fix = nearest + " Otherwise " + fix
	}
	return message, fix
}

func (a *assembler) need(e *entry, field string, id topology.ID) {
	if message, fix := a.missing(id); message != "" {
		a.fail(e, field, message, fix)
	}
}

func (a *assembler) checkReferences(documents []*document) {
	ignored := map[string]func(string) bool{}
	for vhost, scope := range a.Scopes {
		ignored[vhost] = topology.Matcher(scope.Ignore...)
	}
	replaced := map[topology.ID]topology.ID{}
	check := func(e *entry) {
		ignores := ignored[e.id.VHost]
		if ignores == nil {
			ignores = topology.Matcher()
		}
		if !e.faulty && !slices.ContainsFunc(e.problems, func(p topology.Problem) bool { return p.Code == topology.CodeInvalid }) {
			a.checkOwnership(e, ignores)
			a.checkReplaces(e, ignores, replaced)
			if b, ok := e.resource.(topology.Binding); ok && e.Mode == topology.Managed {
				a.checkBinding(e, b)
			}
		}
	}
	for _, d := range documents {
		for i := range d.entries {
			check(&d.entries[i])
		}
		for i := range d.delays {
			check(&d.delays[i].entry)
		}
	}
}

func (a *assembler) checkOwnership(e *entry, ignores func(string) bool) {
	if e.id.VHost != "" && a.Declarations[topology.VHostID(e.id.VHost)].Mode == topology.Absent && e.Mode != topology.Absent {
		a.fail(e, "", "its vhost is marked absent", "remove the object from the spec")
	}
	if e.Mode == topology.External {
		return
	}
	names := []string{e.id.Name}
	if b, ok := e.resource.(topology.Binding); ok {
		names = []string{b.Source, b.Destination}
	} else if topology.Reserved(e.resource, nil) {
		a.fail(e, "name", "it is reserved for RabbitMQ, federation or Warren itself (amq.*, warren.*)", "choose another name")
	}
	if i := slices.IndexFunc(names, ignores); i >= 0 {
		a.fail(e, "name", topology.Quote(names[i])+" matches ignore, so it would never be applied", "narrow the glob, or remove this")
	}
}

func (a *assembler) checkReplaces(e *entry, ignores func(string) bool, replaced map[topology.ID]topology.ID) {
	if e.Replaces == "" || e.Mode != topology.Managed {
		return
	}
	old := queue{VHost: e.id.VHost, Name: e.Replaces}
	declaration, declared := a.Declarations[old.ID()]
	switch rival, taken := replaced[old.ID()]; {
	case old.ID() == e.id:
		a.fail(e, "replaces", "it cannot replace itself", "give the new queue another name, or use allow: [replace]")
	case declared:
		a.fail(e, "replaces", "the queue that it replaces is still declared at "+declaration.Position.String(), "remove that declaration")
	case ignores(old.Name) || topology.Reserved(old, nil):
		a.fail(e, "replaces", "the queue that it replaces is ignored or reserved, and so cannot be changed", "")
	case taken && rival != e.id:
		a.fail(e, "replaces", rival.String()+" replaces the same queue", "remove one")
	}
	replaced[old.ID()] = e.id
}

func (a *assembler) checkBinding(e *entry, b topology.Binding) {
	destination := "queue"
	if b.ToExchange {
		destination = "to_exchange"
	}
	a.need(e, "exchange", b.From())
	a.need(e, destination, b.To())
	source, ok := topology.Get[exchange](a.Objects, b.From())
	if !ok {
		source, _ = builtin(b.From())
	}
	a.report(e, topology.CheckBinding(b, source.Type)...)
	if topology.Reserved(b, nil) {
		a.fail(e, "", "it is reserved for RabbitMQ, federation or Warren itself (amq.*, warren.*)", "remove it")
	}
}

// addDelays expands the delays. A target may be another delay, so the targets are checked when all are there.
func (a *assembler) addDelays(documents []*document) {
	first := map[topology.ID]*delayEntry{}
	var distinct []*delayEntry
	for _, doc := range documents {
		for i := range doc.delays {
			d := &doc.delays[i]
			d.resource = exchange{VHost: d.delay.VHost, Name: d.delay.Name}
			d.delay.To.External = a.Declarations[targetOf(d.delay)].Mode == topology.External
			switch earlier := first[d.id]; {
			case d.faulty:
				a.faulty[d.id] = true
			case earlier == nil:
				first[d.id], distinct = d, append(distinct, d)
			case reflect.DeepEqual(earlier.delay, d.delay):
				earlier.Allow = union(earlier.Allow, d.Allow)
			default:
				a.fail(&d.entry, "", "the delay is declared differently at "+earlier.Position.String(), "remove one, or make them identical")
			}
		}
	}
	for _, d := range distinct {
		if len(a.Declarations) > maxObjects {
			a.fail(&d.entry, "", tooManyObjects(), "")
			return
		}
		a.expand(d)
	}
	for _, d := range distinct {
		a.checkTarget(d)
	}
	slices.SortFunc(a.Delays, func(x, y delay) int {
		return topology.ExchangeID(x.VHost, x.Name).Compare(topology.ExchangeID(y.VHost, y.Name))
	})
}

func targetOf(d delay) topology.ID {
	if d.To.Queue != "" {
		return topology.QueueID(d.VHost, d.To.Queue)
	}
	return topology.ExchangeID(d.VHost, d.To.Exchange)
}

func (a *assembler) expand(d *delayEntry) {
	a.Delays = append(a.Delays, d.delay)
	declaration := d.Declaration
	declaration.Delay = d.delay.Name
	// The parts' fields are written under other names.
	declaration.Fields = append(slices.Clip(declaration.Fields),
		topology.FieldSource{Name: "message_ttl", Position: d.At(map[bool]string{true: "after", false: "up_to"}[d.delay.After != nil])},
		topology.FieldSource{Name: "dead_letter.exchange", Position: d.At("to")},
		topology.FieldSource{Name: "dead_letter.routing_key", Position: d.At("to.routing_key")})
	sound := true
	for _, part := range d.delay.Parts() {
		e := entry{id: part.ID(), resource: part, Declaration: declaration}
		if sound { // the parts share their faults, so one report is enough
			e.problems = topology.Check(part, topology.Version{})
		}
		errors := len(a.findings)
		a.add(&e)
		sound = sound && len(a.findings) == errors
	}
}

func (a *assembler) checkTarget(d *delayEntry) {
	switch to, id := d.delay.To, targetOf(d.delay); {
	case a.Declarations[id].Delay == d.delay.Name:
		a.fail(&d.entry, "to", "the delay leads into itself", "")
	case to.Queue != "" && to.External && to.RoutingKey != nil:
		a.fail(&d.entry, "to.routing_key", "an external queue is reached with its name as the routing key", "remove routing_key")
	case id.Name != "":
		a.need(&d.entry, "to", id)
	}
}

func (a *assembler) addTests(documents []*document) {
	first := map[[2]string]test{}
	for _, d := range documents {
		for _, t := range d.tests {
			key, placeless := [2]string{t.test.VHost, t.test.Name}, t.test
			earlier, repeated := first[key]
			if placeless.Position = earlier.Position; !repeated {
				first[key], a.Tests = t.test, append(a.Tests, t.test)
				a.checkTest(t)
			} else if !reflect.DeepEqual(earlier, placeless) {
				a.findings = append(a.findings, invalid(t.Position, testName(t.test)+": another test has this name at "+earlier.Position.String(), "rename one"))
			}
		}
	}
	slices.SortStableFunc(a.Tests, func(x, y test) int { return strings.Compare(x.VHost, y.VHost) })
}

// checkTest reports unknown names, with which a test could pass by mistake.
func (a *assembler) checkTest(t testEntry) {
	need := func(field string, id topology.ID) {
		if message, fix := a.missing(id); message != "" {
			a.findings = append(a.findings, invalid(t.At(field), testName(t.test)+": "+message, fix))
		}
	}
	if name := t.test.Publish.Exchange; name != "" {
		need("publish.exchange", topology.ExchangeID(t.test.VHost, name))
	}
	if slices.Contains(a.Scopes[t.test.VHost].Kinds, topology.KindShovel) {
		return // a shovel makes queues of its own, and leads to other vhosts
	}
	queues := map[string][]string{"reject": t.test.Reject, "overflow": t.test.Overflow, "never": t.test.Never}
	for _, e := range t.test.Expect {
		queues["expect"] = append(queues["expect"], e.Queue)
	}
	for _, field := range slices.Sorted(maps.Keys(queues)) {
		for _, name := range queues[field] {
			need(field, topology.QueueID(t.test.VHost, name))
		}
	}
}
