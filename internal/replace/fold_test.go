package replace

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// firstFormat is a journal as the first release wrote it. Every later release must finish what it began, so neither
// this text nor the names beside it may ever change.
const firstFormat = `{"format":1,"started":"2027-01-01T08:00:00Z",` +
	`"old":{"kind":"queue","name":"q","type":"classic","durable":true,"arguments":{"x-dead-letter-exchange":"dlx","x-message-ttl":1800000}},` +
	`"new":{"kind":"queue","name":"q","type":"quorum","durable":true,"arguments":{"x-dead-letter-exchange":"dlx","x-message-ttl":900000}},` +
	`"allow":["replace"],"expire_ms":1800000}`

func delayQueue(name string, queueType topology.QueueType, ttl time.Duration) topology.Queue {
	return topology.Queue{VHost: "/", Name: name, Type: queueType, Durable: true, Arguments: topology.Table{
		topology.ArgMessageTTL: topology.Int(ttl.Milliseconds()), topology.ArgDeadLetterExchange: topology.String("dlx"),
	}}
}

func halfFinished(journal string) topology.State {
	const gate, spill, live = "warren.gate.q.33a2a81b4f9f", "warren.spill.q.33a2a81b4f9f", "warren.live.q.33a2a81b4f9f"
	return topology.NewState(
		delayQueue("q", topology.Classic, 30*time.Minute), delayQueue(live, topology.Quorum, 15*time.Minute),
		topology.Exchange{VHost: "/", Name: gate, Type: topology.Fanout, Arguments: topology.Table{"x-warren-journal": topology.String(journal)}},
		topology.Exchange{VHost: "/", Name: spill, Type: topology.Fanout},
		topology.Binding{VHost: "/", Source: spill, Destination: live},
		topology.Binding{VHost: "/", Source: "amq.topic", Destination: gate, ToExchange: true, RoutingKey: "k"},
		shield("/"))
}

// assessUnderway assesses the one job under way, ten minutes after it began and with messages in the old queue.
func assessUnderway(t *testing.T, live topology.State) Assessment {
	t.Helper()
	view, underway := Fold(live)
	if len(underway) != 1 {
		t.Fatalf("%d jobs under way", len(underway))
	}
	model := route.New(view, route.Options{})
	activity := map[topology.ID]topology.Activity{topology.QueueID("/", "q"): {Messages: new(int64(5)), Consumers: new(int64)}}
	facts := Facts{now: time.Date(2027, 1, 1, 8, 10, 0, 0, time.UTC), vhosts: map[string]*vhostFacts{"/": {}}}
	return Assess(underway[0].Job, &topology.Snapshot{Objects: live, Activity: activity}, model, model, facts)
}

func TestAJobOfTheFirstFormatStillOpens(t *testing.T) {
	live := halfFinished(firstFormat)
	view, underway := Fold(live)
	want := topology.NewState(delayQueue("q", topology.Quorum, 15*time.Minute), topology.Binding{VHost: "/", Source: "amq.topic", Destination: "q", RoutingKey: "k"})
	if diff := cmp.Diff(want, view); diff != "" {
		t.Errorf("view (-want +got):\n%s", diff)
	}
	if u := underway[0]; len(u.Watch) != 2 || !u.Job.Allowed(topology.HazardReplace) || u.Job.Allowed(topology.HazardMessageLoss) {
		t.Errorf("under way: %+v", u)
	}
	if got := assessUnderway(t, live); !got.Pending || got.Wait != 20*time.Minute || len(got.Findings) > 0 {
		t.Errorf("want it pending for 20m, got %+v", got)
	}
}

func TestABindingRoundTheGateIsNotLeftPending(t *testing.T) {
	live := halfFinished(firstFormat)
	live.Add(topology.Binding{VHost: "/", Source: "amq.topic", Destination: "q", RoutingKey: "k"})
	if assessUnderway(t, live).Pending {
		t.Error("pending, while every message reaches both the queue and its twin")
	}
}

func TestAJobOfALaterFormatIsRefused(t *testing.T) {
	later := strings.Replace(firstFormat, `"format":1`, `"format":2,"more":[]`, 1)
	if got := assessUnderway(t, halfFinished(later)).Findings; len(got) != 1 || got[0].Code != topology.CodeUnsafe {
		t.Errorf("findings: %v", got)
	}
}

func TestOfflineOnlyWhatIsCertainIsRefused(t *testing.T) {
	old := topology.Queue{VHost: "/", Name: "q", Type: topology.Quorum, Durable: true}
	target := old
	target.Arguments = topology.Table{topology.ArgMaxLength: topology.Int(1), topology.ArgMessageTTL: topology.Int(1)}
	assess := func(old topology.Queue) Assessment {
		before, after := topology.NewState(old), topology.NewState(target)
		return Assess(Job{Old: old, New: target}, &topology.Snapshot{Objects: before}, route.New(before, route.Options{}), route.New(after, route.Options{}), Facts{})
	}
	if got := assess(old); len(got.Findings) > 0 || len(got.Notes) == 0 {
		t.Errorf("a queue whose messages are unknown: %+v", got)
	}
	old.Type = topology.Stream
	if got := assess(old).Findings; len(got) != 1 || got[0].Code != topology.HazardMessageLoss {
		t.Errorf("a stream: %v", got)
	}
}

func TestPartsHaveValidAndDistinctNames(t *testing.T) {
	random, owners := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 2000 {
		name := strings.Repeat([]string{"a", "é", "語", "."}[random.IntN(4)], 50+random.IntN(35)) + string(rune('a'+random.IntN(26)))
		q := topology.Queue{Name: name}
		part := partsOf(Job{Old: q, New: q}).name(roleToBacklog)
		if owner, taken := owners[part]; taken && owner != name || len(part) > 255 || !utf8.ValidString(part) {
			t.Fatalf("%q gives the part %q", name, part)
		}
		owners[part] = name
	}
}
