package replace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

const (
	defaultSettle = time.Second
	// durableAfter is how many settles a new quorum queue gets before it is trusted with messages. A broker that
	// crashes within a second of the declare brings it back empty, whatever it has confirmed.
	durableAfter = 5
	// proofTime is about how long it takes to prove a quorum queue empty.
	proofTime = 10 * time.Second
	// patience is how long a job waits for something that makes no progress.
	patience = 30 * time.Second
	// grace is how long a cancelled job may take to acknowledge what it has moved, and to reopen its gate.
	grace = 3 * time.Second
	// clusterLag is how long one node may take to learn of what was declared through another.
	clusterLag = 3 * time.Second
	maxMovers  = 8
)

// runner is what all jobs of a run share.
type runner struct {
	Options
	client *broker.Client
	// calls and movers have a slot for each call to the broker, and for each mover, that may be under way.
	calls, movers       chan struct{}
	reporting, planning sync.Mutex
}

func newRunner(c *broker.Client, opts Options) *runner {
	opts.Settle = cmp.Or(max(opts.Settle, 0), defaultSettle)
	return &runner{
		Options: opts, client: c,
		calls: make(chan struct{}, c.Parallel()), movers: make(chan struct{}, min(maxMovers, (c.Parallel()+1)/2)),
	}
}

func (r *runner) report(p Progress) {
	if r.Progress != nil {
		r.reporting.Lock()
		defer r.reporting.Unlock()
		r.Progress(p)
	}
}

// settle lets messages that were routed before a binding changed reach their queues, on every node.
func (r *runner) settle(ctx context.Context) error { return work.Sleep(ctx, r.Settle) }

// session is what the jobs of one vhost share.
type session struct {
	*runner
	vhost string
	// overtime ends a little after the run's context.
	overtime context.Context
	close    context.CancelFunc
	outlet   *outlet
	listings *batcher[struct{}, listing]
	// deletions keeps classic queues apart, since they need no wait.
	deletions map[bool]*batcher[broker.Deletion, error]

	mu          sync.Mutex
	trials      map[string]func() error
	shieldUsers int
	shieldUp    bool
}

func (r *runner) session(ctx context.Context, vhost string) *session {
	overtime, end := work.Overtime(ctx, grace)
	s := &session{runner: r, vhost: vhost, overtime: overtime, trials: map[string]func() error{}}
	s.outlet = &outlet{client: r.client, vhost: vhost, overtime: overtime}
	s.close = func() {
		s.outlet.close()
		end()
	}
	s.listings = newBatcher(func(requests []struct{}) []listing { return s.list(ctx, len(requests)) })
	deleteQueues := func(deletions []broker.Deletion) []error { return r.client.DeleteQueues(ctx, deletions) }
	s.deletions = map[bool]*batcher[broker.Deletion, error]{true: newBatcher(deleteQueues), false: newBatcher(deleteQueues)}
	return s
}

func (s *session) read(ctx context.Context, kinds ...topology.Kind) (*topology.Snapshot, error) {
	return s.client.Read(ctx, broker.Query{VHosts: map[string][]topology.Kind{s.vhost: kinds}})
}

// listing holds a vhost's bindings under each of their ends.
type listing struct {
	at  map[topology.ID][]topology.Binding
	err error
}

func (s *session) list(ctx context.Context, copies int) []listing {
	found := listing{at: map[topology.ID][]topology.Binding{}}
	var live *topology.Snapshot
	if live, found.err = s.read(ctx, topology.KindBinding); found.err == nil {
		for _, r := range live.Objects {
			if b, ok := r.(topology.Binding); ok {
				found.at[b.From()] = append(found.at[b.From()], b)
				found.at[b.To()] = append(found.at[b.To()], b)
			}
		}
	}
	listings := make([]listing, copies)
	for i := range listings {
		listings[i] = found
	}
	return listings
}

