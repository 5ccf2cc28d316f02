package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

// Apply makes the broker match the spec: it plans, takes a lock on each vhost that changes, writes, and reads back.
//
// Findings that stop the run, before it or just before a step, are returned as a [topology.Findings] error. The result
// is nil only if there was no plan yet; otherwise it says what was and was not done, and another Apply does the rest.
func (b *Broker) Apply(ctx context.Context, spec *topology.Spec, opts ApplyOptions) (*Result, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	a := &applier{Broker: b, spec: spec, opts: opts}
	deadline := time.Now().Add(opts.Wait)
	for {
		err := a.pass(ctx)
		switch {
		case errors.Is(err, errOvertaken):
			continue
		case err != nil, a.result.Count(Pending) == 0, time.Until(deadline) <= 0:
			return a.result, err
		}
		a.report(func(p *Progress) { p.Doing, p.Left = "waiting for queues to drain", a.result.Wait() })
		if err := work.Sleep(ctx, min(pollInterval(a.result.Wait()), time.Until(deadline))); err != nil {
			return a.result, err
		}
	}
}

// pollInterval is short against the wait, which is an upper bound, and long enough to be easy on the broker.
func pollInterval(wait time.Duration) time.Duration {
	return min(max(wait/20, time.Second), 30*time.Second)
}

// errOvertaken says that another apply worked on a vhost between its creation and its lock, so the plan is stale.
var errOvertaken = errors.New("another apply came first")

// applier is one call of Apply, which takes several passes if it waits for pending work.
type applier struct {
	*Broker
	spec   *topology.Spec
	opts   ApplyOptions
	result *Result

	progressMu sync.Mutex
	progress   Progress
}

// pass plans and applies once. The locks are not held between passes, so that a long wait keeps nobody out.
func (a *applier) pass(ctx context.Context) error {
	locks := a.newLocks()
	defer locks.release()
	d, err := a.draftUnderLock(ctx, locks)
	if err != nil {
		return err
	}
	plan, f, err := a.assess(ctx, d, locks)
	if err != nil {
		return err
	}
	e := a.newExecution(d, plan, f, locks)
	defer func() { a.record(e.result()) }()
	if err := plan.Findings.Err(); err != nil || !plan.HasChanges() {
		return err
	}
	if err := a.approve(plan); err != nil {
		return err
	}
	return e.run(ctx)
}

// draftUnderLock compares first, so that only the vhosts that change are locked, and an apply with nothing to do costs
// no more than a plan.
func (a *applier) draftUnderLock(ctx context.Context, locks *locks) (*draft, error) {
	query := queryFor(a.spec)
	d, err := a.draft(ctx, a.spec, a.opts.Options, func(ctx context.Context) (*topology.Snapshot, error) {
		return a.client.Read(ctx, query)
	})
	if err != nil {
		return nil, err
	}
	vhosts, _ := d.vhostsToLock()
	waited, err := locks.take(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	// Adding is safe whatever has happened since the read. All else is decided on what the broker shows under the lock.
	if len(vhosts) == 0 || !waited && !d.destructive() && len(d.risks) == 0 {
		return d, nil
	}
	stale := d.live.Objects
	maps.DeleteFunc(query.VHosts, func(vhost string, _ []topology.Kind) bool { return !slices.Contains(vhosts, vhost) })
	return a.draft(ctx, a.spec, a.opts.Options, func(ctx context.Context) (*topology.Snapshot, error) {
		live, err := a.client.Read(ctx, query)
		if err != nil {
			return nil, err
		}
		for id, r := range stale {
			if id.VHost != "" && query.VHosts[id.VHost] == nil {
				live.Objects[id] = r
			}
		}
		return live, nil
	})
}

// assess weighs the hazards on fresh counts, and finds what this account and this connection cannot do.
func (a *applier) assess(ctx context.Context, d *draft, locks *locks) (*Plan, facts, error) {
	var permissions map[string]topology.Permission
	var permissionsErr error
	var wg sync.WaitGroup
	wg.Go(func() { permissions, permissionsErr = a.ownPermissions(ctx, d) })
	f, err := a.gather(ctx, d, locks.activity)
	wg.Wait()
	if err := errors.Join(err, permissionsErr); err != nil {
		return nil, f, err
	}
	f.applying, f.refusals = true, d.refusals(permissions, locks.refused)
	return d.assess(f), f, nil
}

func (a *applier) approve(plan *Plan) error {
	if a.opts.Approve == nil {
		return nil
	}
	if a.result != nil && !slices.ContainsFunc(plan.Changes, func(c Change) bool { return !a.wasApproved(c) }) {
		return nil
	}
	return a.opts.Approve(plan)
}

// wasApproved reports whether an earlier pass had the change.
func (a *applier) wasApproved(c Change) bool {
	i, found := a.result.index(c.ID)
	return found && a.result.Plan.Changes[i].Fingerprint() == c.Fingerprint()
}

// record lays a pass over the earlier ones, so that the result covers the whole run.
func (a *applier) record(latest *Result) {
	earlier := a.result
	a.result = latest
	if earlier == nil {
		return
	}
	plan := *latest.Plan
	merged := &Result{Plan: &plan, Outcomes: slices.Clone(latest.Outcomes), Notes: latest.Notes}
	plan.Changes = slices.Clone(plan.Changes)
	for i, c := range earlier.Plan.Changes {
		at, found := merged.index(c.ID)
		if found {
			plan.Changes[at].Pending = plan.Changes[at].Pending && c.Pending
			continue
		}
		outcome := earlier.Outcomes[i]
		if outcome.Status != Done { // the broker no longer needs it
			outcome = Outcome{Status: Done}
		}
		plan.Changes, merged.Outcomes = slices.Insert(plan.Changes, at, c), slices.Insert(merged.Outcomes, at, outcome)
	}
	a.result = merged
}

// index returns where the object's change is in the plan, or where it would be.
func (r *Result) index(id topology.ID) (int, bool) {
	return slices.BinarySearchFunc(r.Plan.Changes, id, func(c Change, id topology.ID) int { return c.ID.Compare(id) })
}

// report updates the progress and passes it on.
func (a *applier) report(update func(*Progress)) {
	if a.opts.Progress == nil {
		return
	}
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	update(&a.progress)
	a.opts.Progress(a.progress)
}

// doing says what takes a while; "" says that it is over.
func (a *applier) doing(what string) {
	a.report(func(p *Progress) { *p = Progress{Done: p.Done, Total: p.Total, Doing: what} })
}
