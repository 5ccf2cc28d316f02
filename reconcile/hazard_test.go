package reconcile_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/reconcile"
	"github.com/warren/warren/topology"
)

func TestHazards(t *testing.T) {
	tests := map[string]func(*testing.T){
		"a changed TTL is refused and nothing is written": changedTTL,
		"prune keeps what holds messages":                 pruneEachType,
		"a spec that has lost its content":                emptiedSpec,
		"an exchange that comes into use after the plan":  exchangeComesIntoUse,
		"a route that comes to be needed after the plan":  routeComesToBeNeeded,
		"a lower policy TTL warns and loses nothing":      lowerPolicyTTL,
		"dead letters that a queue still holds":           heldDeadLetters,
		"a vhost with messages":                           deleteVHost,
	}
	for _, queueType := range []string{"classic", "quorum"} {
		for name, test := range map[string]func(*testing.T, string){
			"an unacknowledged message":       unackedMessage,
			"a consumer":                      consumer,
			"a message that comes after plan": lateMessage,
			"a length limit by policy":        lengthLimit,
		} {
			tests[name+" on "+queueType] = func(t *testing.T) { test(t, queueType) }
		}
	}
	sideBySide(t, tests)
}

// applyAfter applies the spec, and lets something happen between the plan and the first write.
func (s *site) applyAfter(meanwhile func(), yaml string) topology.Findings {
	s.t.Helper()
	opts := applyOptions()
	opts.Approve = func(*reconcile.Plan) error {
		meanwhile()
		return nil
	}
	_, err := s.warren.Apply(s.t.Context(), s.spec(yaml), opts)
	return findingsOf(s.t, err)
}

func (s *site) wantReady(queue string, want int) {
	s.t.Helper()
	if got := s.Ready(s.t, queue); got != want {
		s.t.Errorf("queue %s has %d messages, want %d", queue, got, want)
	}
}

func changedTTL(t *testing.T) {
	s := newSite(t)
	s.apply(delayRoute)
	s.Publish(t, "orders", "create", 100)
	findings := s.refused(strings.Replace(delayRoute, "30m", "15m", 1) + "policies: [{name: p, pattern: x, definition: {max-length: 1}}]")
	wantStops(t, findings, "replace:delay")
	wantText(t, findings.Error(), "queue delay", "message_ttl", "30m", "15m")
	s.wantReady("delay", 100)
	if s.has("policies", "p") {
		t.Error("the blocked apply wrote a policy")
	}
}

func pruneEachType(t *testing.T) {
	s := newSite(t)
	s.apply("queues: [{name: classic, type: classic}, {name: quorum, type: quorum}, {name: stream, type: stream}]")
	for _, queue := range []string{"classic", "quorum", "stream"} {
		s.Publish(t, "", queue, 5)
	}
	wantStops(t, s.refused("prune: true", "consumers"), "message-loss:classic", "message-loss:quorum", "message-loss:stream")
	if left := len(s.Drain(t, "classic")) + len(s.Drain(t, "quorum")); left != 10 {
		t.Fatalf("%d of 10 messages were left", left)
	}
	wantStops(t, s.refused("prune: true", "consumers:stream"), "message-loss:stream")
	s.apply("prune: true", "message-loss:stream")
}

func emptiedSpec(t *testing.T) {
	s := newSite(t)
	s.apply("queues:\n" + numberedQueues("q", 20))
	for i := 1; i <= 3; i++ {
		s.Publish(t, "", fmt.Sprintf("q%02d", i), i+1)
	}
	findings := s.refused("prune: true")
	wantStops(t, findings, "mass-delete:"+s.Name, "message-loss:q01", "message-loss:q02", "message-loss:q03")
	wantText(t, findings.Error(), "q01 holds 2 messages", "q02 holds 3 messages", "q03 holds 4 messages")
	s.converged("queues:\n" + numberedQueues("q", 20))
}

const absentQueue = "queues: [{name: q, absent: true}]"

func unackedMessage(t *testing.T, queueType string) {
	s := newSite(t)
	s.apply("queues: [{name: q, type: " + queueType + "}]")
	s.Publish(t, "", "q", 1)
	if _, got, err := s.Channel(t).Get("q", false); err != nil || !got {
		t.Fatalf("get: %v, %v", got, err)
	}
	_, err := s.try(absentQueue, "consumers")
	wantStops(t, findingsOf(t, err), "message-loss:q")
	if !s.has("queues", "q") {
		t.Error("the queue is gone")
	}
}

