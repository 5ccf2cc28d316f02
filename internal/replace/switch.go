package replace

import (
	"context"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// routeSwitch moves routes from one destination to another. It is a gate that is shut and never opened again.
type routeSwitch struct {
	gate
	successor topology.ID
	// gated and ungated are the old bindings that are left. A plugin's exchange may pick among its destinations, so
	// its bindings cannot be copied.
	gated, ungated, next []topology.Binding
}

func newSwitch(w worker, live *route.Model) *routeSwitch {
	s := &routeSwitch{gate: newGate(w, live), successor: entrance(w.job.New.ID(), live), next: atEntrances(w.job.Bind, live)}
	for _, b := range existing(inEveryForm(w.job.Unbind, live), live) {
		if source, _ := live.Exchange(b.From()); isStandard(source.Type) {
			s.gated = append(s.gated, b)
		} else {
			s.ungated = append(s.ungated, b)
		}
	}
	return s
}

func (s *routeSwitch) run(ctx context.Context) (Outcome, bool) {
	return Outcome{Err: steps(ctx, s.enter, s.flip, s.leave)}, false
}

func (s *routeSwitch) enter(ctx context.Context) error {
	s.stage("leading the routes through a gate")
	if err := s.declare(ctx); err != nil {
		return err
	}
	if err := s.spillInto(ctx, s.successor); err != nil {
		return err
	}
	return s.capture(ctx, s.gated, s.gated)
}

func (s *routeSwitch) flip(ctx context.Context) error {
	s.stage("switching")
	return steps(ctx, s.shut, s.settle)
}

func (s *routeSwitch) leave(ctx context.Context) error {
	s.stage("restoring the bindings")
	if err := s.release(ctx, s.next); err != nil {
		return err
	}
	s.stage("cleaning up")
	if err := s.unbind(ctx, s.ungated); err != nil {
		return err
	}
	return s.dismantle(ctx)
}
