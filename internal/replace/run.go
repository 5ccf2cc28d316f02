package replace

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// Run carries the jobs out side by side, under the locks of their vhosts, and returns an outcome for each. Exchanges go
// first, and jobs that touch the same object go in the order given. A job under way is resumed, with the consents that
// it was begun with as well, and ends at New even if that is not what it set out for.
func Run(ctx context.Context, c *broker.Client, jobs []Job, opts Options) []Outcome {
	outcomes := make([]Outcome, len(jobs))
	shared := newRunner(c, opts)
	var running sync.WaitGroup
	for vhost, own := range byVHost(jobs) {
		running.Go(func() {
			s := shared.session(ctx, vhost)
			defer s.close()
			for len(own) > 0 {
				own = s.runWave(ctx, own, outcomes)
			}
		})
	}
	running.Wait()
	return outcomes
}

// task is a job that knows where it stands.
type task interface {
	// run reports again if it has only finished what was under way, and New is still to come.
	run(ctx context.Context) (outcome Outcome, again bool)
}

// runWave reads the vhost, runs the jobs that cannot get in each other's way, and returns the others.
func (s *session) runWave(ctx context.Context, jobs []numbered, outcomes []Outcome) (rest []numbered) {
	live, err := s.read(ctx, topology.KindExchange, topology.KindQueue, topology.KindBinding, topology.KindPolicy, topology.KindOperatorPolicy)
	if err != nil {
		for _, job := range jobs {
			outcomes[job.index].Err = err
		}
		return nil
	}
	model := route.New(live.Objects, route.Options{Version: live.Broker.Version})
	wave, rest := nextWave(jobs, model)
	s.countShieldUsers(live.Objects)
	tasks, again := make([]task, len(wave)), make([]bool, len(wave))
	s.planning.Lock() // the caller's models are not safe for concurrent use
	for i, job := range wave {
		tasks[i] = s.newTask(job.Job, model, live.Broker.Version)
	}
	s.planning.Unlock()
	var running sync.WaitGroup
	for i, job := range wave {
		running.Go(func() { outcomes[job.index], again[i] = tasks[i].run(ctx) })
	}
	running.Wait()
	for i, job := range wave {
		if again[i] {
			rest = append(rest, job)
		}
	}
	slices.SortFunc(rest, func(a, b numbered) int { return a.index - b.index })
	return rest
}

func nextWave(jobs []numbered, live *route.Model) (wave, rest []numbered) {
	isExchange := func(job numbered) bool { return !job.isSwitch() && job.Old.ID().Kind == topology.KindExchange }
	exchangesOnly := slices.ContainsFunc(jobs, isExchange)
	taken := map[topology.ID]bool{}
	for _, job := range jobs {
		if exchangesOnly && !isExchange(job) {
			rest = append(rest, job)
			continue
		}
		touched := []topology.ID{job.Old.ID(), job.New.ID()}
		if exchangesOnly {
			touched = append(touched, neighbours(job.Job, live)...)
		}
		if slices.ContainsFunc(touched, func(id topology.ID) bool { return taken[id] }) {
			rest = append(rest, job)
			continue
		}
		wave = append(wave, job)
		taken[job.Old.ID()], taken[job.New.ID()] = true, true
	}
	return wave, rest
}

// neighbours lists the other ends of an exchange's bindings. A stand-in counts as the exchange that it stands for.
func neighbours(job Job, live *route.Model) (ids []topology.ID) {
	for _, b := range slices.Concat(job.Bind, bindingsAt(live, job.Old.ID(), partsOf(job).exchange(roleStandIn))) {
		for _, end := range []topology.ID{b.From(), b.To()} {
			if j, ok := readJournal(live.State()[end]); ok {
				end = j.Old.resource(end.VHost).ID()
			}
			ids = append(ids, end)
		}
	}
	return ids
}

func bindingsAt(live *route.Model, exchanges ...topology.ID) (bindings []topology.Binding) {
	for _, id := range exchanges {
		bindings = slices.Concat(bindings, live.Into(id), live.From(id))
	}
	return bindings
}

func (s *session) newTask(job Job, live *route.Model, version topology.Version) task {
	j, underway := journalOf(job, live.State())
	if !underway {
		j = newJournal(job)
	}
	if j.Format > journalFormat {
		return refused(laterRelease(job.New.ID()))
	}
	given := job
	job.Allowed = func(code topology.Code) bool { return given.allows(code) || j.allows(code) }
	w := worker{session: s, parts: partsOf(job), job: job, journal: j, underway: underway}
	switch {
	case job.isSwitch():
		return newSwitch(w, live)
	case job.Old.ID().Kind == topology.KindExchange:
		return newExchangeSwap(w, live)
	default:
		at := survey(job, live.State())
		return newQueueSwap(w, at, newDesign(job, at, cmp.Or(s.Before, live), cmp.Or(s.After, live)), live, version)
	}
}

type refused topology.Findings

func (r refused) run(context.Context) (Outcome, bool) {
	return Outcome{Err: topology.Findings(r)}, false
}

// worker is what every kind of task starts from.
type worker struct {
	*session
	parts    parts
	job      Job
	journal  journal
	underway bool
}

func (w worker) stage(text string) { w.report(Progress{Object: w.job.New.ID(), Stage: text}) }

// steps runs each step after the one before has succeeded.
func steps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
