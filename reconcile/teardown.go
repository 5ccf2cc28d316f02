package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/topology"
)

// teardown deletes from the outside in: what feeds a queue, then the queue, then what it depended on.
func (e *execution) teardown() []phase {
	deletes := func(keep func(*Change) bool) []*Change {
		return e.steps(func(c *Change) bool { return c.Action == Delete && keep(c) && !e.last[c.ID] })
	}
	if !slices.ContainsFunc(e.plan.Changes, Change.destructive) {
		return nil
	}
	ofKind := func(kinds ...topology.Kind) []*Change {
		return deletes(func(c *Change) bool { return slices.Contains(kinds, c.ID.Kind) })
	}
	// Once such a queue is cut off and seen empty, nothing needs its way out any more.
	feedsDeletedDelay := func(c *Change) bool {
		to := bindingOf(c).To()
		return e.draft.does(Delete, to) && e.draft.before().Effective(to).DeadLetterExchange.Possible()
	}
	queues := ofKind(topology.KindQueue)
	return []phase{
		// A queue that has filled up since the plan is left with its routes.
		func(ctx context.Context) error { return e.recheck(ctx, queues) },
		e.stepsInReverse(ofKind(kindsIn(topology.LayerLinks)...)),
		e.step(deletes(func(c *Change) bool { return c.ID.Kind == topology.KindBinding && feedsDeletedDelay(c) })),
		e.step(deletes(func(c *Change) bool { return c.ID.Kind == topology.KindBinding && !feedsDeletedDelay(c) })),
		func(ctx context.Context) error { return e.deleteQueues(ctx, queues) },
		e.stepsInReverse(ofKind(topology.KindPolicy, topology.KindOperatorPolicy)),
		func(ctx context.Context) error { return e.deleteExchanges(ctx, ofKind(topology.KindExchange)) },
		e.restoreCasualties,
		e.step(ofKind(kindsIn(topology.LayerAccess)...)),
		func(ctx context.Context) error { return e.recheckVHosts(ctx, ofKind(topology.KindVHost)) },
		e.step(ofKind(kindsIn(topology.LayerAccounts)...)),
	}
}

// deleteQueues deletes the queues, and the retirements that have drained, after one shared proof that they are empty.
func (e *execution) deleteQueues(ctx context.Context, changes []*Change) error {
	retirements, err := e.drainedRetirements(ctx)
	if err != nil {
		return err
	}
	var deletions []broker.Deletion
	for _, c := range changes {
		queue, _ := c.Old.(topology.Queue)
		deletions = append(deletions, broker.Deletion{
			Queue:           queue,
			LoseMessages:    e.draft.accepts(topology.HazardMessageLoss, c.ID),
			CancelConsumers: e.draft.accepts(topology.HazardConsumers, c.ID),
		})
	}
	for _, r := range retirements {
		for _, queue := range r.queues {
			deletions = append(deletions, broker.Deletion{Queue: queue})
		}
	}
	var errs []error
	if len(deletions) > 0 {
		e.doing("making sure that the queues to delete are empty")
		errs = e.client.DeleteQueues(ctx, deletions)
		e.doing("")
	}
	for i, deletion := range deletions {
		id := deletion.Queue.ID()
		busy, isBusy := errors.AsType[*broker.BusyError](errs[i])
		if isBusy && e.draft.handled[id] {
			errs[i] = nil // a retired queue just needs more time
			continue
		}
		if isBusy {
			errs[i] = e.draft.refusedDeletion(deletion.Queue, busy)
		}
		errs[i] = e.finish(e.draft.changes[id], errs[i])
	}
	if err := joinErrors(errs); err != nil {
		return err
	}
	return e.finishRetirements(ctx, retirements)
}

