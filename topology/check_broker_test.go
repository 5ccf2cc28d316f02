package topology_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/internal/brokertest"
	. "github.com/warren/warren/topology" //nolint:revive // tables of values read better without the prefix
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// referee puts objects on a real broker, and compares its answers with those of Check.
type referee struct {
	*testing.T
	vhost   *brokertest.VHost
	version Version
	count   int
}

func newReferee(t *testing.T) *referee {
	t.Parallel()
	node := brokertest.Shared(t)
	version, err := ParseVersion(node.Version)
	if err != nil {
		t.Fatal(err)
	}
	return &referee{T: t, vhost: node.NewVHost(t), version: version}
}

func (r *referee) name() string {
	r.count++
	return "o" + strconv.Itoa(r.count)
}

// judge demands that the broker refuses what Check calls invalid, and accepts what Check has nothing against.
// It may do either with what is suspect.
func (r *referee) judge(what string, problems []Problem, method, path string, body any) (accepted bool) {
	r.Helper()
	err := r.vhost.Node.Do(method, path, body, nil)
	if _, refused := errors.AsType[*brokertest.StatusError](err); err != nil && !refused {
		r.Fatal(err)
	}
	invalid := slices.ContainsFunc(problems, func(p Problem) bool { return p.Code == CodeInvalid })
	if invalid && err == nil {
		r.Errorf("%s: the broker accepts it, but Check says %s", what, problems[0].Message)
	}
	if len(problems) == 0 && err != nil {
		r.Errorf("%s: Check accepts it, but the broker says %.250v", what, err)
	}
	return err == nil
}

// put judges an object, and removes it again.
func (r *referee) put(object Resource, path string, body any) {
	r.Helper()
	if r.judge(fmt.Sprintf("%+v", object), Check(object, r.version), http.MethodPut, path, body) {
		_ = r.vhost.Node.Do(http.MethodDelete, path, nil, nil) // what stays goes with the vhost
	}
}

// samples returns a good value, then values on both sides of each edge of the domain, and one of the wrong type.
func samples(d Domain) []Value {
	switch {
	case d.Words != nil:
		var values []Value
		for _, word := range d.Words {
			values = append(values, String(word))
		}
		return append(values, String(strings.ToUpper(d.Words[0])))
	case d.Shape == ShapeInt && d.Min == math.MinInt64:
		return []Value{Int(5), Int(0), Int(-1), String("5")}
	case d.Shape == ShapeInt && d.Max == math.MaxInt64:
		return []Value{Int(d.Min + 1), Int(d.Min), Int(d.Min - 1), String("5")}
	case d.Shape == ShapeInt:
		return []Value{Int(d.Max), Int(d.Min), Int(d.Min - 1), Int(d.Max + 1), Float(d.Max)}
	case d.Shape == ShapeBool:
		return []Value{Bool(true), String("true")}
	case d.Shape == ShapeAge:
		return []Value{String("7D"), String("1Y"), String("7d"), String("0s"), String("1h30m"), Int(5)}
	case d.Shape == ShapeText:
		return []Value{String("text"), Int(1)}
	default:
		return nil
	}
}

func (r *referee) queue(q Queue) {
	r.Helper()
	q.Name = r.name()
	r.put(q, r.vhost.Path("queues", q.Name), brokertest.Object{
		"durable": q.Durable, "auto_delete": q.AutoDelete, "arguments": q.Arguments.With(Table{ArgQueueType: String(q.Type)}),
	})
}

func TestCheckAgreesWithTheBrokerOnQueues(t *testing.T) {
	t.Parallel()
	for _, kind := range []QueueType{Classic, Quorum, Stream} {
		t.Run(string(kind), func(t *testing.T) {
			r := newReferee(t)
			for _, argument := range Arguments() {
				values := samples(argument.Domain)
				if !slices.Contains(argument.Types, kind) {
					values = values[:1]
				}
				if argument.Key == ArgExpires {
					// A queue that expires while it is being declared makes the broker fail. The policy test has that edge.
					values = slices.DeleteFunc(values, func(v Value) bool { return v == Int(1) || v == Int(2) })
					values = append(values, Int(time.Hour.Milliseconds()))
				}
				for _, value := range values {
					r.queue(Queue{Type: kind, Durable: true, Arguments: Table{argument.Key: value}})
				}
			}
			r.queue(Queue{Type: kind, Durable: true, AutoDelete: true})
			r.queue(Queue{Type: kind, Durable: true, Arguments: Table{"x-custom": List{Table{"a": Float(1)}}, "x-message-deduplication": Bool(true)}})
			r.queue(Queue{Type: kind, Durable: true, Arguments: Table{"x-custom": Null{}}})
			r.queue(Queue{Type: kind, Durable: true, Arguments: Table{ArgDeadLetterExchange: String(""), ArgDeadLetterRoutingKey: String("k")}})
			if kind != Classic {
				r.queue(Queue{Type: kind})
			}
		})
	}
}

