package replace

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// bench is a locked vhost with a mover's two ends: the queue "from", and the queue "to" behind the job's fanout.
type bench struct {
	*brokertest.VHost
	worker
	from topology.Queue
}

func newBench(tb testing.TB, queueType topology.QueueType) bench {
	tb.Helper()
	vhost := brokertest.Shared(tb).NewVHost(tb)
	client, err := broker.New(broker.Config{URL: vhost.Node.URL, AMQPURL: vhost.Node.AMQPURL})
	must(tb, err)
	tb.Cleanup(func() { _ = client.Close() })
	_, err = client.Lock(tb.Context(), vhost.Name, brokertest.Patience, nil)
	must(tb, err)
	from := topology.Queue{VHost: vhost.Name, Name: "from", Type: queueType, Durable: true}
	to := from
	to.Name = "to"
	job := Job{Old: to, New: to}
	w := worker{session: newRunner(client, Options{}).session(tb.Context(), vhost.Name), parts: partsOf(job), job: job}
	tb.Cleanup(w.close)
	must(tb, w.put(tb.Context(), from, to, w.parts.fanout(roleToQueue, nil), w.parts.link(roleToQueue, to.ID())))
	return bench{VHost: vhost, worker: w, from: from}
}

func (b bench) leg() leg { return leg{from: b.from, via: roleToQueue} }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestMoverEndsWhenItCannotCatchUp(t *testing.T) {
	t.Parallel()
	b := newBench(t, topology.Classic)
	b.Publish(t, "", "from", 300)
	// For every message that it takes, two more arrive.
	ch, growing := b.Channel(t), b.leg()
	must(t, ch.Confirm(false))
	published := 300
	growing.inspect = func(*amqp.Delivery) error {
		if published > 100_000 {
			t.Fatal("the mover does not give up")
		}
		published += 2
		must(t, ch.Publish("", "from", false, false, amqp.Publishing{}))
		confirm, err := ch.PublishWithDeferredConfirm("", "from", false, false, amqp.Publishing{})
		must(t, err)
		confirm.Wait()
		return nil
	}
	must(t, b.move(t.Context(), growing, func(m *mover) error {
		caughtUp, err := m.catchUp(t.Context())
		if caughtUp {
			t.Error("it claims to have caught up")
		}
		return err
	}))
	brokertest.Eventually(t, "each message to be in one queue", func() bool { return b.Ready(t, "from")+b.Ready(t, "to") == published })
}

func TestMoverKeepsWhatFindsNoRoute(t *testing.T) {
	t.Parallel()
	b := newBench(t, topology.Classic)
	b.Publish(t, "", "from", 50)
	must(t, b.remove(t.Context(), b.parts.link(roleToQueue, b.job.New.ID())))
	if err := b.move(t.Context(), b.leg(), drain(t.Context())); err == nil {
		t.Error("moving to nowhere succeeded")
	}
	brokertest.Eventually(t, "the messages to be back", func() bool { return b.Ready(t, "from") == 50 })
}

// BenchmarkMover moves persistent 1 KiB messages between two queues, in turn with the mover and with a dynamic shovel
// that acknowledges on confirm. An x-shovel above 1 means that the mover is faster.
func BenchmarkMover(b *testing.B) {
	const messages = 50_000
	for _, queueType := range []topology.QueueType{topology.Classic, topology.Quorum} {
		b.Run(string(queueType), func(b *testing.B) {
			var mover, shovel time.Duration
			for b.Loop() {
				mover += timeMove(b, queueType, messages, func(at bench) { must(b, at.move(b.Context(), at.leg(), drain(b.Context()))) })
				shovel += timeMove(b, queueType, messages, func(at bench) {
					uri := "amqp:///" + at.Name
					at.Node.Request(b, "PUT", brokertest.Path("parameters", "shovel", at.Name, "s"), brokertest.Object{"value": brokertest.Object{
						"src-uri": uri, "src-queue": "from", "dest-uri": uri, "dest-queue": "to", "ack-mode": "on-confirm",
					}}, nil)
				})
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*messages)/mover.Seconds(), "msg/s")
			b.ReportMetric(float64(b.N*messages)/shovel.Seconds(), "shovel-msg/s")
			b.ReportMetric(shovel.Seconds()/mover.Seconds(), "x-shovel")
		})
	}
}

func timeMove(b *testing.B, queueType topology.QueueType, count int, start func(bench)) time.Duration {
	b.Helper()
	at := newBench(b, queueType)
	defer at.Node.Request(b, "DELETE", at.Path("vhosts"), nil, nil)
	messages, body := make([]amqp.Publishing, count), make([]byte, 1024)
	for i := range messages {
		messages[i] = amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
	}
	at.Send(b, "", "from", messages...)
	ch, began := at.Channel(b), time.Now()
	start(at)
	for ; time.Since(began) < brokertest.Patience; time.Sleep(10 * time.Millisecond) {
		to, err := ch.QueueDeclarePassive("to", true, false, false, false, nil)
		if must(b, err); to.Messages >= count {
			return time.Since(began)
		}
	}
	b.Fatal("the messages did not all arrive")
	return 0
}
