package reconcile_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/reconcile"
	"github.com/warren/warren/topology"
)

// rig is a site with what the tests of replacements share.
type rig struct{ *site }

func newRig(t *testing.T, yaml string) rig {
	t.Helper()
	return rigOn(t, brokertest.Shared(t), yaml)
}

func rigOn(t *testing.T, node *brokertest.Node, yaml string) rig {
	t.Helper()
	r := rig{siteOn(t, node.NewVHost(t))}
	r.apply(yaml)
	return r
}

// workQueue is a queue q with the settings, which the key "k.1" reaches by two routes. Its dead letters go to out.
func workQueue(settings string) string {
	return `
exchanges: [{name: in, type: topic}, {name: dlx, type: fanout}]
queues: [{name: q, ` + settings + `}, {name: out, type: classic}]
bindings: [{exchange: in, queue: q, routing_key: ["k.*", "*.1"]}, {exchange: dlx, queue: out}]
`
}

const (
	plainClassic = "type: classic"
	plainQuorum  = "type: quorum"
	withDLX      = ", dead_letter: {exchange: dlx}"
)

// Stages, as an apply reports them.
const (
	stageHolders   = "declaring the holding queues"
	stageDivert    = "leading the routes through a gate"
	stageFlip      = "holding new messages back"
	stageMoveOut   = "moving messages out"
	stageDelete    = "deleting the old queue"
	stageDeclare   = "declaring the new queue"
	stageMoveIn    = "moving messages in"
	stageFlipBack  = "letting new messages through"
	stageRebind    = "restoring the bindings"
	stageDropHeld  = "deleting the holding queues"
	stageCleanUp   = "cleaning up"
	stageSwitch    = "switching"
	stageStandIn   = "declaring a stand-in"
	stageViaStand  = "routing through the stand-in"
	stageRedeclare = "declaring it anew"
)

// applyAt applies the spec, and does something the first time that it reaches the stage. The apply waits meanwhile.
func (r rig) applyAt(ctx context.Context, stage string, do func(), yaml string, consents ...string) (*reconcile.Result, error) {
	r.t.Helper()
	reached, opts := false, applyOptions(consents...)
	opts.Wait = brokertest.Patience
	opts.Progress = func(p reconcile.Progress) {
		if !reached && strings.HasSuffix(p.Doing, ": "+stage) {
			reached = true
			do()
		}
	}
	result, err := r.warren.Apply(ctx, r.spec(yaml), opts)
	if !reached {
		r.t.Fatalf("the apply never reached %q: %v", stage, err)
	}
	return result, err
}

// killAt cuts an apply off from the broker at the stage, so that it cannot tidy up.
func (r rig) killAt(stage, yaml string, consents ...string) {
	r.t.Helper()
	management, messaging := brokertest.NewTCPProxy(r.t, r.Node.HTTPAddr), brokertest.NewTCPProxy(r.t, r.Node.AMQPAddr)
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	kill := func() {
		management.Close()
		messaging.Close()
		cancel()
	}
	if _, err := (rig{r.as(r.Node.Via(management, messaging))}).applyAt(ctx, stage, kill, yaml, consents...); err == nil {
		r.t.Fatalf("the apply survived being cut off at %q", stage)
	}
}

// finish applies until nothing is pending, and demands that nothing is left to do or left behind.
func (r rig) finish(yaml string, consents ...string) *reconcile.Result {
	r.t.Helper()
	opts := applyOptions(consents...)
	opts.Wait = brokertest.Patience
	result, err := r.warren.Apply(r.t.Context(), r.spec(yaml), opts)
	if err != nil {
		r.t.Fatalf("apply: %v", err)
	}
	r.wantFinished(yaml)
	return result
}

func (r rig) wantFinished(yaml string) {
	r.t.Helper()
	if left := r.parts(); len(left) > 0 {
		r.t.Errorf("left behind: %q", left)
	}
	r.converged(yaml)
}

// parts lists Warren's temporary objects.
func (r rig) parts() (names []string) {
	r.t.Helper()
	for _, collection := range []string{"queues", "exchanges", "policies"} {
		var listed []struct{ Name string }
		r.Node.Request(r.t, "GET", r.Path(collection)+"?disable_stats=true", nil, &listed)
		for _, object := range listed {
			if strings.HasPrefix(object.Name, topology.OwnPrefix) && !strings.HasPrefix(object.Name, broker.LockQueue) {
				names = append(names, object.Name)
			}
		}
	}
	return names
}

// notes returns what a plan says under its changes.
func (r rig) notes(yaml string) string {
	r.t.Helper()
	var notes []string
	for _, c := range r.plan(yaml).Changes {
		notes = append(notes, c.Notes...)
	}
	return strings.Join(notes, "\n")
}

// wantRefusal demands that the apply stops for this one reason, and before its first write.
func (r rig) wantRefusal(yaml, consent string, words ...string) {
	r.t.Helper()
	findings := r.refused(yaml, "replace")
	wantStops(r.t, findings, consent)
	wantText(r.t, findings.Error(), words...)
	if made := r.parts(); len(made) > 0 {
		r.t.Errorf("a refused apply made %q", made)
	}
}

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// traffic is numbered messages: a backlog, and then one at a time from a publisher that waits for each confirm and
// reconnects if it must.
type traffic struct {
	rig
	next atomic.Int64
	stop func()
	// confirmed and failures belong to the publisher until it has stopped.
	confirmed []int
	failures  int
}