func consumer(t *testing.T, queueType string) {
	s := newSite(t)
	s.apply("queues: [{name: q, type: " + queueType + "}]")
	if _, err := s.Channel(t).Consume("q", "", false, false, false, false, nil); err != nil {
		t.Fatal(err)
	}
	wantStops(t, s.refused(absentQueue, "message-loss"), "consumers:q")
	s.apply(absentQueue, "consumers:q")
}

func lateMessage(t *testing.T, queueType string) {
	s := newSite(t)
	spec := "queues: [{name: q, type: " + queueType + "}]\nbindings: [{exchange: amq.fanout, queue: q}]"
	s.apply(spec)
	wantStops(t, s.applyAfter(func() { s.Publish(t, "amq.fanout", "", 1) }, absentQueue), "message-loss:q")
	s.wantReady("q", 1)
	s.converged(spec)
}

func lengthLimit(t *testing.T, queueType string) {
	s := newSite(t)
	s.apply("queues: [{name: q, type: " + queueType + "}]")
	const limit = "policies: [{name: p, pattern: q, definition: {max-length: 3}}]"
	wantStops(t, s.applyAfter(func() { s.Publish(t, "", "q", 10) }, limit), "message-loss:p")
	overHTTP, _ := s.withoutAMQP()
	wantStops(t, overHTTP.refused(limit), "message-loss:p")
	s.wantReady("q", 10)
	s.apply(limit, "message-loss:p")
}

func exchangeComesIntoUse(t *testing.T) {
	s := newSite(t)
	s.apply("exchanges: [{name: x, type: fanout}]")
	findings := s.applyAfter(func() { s.DeclareQueue(t, "theirs", amqp.Table{"x-dead-letter-exchange": "x"}) }, "exchanges: [{name: x, absent: true}]")
	wantStops(t, findings, "in-use:x")
	s.apply("exchanges: [{name: x, absent: true}]", "in-use:x")
}

func routeComesToBeNeeded(t *testing.T) {
	s := newSite(t)
	s.apply(delayRoute)
	wantStops(t, s.applyAfter(func() { s.Publish(t, "orders", "create", 1) }, "queues: [{name: release}]"), "message-loss:delay")
	s.converged(delayRoute)
}

func lowerPolicyTTL(t *testing.T) {
	s := newSite(t)
	const spec = `
queues: [{name: wait}, {name: dead}]
policies: [{name: p, pattern: wait, definition: {message-ttl: %s, dead-letter-exchange: "", dead-letter-routing-key: dead}}]`
	s.apply(fmt.Sprintf(spec, "600s"))
	s.Publish(t, "", "wait", 100)
	result := s.apply(fmt.Sprintf(spec, "1s"))
	wantChanges(t, result.Plan, "update policy p")
	if f := result.Plan.Findings; len(f) != 1 || f[0].Code != topology.CodeOldDeadlines {
		t.Errorf("want one warning about old deadlines, got %+v", f)
	}
	time.Sleep(1500 * time.Millisecond)
	s.wantReady("wait", 100)
}

func heldDeadLetters(t *testing.T) {
	s := newSite(t)
	s.DeclareQueue(t, "q", amqp.Table{
		"x-queue-type": "quorum", "x-message-ttl": 1, "x-dead-letter-exchange": "missing",
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	})
	s.Publish(t, "", "q", 1)
	brokertest.Eventually(t, "the message has expired", func() bool { return s.Ready(t, "q") == 0 })
	_, err := s.try(absentQueue)
	wantStops(t, findingsOf(t, err), "message-loss:q")
}

func deleteVHost(t *testing.T) {
	s := newSite(t)
	s.apply(delayRoute)
	late := func() {
		s.DeclareQueue(t, "late", nil)
		s.Publish(t, "", "late", 1)
	}
	wantStops(t, s.applyAfter(late, "absent: true"), "message-loss:"+s.Name)
	wantStops(t, s.refused("absent: true"), "message-loss:late")
	s.wantReady("late", 1)
	s.apply("absent: true", "message-loss:"+s.Name)
	if err := s.Node.Do(http.MethodGet, brokertest.Path("vhosts", s.Name), nil, nil); err == nil {
		t.Error("the vhost is still there")
	}
}