func TestCheckAgreesWithTheBrokerOnPolicies(t *testing.T) {
	t.Parallel()
	for _, collection := range []string{"policies", "operator-policies"} {
		t.Run(collection, func(t *testing.T) {
			r := newReferee(t)
			try := func(target ApplyTo, definition Table) {
				t.Helper()
				for key := range definition {
					if strings.HasPrefix(key, "ha-") && r.version.AtLeast(4, 0) || key == "shards-per-node" || key == "routing-key" {
						return // lint knows what 4.0 removed, and the sharding plugin is off
					}
				}
				p := Policy{Name: r.name(), Operator: collection != "policies", Pattern: "^none$", ApplyTo: target, Definition: definition}
				r.put(p, r.vhost.Path(collection, p.Name), brokertest.Object{"pattern": p.Pattern, "apply-to": target, "definition": definition})
			}
			for key, domain := range SettingsOf(KindPolicy) {
				for _, value := range samples(domain) {
					try(ApplyToQueues, Table{key: value})
				}
			}
			for _, target := range append(ApplyToValues(), "", "Queues") {
				try(ApplyTo(target), Table{"max-length": Int(1)})
			}
			for _, definition := range []Table{
				{}, {"max-priority": Int(1)}, {"x-max-length": Int(1)}, {"queue-type": String("quorum")},
				{"federation-upstream": String("a"), "federation-upstream-set": String("all")},
				{"ha-mode": String("exactly"), "ha-params": Int(2), "ha-sync-mode": String("automatic")},
				{"ha-mode": String("nodes"), "ha-params": List{String("rabbit@a")}},
				{"ha-mode": String("all"), "ha-params": Int(2)},
				{"ha-mode": String("all"), "ha-sync-batch-size": Int(2), "ha-promote-on-failure": String("always")},
			} {
				try(ApplyToQueues, definition)
			}
		})
	}
}

func TestCheckAgreesWithTheBrokerOnExchangesAndBindings(t *testing.T) {
	r := newReferee(t)
	const hash = "x-consistent-hash"
	for _, e := range []Exchange{
		{Type: Direct}, {Type: "Direct"}, {Type: "topics"}, {Type: ""}, {Type: Topic, Name: "amq.mine"},
		{Type: Fanout, Arguments: Table{ArgAlternateExchange: String("missing"), "x-custom": Int(1)}},
		{Type: Fanout, Arguments: Table{ArgAlternateExchange: Int(1)}},
		{Type: hash, Arguments: Table{"hash-header": String("h")}},
		{Type: hash, Arguments: Table{"hash-property": String("message_id")}},
		{Type: hash, Arguments: Table{"hash-property": String("colour")}},
		{Type: hash, Arguments: Table{"hash-property": String("timestamp"), "hash-header": String("h")}},
	} {
		if e.Name == "" {
			e.Name = r.name()
		}
		r.put(e, r.vhost.Path("exchanges", e.Name), brokertest.Object{"type": e.Type, "arguments": e.Arguments})
	}

	r.vhost.DeclareQueue(t, "q", nil)
	for _, kind := range []ExchangeType{Headers, hash, Direct} {
		r.vhost.Node.Request(t, http.MethodPut, r.vhost.Path("exchanges", string(kind)), brokertest.Object{"type": kind}, nil)
		var bindings []Binding
		for _, key := range []string{"1", "20", "0", "-1", "a", "", "1.5"} {
			bindings = append(bindings, Binding{RoutingKey: key})
		}
		for _, match := range append(samples(SettingsOf(KindBinding)["x-match"]), Int(1)) {
			bindings = append(bindings, Binding{RoutingKey: "1", Arguments: Table{"x-match": match}})
		}
		for _, b := range bindings {
			b.Source, b.Destination = string(kind), "q"
			r.judge(b.ID().String(), append(Check(b, r.version), CheckBinding(b, kind)...), http.MethodPost,
				r.vhost.Path("bindings", "e", b.Source, "q", "q"), brokertest.Object{"routing_key": b.RoutingKey, "arguments": b.Arguments})
		}
	}
}

func TestCheckAgreesWithTheBrokerOnLinks(t *testing.T) {
	r := newReferee(t)
	here := String("amqp:///" + r.vhost.Name)
	try := func(component string, value Table) {
		t.Helper()
		p := Parameter{Component: component, Name: r.name(), Value: value}
		r.put(p, brokertest.Path("parameters", component, r.vhost.Name, p.Name), brokertest.Object{"value": value})
	}
	shovel := Table{"src-uri": here, "dest-uri": List{here}, "src-queue": String("a"), "dest-queue": String("b")}
	for component, base := range map[string]Table{ComponentShovel: shovel, ComponentFederationUpstream: {"uri": here}} {
		try(component, base)
		for key := range base {
			less := maps.Clone(base)
			delete(less, key)
			try(component, less)
			if strings.HasSuffix(key, "uri") {
				for _, uri := range []Value{String("localhost"), String("http://localhost"), Int(1)} {
					try(component, base.With(Table{key: uri}))
				}
			}
		}
		for key, domain := range SettingsOf(Parameter{Component: component}.ID().Kind) {
			for _, value := range samples(domain) {
				try(component, base.With(Table{key: value}))
			}
		}
	}
}

func TestCheckAgreesWithTheBrokerOnAccounts(t *testing.T) {
	r := newReferee(t)
	for _, name := range []string{"max-queues", "max-connections", "max-channels"} {
		r.put(Limit{Name: name, Value: -1}, r.vhost.Path("vhost-limits", name), brokertest.Object{"value": -1})
	}
	for _, hash := range []string{"", "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR", "not base64!"} {
		u := User{Name: brokertest.UniqueName("check"), PasswordHash: &hash}
		r.put(u, brokertest.Path("users", u.Name), brokertest.Object{"password_hash": hash, "tags": ""})
	}
}