// bindingsNow lists the bindings into and out of an object anew, since applications make their own at any time.
func (s *session) bindingsNow(id topology.ID) ([]topology.Binding, error) {
	found := s.listings.do(struct{}{})
	return found.at[id], found.err
}

// deleteQueue deletes a queue once it is proved idle. Jobs that get here at about the same time share the proof.
func (s *session) deleteQueue(d broker.Deletion) error {
	return s.deletions[d.Queue.Type == topology.Classic].do(d)
}

// discard deletes a queue without looking.
func (s *session) discard(ctx context.Context, q topology.Queue) error {
	return s.call(ctx, func() error {
		return s.client.DeleteQueues(ctx, []broker.Deletion{{Queue: q, LoseMessages: true, CancelConsumers: true}})[0]
	})
}

func (s *session) call(ctx context.Context, f func() error) error { return withSlot(ctx, s.calls, f) }

// put declares the objects one after the other. The ends of a binding may take a while to reach the node.
func (s *session) put(ctx context.Context, resources ...topology.Resource) error {
	for _, r := range resources {
		err := despiteLag(ctx, isNotFound, func() error {
			return s.call(ctx, func() error { return s.client.Put(ctx, r) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isNotFound(err error) bool { return errors.Is(err, broker.ErrNotFound) }

// despiteLag repeats a call whose error may only mean that its node is behind the others.
func despiteLag(ctx context.Context, mayBeLag func(error) bool, call func() error) error {
	for pause, deadline := 10*time.Millisecond, time.Now().Add(clusterLag); ; pause *= 2 {
		err := call()
		if err == nil || !mayBeLag(err) || time.Now().After(deadline) || work.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

func (s *session) isGone(ctx context.Context, id topology.ID) bool {
	var r topology.Resource = topology.Exchange{VHost: id.VHost, Name: id.Name}
	if id.Kind == topology.KindQueue {
		r = topology.Queue{VHost: id.VHost, Name: id.Name}
	}
	live, err := s.client.Get(ctx, r)
	return err == nil && live == nil
}

// remove deletes objects other than queues, one after the other.
func (s *session) remove(ctx context.Context, resources ...topology.Resource) error {
	for _, r := range resources {
		if err := s.call(ctx, func() error { return s.client.Delete(ctx, r) }); err != nil {
			return err
		}
	}
	return nil
}

// bind makes the bindings side by side. It passes over one whose far end someone has deleted meanwhile.
func (w worker) bind(ctx context.Context, bindings []topology.Binding) error {
	deleted := func(end topology.ID) bool { return end != w.job.New.ID() && !isOwn(end.Name) && w.isGone(ctx, end) }
	return w.each(bindings, func(b topology.Binding) error {
		err := w.put(ctx, b)
		if isNotFound(err) && (deleted(b.From()) || deleted(b.To())) {
			return nil
		}
		return err
	})
}

func (w worker) unbind(ctx context.Context, bindings []topology.Binding) error {
	return w.each(bindings, func(b topology.Binding) error { return w.remove(ctx, b) })
}

func (s *session) each(bindings []topology.Binding, do func(topology.Binding) error) error {
	var group errgroup.Group
	group.SetLimit(cap(s.calls))
	for _, b := range bindings {
		group.Go(func() error { return do(b) })
	}
	return group.Wait()
}

// try proves that the broker accepts a queue's settings, under another name. Jobs with the same settings share a trial.
func (s *session) try(ctx context.Context, q topology.Queue) error {
	key := string(q.Type) + topology.List{topology.Bool(q.Durable), topology.Bool(q.AutoDelete), q.Arguments}.String()
	s.mu.Lock()
	trial := s.trials[key]
	if trial == nil {
		trial = sync.OnceValue(func() error { return cmp.Or(s.discard(ctx, q), s.put(ctx, q), s.discard(ctx, q)) })
		s.trials[key] = trial
	}
	s.mu.Unlock()
	return trial()
}

func withSlot(ctx context.Context, slots chan struct{}, f func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}