// drainedRetirements looks again, now that no new message is routed to them. The others are left pending.
func (e *execution) drainedRetirements(ctx context.Context) ([]*retirement, error) {
	var candidates []*retirement
	var queues []topology.Queue
	for _, r := range e.draft.retirements {
		if len(r.parts) > 0 && !e.draft.changes[r.parts[0]].Pending {
			candidates, queues = append(candidates, r), append(queues, r.queues...)
			for _, id := range r.parts {
				e.set(id, Outcome{Status: Pending, Wait: r.drainTime()})
			}
		}
	}
	if len(queues) == 0 {
		return candidates, nil
	}
	activity, err := e.locks.activity(ctx, queues)
	return slices.DeleteFunc(candidates, func(r *retirement) bool { return !r.drained(activity) }), err
}

// finishRetirements deletes the bindings and exchanges of the retirements whose queues are all gone.
func (e *execution) finishRetirements(ctx context.Context, retirements []*retirement) error {
	var rest []*Change
	for _, r := range retirements {
		if slices.ContainsFunc(r.queues, func(q topology.Queue) bool { return e.outcomes[q.ID()].Status != Done }) {
			continue
		}
		for _, id := range r.parts {
			if id.Kind != topology.KindQueue {
				rest = append(rest, e.draft.changes[id])
			}
		}
	}
	return e.stepsInReverse(rest)(ctx)
}

// deleteExchanges deletes the exchanges, unless something has come to depend on one since the plan.
func (e *execution) deleteExchanges(ctx context.Context, changes []*Change) error {
	guarded := map[topology.ID]bool{}
	query := broker.Query{VHosts: map[string][]topology.Kind{}}
	for _, c := range changes {
		guarded[c.ID] = true
		query.VHosts[c.ID.VHost] = kindsIn(topology.LayerRouting)
	}
	if len(changes) == 0 {
		return nil
	}
	live, err := e.client.Read(ctx, query)
	if err != nil {
		return err
	}
	findings := slices.DeleteFunc(inUse(guarded, live.Objects), func(f topology.Finding) bool { return e.draft.accepts(f.Code, f.Object) })
	if e.spec.Judge(findings, nil); len(findings) > 0 {
		return findings
	}
	return e.step(changes)(ctx)
}

// restoreCasualties declares again what the broker drops by itself when something else goes: an auto-delete exchange
// with its last binding, and on RabbitMQ 4 a topic permission with its exchange.
func (e *execution) restoreCasualties(ctx context.Context) error {
	touched := map[string]bool{}
	for _, c := range e.plan.Changes {
		touched[c.ID.VHost] = touched[c.ID.VHost] || c.destructive()
	}
	autoDeletes := func(id topology.ID) bool {
		exchange, _ := topology.Get[topology.Exchange](e.spec.Objects, id)
		return exchange.AutoDelete && touched[id.VHost]
	}
	casualties := topology.State{}
	for id, r := range e.spec.Objects {
		lost := autoDeletes(id)
		switch r := r.(type) {
		case topology.Binding:
			lost = r.ToExchange && (autoDeletes(r.From()) || autoDeletes(r.To()))
		case topology.TopicPermission:
			exchange := topology.ExchangeID(r.VHost, r.Exchange)
			lost = e.draft.does(Delete, exchange) || e.draft.does(Replace, exchange) || autoDeletes(exchange)
		}
		if lost {
			casualties[id] = r
		}
	}
	for _, r := range topology.All[topology.Resource](casualties) {
		if err := e.client.Put(ctx, r); err != nil {
			return fmt.Errorf("restore %s: %w", r.ID(), err)
		}
	}
	return nil
}

// recheckVHosts refuses to delete a vhost in which there are still queues in use, whenever they appeared.
func (e *execution) recheckVHosts(ctx context.Context, changes []*Change) error {
	query := broker.Query{VHosts: map[string][]topology.Kind{}}
	for _, c := range changes {
		query.VHosts[c.ID.Name] = []topology.Kind{topology.KindQueue}
	}
	if len(changes) == 0 {
		return nil
	}
	live, err := e.client.Read(ctx, query)
	if err != nil {
		return err
	}
	var risks []risk
	for queue := range maps.Values(live.Objects) {
		if queue, ok := queue.(topology.Queue); ok {
			risks = append(risks, leftoverRisks(queue)...)
		}
	}
	return e.weighAgain(ctx, risks)
}
