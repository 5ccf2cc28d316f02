package topology_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/warren/warren/topology"
)

func delayForms() []topology.Delay {
	tiers := func(times ...time.Duration) (list []topology.Tier) {
		for _, d := range times {
			list = append(list, topology.Tier{Duration: d})
		}
		return list
	}
	return []topology.Delay{
		{After: tiers(time.Second)}, {After: tiers(2 * time.Second)}, {After: tiers(time.Second, time.Minute)},
		{After: tiers(time.Minute, time.Second, 2*time.Second)}, {UpTo: time.Second, Resolution: time.Second},
		{UpTo: time.Hour, Resolution: time.Second}, {UpTo: time.Hour, Resolution: 2 * time.Second},
	}
}

func TestAChangeOfADelaysTimesReplacesNoPart(t *testing.T) {
	for _, to := range []topology.Target{
		{Exchange: "x"}, {Exchange: "x", RoutingKey: new("k")}, {Exchange: "x", External: true}, {RoutingKey: new("q")},
		{Queue: "q"}, {Queue: "q", RoutingKey: new("k")}, {Queue: "q", External: true},
	} {
		seen := topology.State{}
		for _, d := range delayForms() {
			d.Name, d.Type, d.To = "d", topology.Quorum, to
			for _, part := range d.Parts() {
				if earlier, ok := seen[part.ID()]; ok && !reflect.DeepEqual(earlier, part) {
					t.Errorf("to %+v: %s is both %v and %v", to, part.ID(), earlier, part)
				}
				seen.Add(part)
				if name, ok := topology.DelayOf(part); part.ID().Kind != topology.KindBinding && part.ID().Name != "d" && (!ok || name != "d") {
					t.Errorf("%s would not be recognised once it is retired", part.ID())
				}
			}
		}
	}
}

func TestALaddersHeadersAddUpToTheDelay(t *testing.T) {
	d := topology.Delay{UpTo: 64 * time.Second, Resolution: time.Second}
	for wait := -time.Second; wait <= d.UpTo; wait += 250 * time.Millisecond {
		headers, err := d.Headers(wait)
		var sum time.Duration
		for level := range d.Levels() {
			if headers[fmt.Sprint("delay-", level)] != nil {
				sum += time.Second << level
			}
		}
		if err != nil || sum < wait || sum >= max(wait, 0)+time.Second {
			t.Errorf("%s became %s, %v", wait, sum, err)
		}
	}
	if _, err := (topology.Delay{UpTo: time.Hour}).Headers(time.Second); err == nil {
		t.Error("a ladder without a resolution gave headers")
	}
}
