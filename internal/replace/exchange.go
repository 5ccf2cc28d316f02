package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// exchangeSwap replaces an exchange. A stand-in of the new type takes over its bindings in both directions, and the
// exchange only funnels into it, by a binding and as its alternate. So whichever exchange has the name routes in full.
type exchangeSwap struct {
	worker
	id, standIn topology.ID
	target      topology.Exchange
	current     *topology.Exchange
	// wanted are the bindings to end with, and unwanted those to remove, under the exchange's own name.
	wanted, unwanted []topology.Binding
	// own are the bindings that the exchange has now, apart from the funnel.
	own       []topology.Binding
	alternate route.Setting[string]
	policy    topology.Policy
	// stale says that the stand-in was made for another target, and so may need bindings that the new one does not.
	stale bool
}

func newExchangeSwap(w worker, live *route.Model) *exchangeSwap {
	x := &exchangeSwap{worker: w, id: w.job.Old.ID(), standIn: w.parts.exchange(roleStandIn), unwanted: inEveryForm(w.job.Unbind, live)}
	x.target, _ = w.job.New.(topology.Exchange)
	if current, ok := topology.Get[topology.Exchange](live.State(), x.id); ok {
		x.current = &current
	}
	x.own = x.withoutFunnel(bindingsAt(live, x.id))
	copies := rename(x.withoutFunnel(bindingsAt(live, x.standIn)), x.standIn, x.id)
	x.wanted = without(slices.Concat(x.own, copies, atEntrances(w.job.Bind, live)), x.unwanted)
	x.stale = !same(x.journal.New.resource(x.vhost), x.target)
	settings := settingsOf(x.target, live)
	x.alternate = settings.AlternateExchange
	x.policy = w.parts.overriding(x.id, settings.Policy, topology.Table{topology.ArgAlternateExchange: topology.String(x.standIn.Name)})
	return x
}

func (x *exchangeSwap) withoutFunnel(bindings []topology.Binding) []topology.Binding {
	return slices.DeleteFunc(slices.Clone(bindings), func(b topology.Binding) bool { return b.From() == x.id && b.To() == x.standIn })
}

// rename returns the bindings with one exchange in place of another, at either end.
func rename(bindings []topology.Binding, from, to topology.ID) []topology.Binding {
	renamed := slices.Clone(bindings)
	for i, b := range bindings {
		if b.From() == from {
			renamed[i].Source = to.Name
		}
		if b.To() == from {
			renamed[i].Destination = to.Name
		}
	}
	return renamed
}

// split parts the bindings that leave the exchange from those that only lead into it.
func (x *exchangeSwap) split(bindings []topology.Binding) (outward, inward []topology.Binding) {
	for _, b := range bindings {
		if b.From() == x.id {
			outward = append(outward, b)
		} else {
			inward = append(inward, b)
		}
	}
	return outward, inward
}

func (x *exchangeSwap) run(ctx context.Context) (Outcome, bool) {
	if x.current == nil || !same(*x.current, x.target) {
		if err := x.prepare(ctx); err != nil {
			if !x.underway { // the exchange is untouched; whatever cannot go now, the next run finds by the journal
				_ = x.cleanUp(x.overtime)
			}
			return Outcome{Err: err}, false
		}
		if err := steps(ctx, x.divert, x.swap); err != nil {
			return Outcome{Err: err}, false
		}
	}
	return Outcome{Err: steps(ctx, x.restorePermissions, x.restore, x.cleanUp)}, false
}

// prepare does all that the account may lack the right to, before the exchange is touched.
func (x *exchangeSwap) prepare(ctx context.Context) error {
	x.stage("declaring a stand-in")
	if !x.underway {
		if err := steps(ctx, x.recordPermissions, x.declareStandIn); err != nil {
			return err
		}
	}
	outward, _ := x.split(x.wanted)
	if err := x.bind(ctx, rename(outward, x.id, x.standIn)); err != nil {
		return err
	}
	if x.underway && !x.stale {
		if err := x.unbind(ctx, rename(x.unwanted, x.id, x.standIn)); err != nil {
			return err
		}
	}
	return x.put(ctx, x.policy)
}

func (x *exchangeSwap) recordPermissions(ctx context.Context) error {
	kinds := []topology.Kind{topology.KindTopicPermission}
	live, err := x.client.Read(ctx, broker.Query{VHosts: map[string][]topology.Kind{x.vhost: kinds}, Optional: kinds})
	if err != nil {
		return err
	}
	for _, p := range topology.All[topology.TopicPermission](live.Objects) {
		if p.Exchange == x.id.Name {
			x.journal.TopicPermissions = append(x.journal.TopicPermissions, permissionRecord{User: p.User, Write: p.Write, Read: p.Read})
		}
	}
	return nil
}

