package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/replace"
	"github.com/warren/warren/topology"
)

// execution carries out one plan, phase by phase. The first failure ends it, since what follows builds on what failed.
type execution struct {
	*applier
	draft *draft
	plan  *Plan
	locks *locks
	// last holds the changes that take something away from Warren itself, and so come after all else.
	last map[topology.ID]bool

	mu       sync.Mutex
	outcomes map[topology.ID]Outcome
}

type phase func(context.Context) error

func (a *applier) newExecution(d *draft, plan *Plan, f facts, locks *locks) *execution {
	e := &execution{
		applier: a, draft: d, plan: plan, locks: locks,
		last: map[topology.ID]bool{}, outcomes: make(map[topology.ID]Outcome, len(plan.Changes)),
	}
	for _, c := range plan.Changes {
		if c.Pending {
			e.outcomes[c.ID] = Outcome{Status: Pending, Wait: c.Wait}
		}
		if d.lockout(&c, f.passwordLost) != "" {
			e.last[c.ID] = true
		}
	}
	return e
}

func (e *execution) run(ctx context.Context) error {
	e.report(func(p *Progress) { *p = Progress{Total: len(e.plan.Changes)} })
	for _, phase := range e.phases() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

// phases is the order of an apply: build from the inside out, move the routes, and only then take apart.
func (e *execution) phases() []phase {
	resumed := func(j *job) bool { return j.isSwitch() && j.underway != nil }
	phases := []phase{
		e.step(e.puts(topology.LayerAccounts, false)),
		e.step(e.puts(topology.LayerAccess, false)),
		e.lockNewVHosts,
		e.runJobs(resumed),
	}
	for _, stage := range e.draft.stages(e.puts(topology.LayerRouting, false)) {
		phases = append(phases, e.step(stage))
	}
	phases = append(phases,
		e.runJobs(func(j *job) bool { return !resumed(j) }),
		e.step(e.puts(topology.LayerLinks, false)))
	phases = append(phases, e.teardown()...)
	return append(phases,
		e.step(e.puts(topology.LayerAccess, true)),
		e.readBack,
		e.noteStatus,
		e.stepsInReverse(e.steps(func(c *Change) bool { return e.last[c.ID] })))
}

// steps returns the changes that keep accepts, of those that are steps of their own.
func (e *execution) steps(keep func(*Change) bool) []*Change {
	var steps []*Change
	for i := range e.plan.Changes {
		if c := &e.plan.Changes[i]; keep(c) && !e.draft.handled[c.ID] {
			steps = append(steps, c)
		}
	}
	return steps
}

// puts returns a layer's creates and updates: those that tighten a limit, or the others.
func (e *execution) puts(layer topology.Layer, tightening bool) []*Change {
	return e.steps(func(c *Change) bool {
		return c.New != nil && c.ID.Kind.Traits().Layer == layer && e.tightens(c) == tightening && !e.last[c.ID]
	})
}

// tightens reports whether the change may leave less room than the rest of the plan needs while it runs.
func (e *execution) tightens(c *Change) bool {
	limit, ok := c.New.(topology.Limit)
	before, had := c.Old.(topology.Limit)
	return ok && limit.Value >= 0 && (!had || before.Value < 0 || limit.Value < before.Value)
}

// step makes the changes side by side, once their hazards have been checked again.
func (e *execution) step(changes []*Change) phase {
	return func(ctx context.Context) error {
		if err := e.recheck(ctx, changes); err != nil {
			return err
		}
		writes := make([]broker.Write, len(changes))
		for i, c := range changes {
			writes[i] = broker.Write{Resource: c.object(), Delete: c.New == nil}
		}
		var first atomic.Pointer[error]
		e.client.WriteAll(ctx, writes, func(i int, err error) {
			if err := e.finish(changes[i], err); err != nil {
				first.CompareAndSwap(nil, &err)
			}
		})
		if err := first.Load(); err != nil {
			return *err
		}
		return ctx.Err()
	}
}

// stepsInReverse makes the changes in the reverse of [writeOrder].
func (e *execution) stepsInReverse(changes []*Change) phase {
	return func(ctx context.Context) error {
		for _, group := range slices.Backward(inWriteOrder(changes)) {
			if err := e.step(group)(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// finish records how a change ended, and returns its error with the object's name.
func (e *execution) finish(c *Change, err error) error {
	if err != nil {
		e.set(c.ID, Outcome{Status: Failed, Err: err})
		return fmt.Errorf("%s %s: %w", c.Action, c.ID, err)
	}
	e.set(c.ID, Outcome{Status: Done})
	return nil
}

func (e *execution) set(id topology.ID, outcome Outcome) {
	e.mu.Lock()
	finished := outcome.Status == Done && e.outcomes[id].Status != Done
	e.outcomes[id] = outcome
	e.mu.Unlock()
	if finished {
		e.report(func(p *Progress) { p.Done++ })
	}
}

func (e *execution) result() *Result {
	result := &Result{Plan: e.plan, Outcomes: make([]Outcome, len(e.plan.Changes)), Notes: e.locks.notes()}
	for i, c := range e.plan.Changes {
		result.Outcomes[i] = e.outcomes[c.ID]
		result.Outcomes[i].Status = cmp.Or(result.Outcomes[i].Status, Skipped)
	}
	return result
}

// lockNewVHosts takes the locks that could not be had before the first writes.
func (e *execution) lockNewVHosts(ctx context.Context) error {
	_, vhosts := e.draft.vhostsToLock()
	waited, err := e.locks.take(ctx, vhosts)
	if err != nil || len(vhosts) == 0 {
		return err
	}
	if waited || slices.ContainsFunc(e.plan.Changes, func(c Change) bool { return c.destructive() && slices.Contains(vhosts, c.ID.VHost) }) {
		return errOvertaken
	}
	return nil
}

// runJobs runs the replacements and switches that keep accepts.
func (e *execution) runJobs(keep func(*job) bool) phase {
	return func(ctx context.Context) error {
		jobs := slices.DeleteFunc(slices.Clone(e.draft.jobs), func(j *job) bool { return !keep(j) })
		if len(jobs) == 0 {
			return nil
		}
		var changes []*Change
		for _, j := range jobs {
			for _, id := range j.changes {
				changes = append(changes, e.draft.changes[id])
			}
		}
		if err := e.recheck(ctx, changes); err != nil {
			return err
		}
		defer e.doing("")
		outcomes := replace.Run(ctx, e.client, replaceJobs(jobs), replace.Options{
			Settle: e.opts.Settle, Progress: e.moving(), Before: e.draft.before(), After: e.draft.after(),
		})
		var errs []error
		for i, j := range jobs {
			errs = append(errs, e.finishJob(j, outcomes[i]))
		}
		return joinErrors(errs)
	}
}

func (e *execution) finishJob(j *job, o replace.Outcome) error {
	for i, id := range j.changes {
		switch {
		case o.Err != nil:
			e.set(id, Outcome{Status: Failed, Err: o.Err, Note: o.Note})
		case i > 0:
			e.set(id, Outcome{Status: Done})
		case o.Pending || j.thenDelete:
			e.set(id, Outcome{Status: Pending, Note: o.Note, Wait: o.Wait})
		default:
			e.set(id, Outcome{Status: Done, Note: o.Note})
		}
	}
	switch {
	case o.Err == nil:
		return nil
	case j.isSwitch():
		return fmt.Errorf("move the routes of %s to %s: %w", j.Old.ID(), j.New.ID(), o.Err)
	default:
		return fmt.Errorf("replace %s: %w", j.Old.ID(), o.Err)
	}
}

// moving returns a callback that sums up the progress of jobs that run side by side.
func (e *execution) moving() func(replace.Progress) {
	latest := map[topology.ID]replace.Progress{}
	return func(update replace.Progress) {
		e.report(func(p *Progress) {
			previous := latest[update.Object]
			latest[update.Object] = update
			p.Doing, p.Left = fmt.Sprintf("%s: %s", update.Object, update.Stage), update.Left
			p.Moved += update.Moved - previous.Moved
			p.ToMove += update.Total - previous.Total
		})
	}
}

// joinErrors returns one Findings error if hazards are all that went wrong, and the first other error otherwise.
func joinErrors(errs []error) error {
	var all topology.Findings
	for _, err := range errs {
		findings, ok := errors.AsType[topology.Findings](err)
		if err != nil && !ok {
			return err
		}
		all = append(all, findings...)
	}
	all.Sort()
	return all.Err()
}
