package reconcile_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/reconcile"
)

func TestDraining(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"an old tier drains before it goes":        oldTierDrains,
		"a delay changes its form under traffic":   delayChangesForm,
		"a route stays for a queue being replaced": routeOfReplacedQueue,
		"a queue hands its routes to a successor":  successorTakesOver,
	})
}

// applyAndWait applies the spec, stays until nothing is pending, and demands that the next plan is empty.
func (s *site) applyAndWait(yaml string, consents ...string) *reconcile.Result {
	s.t.Helper()
	opts := applyOptions(consents...)
	opts.Wait = brokertest.Patience
	result, err := s.warren.Apply(s.t.Context(), s.spec(yaml), opts)
	if err != nil {
		s.t.Fatalf("apply: %v\n%s", err, yaml)
	}
	s.converged(yaml)
	return result
}

func delayTo(times string) string {
	return "queues: [{name: work}]\ndelays: [{name: retry, type: classic, to: {queue: work}, " + times + "}]"
}

func oldTierDrains(t *testing.T) {
	s := newSite(t)
	s.apply(delayTo("after: [1s, 1h, 1h]"))
	s.Send(t, "retry", "k", amqp.Publishing{Headers: amqp.Table{"delay": "1h"}})

	result, err := s.try(delayTo("after: [1s, 2h]"))
	if err != nil || result.Count(reconcile.Pending) != 1 || result.Wait() != time.Hour {
		t.Fatalf("got %v and %+v", err, result.Outcomes)
	}
	plan := s.plan(delayTo("after: [1s, 2h]"))
	wantChanges(t, plan, "delete queue retry.1h (pending)")
	if plan.HasChanges() {
		t.Error("waiting counts as a change")
	}
	s.Send(t, "retry", "k", amqp.Publishing{Headers: amqp.Table{"delay": "1h"}})
	s.Await(t, "work", 1) // an unknown tier is the first one
	if left := s.Drain(t, "retry.1h"); len(left) != 1 {
		t.Fatalf("the old tier has %d messages, want 1", len(left))
	}
	s.apply(delayTo("after: [1s, 2h]"))
	if s.has("queues", "retry.1h") {
		t.Error("the drained tier is still there")
	}
}

// publishUntil sends numbered, confirmed messages until stop is called, which returns their numbers.
func (s *site) publishUntil(exchange string, headers amqp.Table) (stop func() []string) {
	s.t.Helper()
	ch := s.Channel(s.t)
	if err := ch.Confirm(false); err != nil {
		s.t.Fatal(err)
	}
	stopped, sent := make(chan struct{}), make(chan []string, 1)
	go func() {
		var bodies []string
		defer func() { sent <- bodies }()
		for {
			body := strconv.Itoa(len(bodies))
			confirm, err := ch.PublishWithDeferredConfirm(exchange, "key", false, false, amqp.Publishing{Body: []byte(body), Headers: headers})
			if err != nil || !confirm.Wait() {
				s.t.Errorf("message %s was not confirmed: %v", body, err)
				return
			}
			bodies = append(bodies, body)
			select {
			case <-stopped:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	stop = sync.OnceValue(func() []string {
		close(stopped)
		return <-sent
	})
	s.t.Cleanup(func() { stop() })
	return stop
}

func wantEachOnce(t *testing.T, sent []string, received []amqp.Delivery) {
	t.Helper()
	if got := brokertest.Bodies(received); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(sent))) {
		t.Errorf("sent %d messages and received %d, or not each once", len(sent), len(got))
	}
}

func delayChangesForm(t *testing.T) {
	s := newSite(t)
	s.apply(delayTo("after: 500ms"))
	stop := s.publishUntil("retry", amqp.Table{"delay-0": true, "delay-1": true})
	for _, times := range []string{"after: 300ms", "after: [300ms, 1s]", "after: [200ms, 1s]", "up_to: 300ms, resolution: 100ms", "after: 100ms"} {
		s.applyAndWait(delayTo(times))
	}
	sent := stop()
	received := s.Await(t, "work", len(sent))
	brokertest.Eventually(t, "the delay is empty", func() bool { return s.Ready(t, "retry.100ms") == 0 })
	wantEachOnce(t, sent, append(received, s.Drain(t, "work")...))
}

func successorTakesOver(t *testing.T) {
	s := newSite(t)
	const spec = "ignore: [theirs]\nqueues: [{name: %[1]s%[2]s}]\nbindings: [{exchange: amq.fanout, queue: %[1]s}]"
	s.apply(fmt.Sprintf(spec, "v1", ""))
	ch := s.Channel(t)
	if err := ch.ExchangeDeclare("theirs", "fanout", true, false, false, false, nil); err != nil {
		t.Fatal(err)
	}
	if err := ch.QueueBind("v1", "", "theirs", false, nil); err != nil {
		t.Fatal(err)
	}
	s.Publish(t, "theirs", "", 1)
	stop := s.publishUntil("amq.fanout", nil)

	successor := fmt.Sprintf(spec, "v2", ", max_priority: 5, replaces: v1")
	result, err := s.try(successor)
	sent := stop()
	if err != nil || result.Count(reconcile.Pending) != 1 {
		t.Fatalf("got %v and %+v", err, result.Outcomes)
	}
	wantChanges(t, s.plan(successor), "delete queue v1 (pending)")
	wantEachOnce(t, append(sent, "0"), append(s.Drain(t, "v1"), s.Drain(t, "v2")...))
	s.apply(successor)
	s.Publish(t, "theirs", "", 1)
	s.wantReady("v2", 1)
}

func routeOfReplacedQueue(t *testing.T) {
	s := newSite(t)
	const spec = `
exchanges: [{name: x, type: direct}]
queues: [{name: wait, message_ttl: 1h, dead_letter: {exchange: x, routing_key: %s}}, {name: out}]
bindings: [{exchange: x, queue: wait, routing_key: in}, {exchange: x, queue: out, routing_key: [%s]}]`
	s.apply(fmt.Sprintf(spec, "old", "old"))
	s.Publish(t, "x", "in", 3)
	wantStops(t, s.refused(fmt.Sprintf(spec, "new", "new"), "replace"), "message-loss:wait")
	if result, err := s.try(fmt.Sprintf(spec, "new", "old, new"), "replace"); err != nil || result.Count(reconcile.Pending) != 1 {
		t.Fatalf("got %v and %+v", err, result.Outcomes)
	}
	wantStops(t, s.refused(fmt.Sprintf(spec, "new", "new")), "message-loss:wait")
}