const sentAtHeader = "sent-at"

func (r rig) startTraffic(exchange, key string, backlog int) *traffic {
	r.t.Helper()
	f := &traffic{rig: r}
	messages := make([]amqp.Publishing, backlog)
	for i := range messages {
		messages[i], f.confirmed = f.message(), append(f.confirmed, i)
	}
	r.Send(r.t, exchange, key, messages...)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	f.stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(f.stop)
	running.Go(func() {
		for ctx.Err() == nil {
			if f.publish(ctx, exchange, key) != nil {
				f.failures++
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	brokertest.Eventually(r.t, "the publisher to start", func() bool { return int(f.next.Load()) > backlog+1 })
	return f
}

func (f *traffic) message() amqp.Publishing {
	return amqp.Publishing{
		MessageId: strconv.FormatInt(f.next.Add(1)-1, 10), DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{sentAtHeader: time.Now().UnixMilli()},
	}
}

func (f *traffic) publish(ctx context.Context, exchange, key string) error {
	conn, err := amqp.DialConfig(f.Node.AMQPURL, amqp.Config{Vhost: f.Name})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(5 * time.Second)) }()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(trafficPause) {
		message := f.message()
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
		if err != nil {
			return err
		}
		select {
		case <-confirm.Done():
		case <-time.After(brokertest.Patience / 4):
		}
		if !confirm.Acked() {
			return fmt.Errorf("message %s was not confirmed", message.MessageId)
		}
		f.confirmed = append(f.confirmed, int(f.next.Load()-1))
	}
	return nil
}

const trafficPause = 30 * time.Millisecond

// receipt is what a queue received of some traffic.
type receipt struct {
	t                *testing.T
	messages         []amqp.Delivery
	ids              []int
	lost, duplicates int
}

// collect stops the publisher and empties the queues, after giving delayed messages time to arrive.
func (f *traffic) collect(queues ...string) receipt {
	f.t.Helper()
	f.stop()
	got, seen := receipt{t: f.t}, map[int]bool{}
	for lastNews := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		for _, queue := range queues {
			for _, m := range f.takeAll(queue) {
				id, _ := strconv.Atoi(m.MessageId)
				if seen[id] {
					got.duplicates++
				}
				got.messages, got.ids, seen[id], lastNews = append(got.messages, m), append(got.ids, id), true, time.Now()
			}
		}
		got.lost = len(slices.DeleteFunc(slices.Clone(f.confirmed), func(id int) bool { return seen[id] }))
		if got.lost == 0 || time.Since(lastNews) > brokertest.Patience/4 {
			return got
		}
	}
}

// takeAll is Drain for many messages.
func (r rig) takeAll(queue string) []amqp.Delivery {
	r.t.Helper()
	conn := r.Dial(r.t)
	defer conn.Close()
	ch, err := conn.Channel()
	r.must(err)
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	r.must(err)
	r.must(ch.Qos(1000, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	r.must(err)
	var messages []amqp.Delivery
	for len(messages) < q.Messages {
		select {
		case m := <-deliveries:
			messages = append(messages, m)
			if len(messages)%500 == 0 || len(messages) == q.Messages {
				r.must(m.Ack(true))
			}
		case <-time.After(brokertest.Patience):
			r.t.Fatalf("got %d of the %d messages in %s", len(messages), q.Messages, queue)
		}
	}
	return messages
}

func (got receipt) wantAtLeastOnce() receipt {
	got.t.Helper()
	if got.lost > 0 {
		got.t.Errorf("lost %d confirmed messages, and received %d", got.lost, len(got.ids))
	}
	return got
}

func (got receipt) wantExactlyOnce() receipt {
	got.t.Helper()
	if got.duplicates > 0 {
		got.t.Errorf("%d duplicates among %d messages", got.duplicates, len(got.ids))
	}
	return got.wantAtLeastOnce()
}

// wantInOrder demands that the messages below an id come first and in order. Those from there on were published as the
// gate opened, and may be the held and the direct ones interleaved, each in order.
func (got receipt) wantInOrder(below int) {
	got.t.Helper()
	held, direct := -1, -1
	for i, id := range got.ids {
		switch {
		case i < below && id != i:
			got.t.Fatalf("message %d is at position %d", id, i)
		case id > direct:
			direct = id
		case id > held:
			held = id
		default:
			got.t.Fatalf("message %d is behind both %d and %d", id, held, direct)
		}
	}
}

// wantDelayed demands that no dead letter left early. The time in x-death is in whole seconds.
func (got receipt) wantDelayed(least func(id int) time.Duration) {
	got.t.Helper()
	for i, m := range got.messages {
		sent, _ := m.Headers[sentAtHeader].(int64)
		deaths, _ := m.Headers["x-death"].([]any)
		if len(deaths) != 1 {
			got.t.Fatalf("message %s died %d times: %v", m.MessageId, len(deaths), m.Headers)
		}
		died, _ := deaths[0].(amqp.Table)["time"].(time.Time)
		if waited := died.Add(time.Second).Sub(time.UnixMilli(sent)); waited < least(got.ids[i]) {
			got.t.Fatalf("message %s waited under %s, not %s", m.MessageId, waited, least(got.ids[i]))
		}
		if _, moved := m.Headers["x-warren-exchange"]; moved {
			got.t.Fatalf("message %s was moved, which restarts its wait", m.MessageId)
		}
	}
}
