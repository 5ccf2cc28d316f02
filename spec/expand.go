package spec

import (
	"reflect"
	"slices"

	"github.com/warren/warren/topology"
)

// addDelays expands the delays. A target may be another delay, so the targets are checked when all are there.
func (a *assembler) addDelays(documents []*document) {
	first := map[topology.ID]*delayEntry{}
	var distinct []*delayEntry
	for _, doc := range documents {
		for i := range doc.delays {
			d := &doc.delays[i]
			d.delay.To.External = a.Declarations[targetOf(d.delay)].Mode == topology.External
			switch earlier := first[d.id]; {
			case d.faulty:
				a.faulty[d.id] = true
			case earlier == nil:
				first[d.id], distinct = d, append(distinct, d)
			case reflect.DeepEqual(earlier.delay, d.delay):
				earlier.Allow = union(earlier.Allow, d.Allow)
			default:
				a.fail(&d.entry, "", "it is declared differently at "+earlier.Position.String(), "remove one, or make them identical")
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

// partFields maps the fields of a delay to the fields of its queues that they decide.
var partFields = map[string]string{
	"after": "message_ttl", "up_to": "message_ttl", "to": "dead_letter.exchange", "to.routing_key": "dead_letter.routing_key",
}

func (a *assembler) expand(d *delayEntry) {
	a.Delays = append(a.Delays, d.delay)
	declaration := d.Declaration
	for _, source := range d.Fields {
		if source.Name = partFields[source.Name]; source.Name != "" {
			declaration.Fields = append(declaration.Fields, source)
		}
	}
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
		a.fail(&d.entry, "to", "it leads into itself", "")
	case to.Queue != "" && to.External && to.RoutingKey != nil:
		a.fail(&d.entry, "to.routing_key", "an external queue is reached with its name as the routing key", "remove routing_key")
	default:
		a.need(&d.entry, "to", id)
	}
}
