package lint_test

import (
	"fmt"
	"testing"

	"github.com/warren/warren/internal/lint"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// shape is a large topology, in which every queue has a TTL, two bindings and one dead-letter exchange in common.
// Its keys are formats for the queue's number.
type shape struct {
	exchange           topology.ExchangeType
	bound, deadLetters string
	policy             string
}

func (s shape) spec(queues int) *topology.Spec {
	objects := []topology.Resource{
		topology.Exchange{VHost: "/", Name: "in", Type: topology.Topic, Durable: true},
		topology.Exchange{VHost: "/", Name: "dead", Type: s.exchange, Durable: true},
	}
	for i := range queues {
		q := topology.Queue{VHost: "/", Name: fmt.Sprintf("shop.service%d.jobs", i), Durable: true, Arguments: topology.Table{
			topology.ArgMessageTTL: topology.Int(1000), topology.ArgDeadLetterExchange: topology.String("dead"),
		}}
		if s.deadLetters != "" {
			q.Arguments[topology.ArgDeadLetterRoutingKey] = topology.String(fmt.Sprintf(s.deadLetters, i+1))
		}
		out := topology.Binding{VHost: "/", Source: "dead", Destination: q.Name, RoutingKey: fmt.Sprintf(s.bound, i)}
		if s.exchange == topology.Headers {
			out.RoutingKey, out.Arguments = "", topology.Table{"kind": topology.String("job"), "service": topology.Int(i)}
		}
		objects = append(objects, q, out, topology.Binding{VHost: "/", Source: "in", Destination: q.Name, RoutingKey: fmt.Sprintf("#.s%d", i)})
		if s.policy != "" && i%10 == 0 {
			objects = append(objects, topology.Policy{
				VHost: "/", Name: fmt.Sprint("p", i), Pattern: fmt.Sprintf(s.policy, i), Priority: int64(i), Definition: topology.Table{"max-length": topology.Int(9)},
			})
		}
	}
	return topology.NewSpec(objects...)
}

func eachShape(b *testing.B, run func(*testing.B, *topology.Spec)) {
	for _, s := range []struct {
		name string
		shape
	}{
		{"chain", shape{topology.Topic, "dead.s%d.#", "dead.s%d", ""}},
		{"inherited-keys", shape{topology.Topic, "d%[1]d.t%[1]d", "", ""}},
		{"all-to-all", shape{topology.Fanout, "%d", "k%d", ""}},
		{"headers", shape{topology.Headers, "%d", "k%d", ""}},
		{"policies", shape{topology.Direct, "s%d", "s%d", `^shop\.(service|app)%d\.`}},
	} {
		for _, queues := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", s.name, queues), func(b *testing.B) { run(b, s.spec(queues)) })
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	eachShape(b, func(b *testing.B, s *topology.Spec) {
		for b.Loop() {
			_ = lint.Check(s, lint.Options{})
		}
	})
}

func BenchmarkCuts(b *testing.B) {
	eachShape(b, func(b *testing.B, s *topology.Spec) {
		after := topology.State{}
		for i, r := range topology.All[topology.Resource](s.Objects) {
			if r.ID().Kind != topology.KindBinding || i%2 == 0 {
				after.Add(r)
			}
		}
		for b.Loop() {
			route.Cuts(route.New(s.Objects, route.Options{}), route.New(after, route.Options{}))
		}
	})
}