// declareStandIn writes the journal. Declaring the exchange as it is proves the right to declare it anew.
func (x *exchangeSwap) declareStandIn(ctx context.Context) error {
	standIn := x.target
	standIn.Name, standIn.Internal, standIn.Durable = x.standIn.Name, true, true
	standIn.Arguments = standIn.Arguments.With(x.journal.arguments())
	if x.alternate.Set {
		standIn.Arguments[topology.ArgAlternateExchange] = topology.String(x.alternate.Value)
	}
	if x.current == nil {
		return x.put(ctx, standIn)
	}
	return x.put(ctx, *x.current, standIn)
}

func (x *exchangeSwap) restorePermissions(ctx context.Context) error {
	for _, p := range x.journal.TopicPermissions {
		err := x.put(ctx, topology.TopicPermission{VHost: x.vhost, User: p.User, Exchange: x.id.Name, Write: p.Write, Read: p.Read})
		if err != nil {
			return fmt.Errorf("restoring the topic permission of %s on %s: %w", topology.UserID(p.User), x.id, err)
		}
	}
	return nil
}

// divert leaves the old exchange nothing but the funnel, since a delete takes its bindings away one by one.
func (x *exchangeSwap) divert(ctx context.Context) error {
	x.stage("routing through the stand-in")
	_, inward := x.split(x.wanted)
	if err := x.bind(ctx, rename(inward, x.id, x.standIn)); err != nil || x.current == nil {
		return err
	}
	outward, _ := x.split(x.own)
	funnel := func(ctx context.Context) error { return x.bind(ctx, x.funnel(x.current.Type)) }
	return steps(ctx, funnel, x.settle, func(ctx context.Context) error { return x.unbind(ctx, outward) }, x.settle, x.adoptLatecomers)
}

// adoptLatecomers keeps the bindings that applications have made since the job began.
func (x *exchangeSwap) adoptLatecomers(ctx context.Context) error {
	now, err := x.bindingsNow(x.id)
	late := without(x.withoutFunnel(now), slices.Concat(x.wanted, x.unwanted))
	if x.wanted = slices.Concat(x.wanted, late); err != nil {
		return err
	}
	return x.bind(ctx, rename(late, x.id, x.standIn))
}

// funnel returns the bindings by which an exchange of the type sends everything to the stand-in.
func (x *exchangeSwap) funnel(t topology.ExchangeType) []topology.Binding {
	all := topology.Binding{VHost: x.vhost, Source: x.id.Name}.Into(x.standIn)
	if t == topology.Topic {
		all.RoutingKey = "#"
	}
	funnel := []topology.Binding{all}
	if outward, _ := x.split(slices.Concat(x.wanted, x.own)); t == topology.Direct {
		for _, b := range outward { // any other key goes to the alternate
			all.RoutingKey = b.RoutingKey
			funnel = append(funnel, all)
		}
	}
	return without(funnel, nil)
}

func (x *exchangeSwap) swap(ctx context.Context) error {
	x.stage("declaring it anew")
	x.own = nil
	return x.call(ctx, func() error { return x.client.Redeclare(x.overtime, x.target) })
}

// restore binds the funnel first: once one queue is bound, the alternate no longer fires for the others.
func (x *exchangeSwap) restore(ctx context.Context) error {
	x.stage("restoring the bindings")
	wanted, inward := x.split(without(x.wanted, x.own))
	if outward, _ := x.split(x.own); len(outward) == 0 && len(wanted) > 0 {
		if err := x.bind(ctx, x.funnel(x.target.Type)); err != nil {
			return err
		}
		if err := x.settle(ctx); err != nil {
			return err
		}
	}
	if err := x.bind(ctx, slices.Concat(wanted, inward)); err != nil {
		return err
	}
	if err := x.settle(ctx); err != nil || x.own == nil {
		return err
	}
	return x.unbind(ctx, x.unwanted)
}

func (x *exchangeSwap) cleanUp(ctx context.Context) error {
	x.stage("cleaning up")
	// An account that may not delete policies cannot have set this one either, unless it is resuming another's job.
	if err := x.remove(ctx, x.policy); err != nil && (x.underway || !errors.Is(err, broker.ErrDenied)) {
		return err
	}
	return x.remove(ctx, topology.Exchange{VHost: x.vhost, Name: x.standIn.Name})
}
