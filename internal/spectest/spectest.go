// Package spectest runs a spec's tests: against the routing model, or with real messages in scratch vhosts.
package spectest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/units"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// Status is how a test ended.
type Status string

// The ways in which a test ends.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	// Unknown tests depend on something that the spec does not show.
	Unknown Status = "unknown"
)

// Result is the outcome of one test.
type Result struct {
	Test   topology.Test
	Status Status
	// Problems says why the test did not pass.
	Problems []string
	// Journey is the model's account of the message. It is nil if the test cannot be traced.
	Journey *route.Journey
	// Live says that a real message was sent, with every delay divided by Speedup.
	Live    bool
	Speedup int64
}

func (r *Result) fail(format string, args ...any) {
	r.Status, r.Problems = Failed, append(r.Problems, fmt.Sprintf(format, args...))
}

// Run checks the tests against the routing model.
func Run(s *topology.Spec) []Result {
	model := route.OfSpec(s, topology.Version{})
	results := make([]Result, len(s.Tests))
	for i, test := range s.Tests {
		r := &results[i]
		*r = Result{Test: test, Status: Passed}
		journey, err := model.Trace(route.Scenario{VHost: test.VHost, Message: test.Publish, Reject: test.Reject, Overflow: test.Overflow}, s.Delays)
		if err != nil {
			r.fail("%v", err)
			continue
		}
		r.Journey = journey
		r.judge(evidence{arrivals: journey.Arrivals, unknowns: journey.Unknowns, onTime: func(got, want time.Duration) bool { return got == want }})
	}
	return results
}

// evidence is what is known of a message's journey.
type evidence struct {
	arrivals []route.Arrival
	unknowns []route.Ending
	onTime   func(got, want time.Duration) bool
}

// in goes by name alone, since a shovel may take the message to another vhost.
func (e evidence) in(queue string) []route.Arrival {
	return slices.DeleteFunc(slices.Clone(e.arrivals), func(a route.Arrival) bool { return a.Queue.Name != queue })
}

func (e evidence) meets(want topology.Expectation) bool {
	return slices.ContainsFunc(e.in(want.Queue), func(a route.Arrival) bool {
		return (want.After == nil || e.onTime(a.After, *want.After)) && (want.RoutingKey == nil || a.RoutingKey == *want.RoutingKey)
	})
}

func (r *Result) judge(e evidence) {
	test, complete := r.Test, len(e.unknowns) == 0
	open := len(test.Never) > 0 || test.Dropped // no partial journey can prove that something does not happen
	for _, want := range test.Expect {
		met := e.meets(want)
		if open = open || !met; !met && complete {
			r.fail("expected in queue %s%s, but it %s", words.Quote(want.Queue), details(want.After, want.RoutingKey),
				describe(e.in(want.Queue), want.RoutingKey != nil))
		}
	}
	for _, queue := range test.Never {
		if arrivals := e.in(queue); len(arrivals) > 0 {
			r.fail("must never enter queue %s, but it %s", words.Quote(queue), describe(arrivals, false))
		}
	}
	for _, queue := range test.Reject {
		if complete && len(e.in(queue)) == 0 {
			r.fail("should be rejected from queue %s, but it never arrives there", words.Quote(queue))
		}
	}
	if i := slices.IndexFunc(e.arrivals, func(a route.Arrival) bool { return a.Final }); test.Dropped && i >= 0 {
		r.fail("should be dropped, but it stays in %s", e.arrivals[i].Queue)
	}
	if r.Status == Passed && open && !complete {
		r.Status, r.Problems = Unknown, []string{"cannot know: " + e.unknowns[0].Reason}
	}
}

func details(after *time.Duration, key *string) string {
	text := ""
	if after != nil {
		text = " after " + units.FormatDuration(*after)
	}
	if key != nil {
		text += " with key " + words.Quote(*key)
	}
	return text
}

func describe(arrivals []route.Arrival, withKey bool) string {
	if len(arrivals) == 0 {
		return "never arrives there"
	}
	var each []string
	for _, a := range arrivals {
		key := &a.RoutingKey
		if !withKey {
			key = nil
		}
		each = append(each, details(&a.After, key))
	}
	return "arrives" + strings.Join(slices.Compact(each), " and")
}
