package replace

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// Facts is what [Assess] needs to know beyond the listings and the counts. The zero value stands for no broker at all.
type Facts struct {
	now time.Time
	// live is the broker unfolded, where an old queue and its twin have their own settings.
	live   *route.Model
	vhosts map[string]*vhostFacts
}

type vhostFacts struct {
	broker.Traffic
	alarm   bool
	shovels []*route.Shovel
	// consumers holds the tags by queue. It is nil unless counts from statistics may include a mover.
	consumers map[string][]string
	// room is how many more queues max-queues allows, if there is such a limit; needed is how many the jobs may add.
	room   *int64
	needed int64
	// feeders holds the counts of the queues that dead-letter into an exchange which is to be replaced.
	feeders map[topology.ID]topology.Activity
	// byName holds what the broker sends to an object without a binding: for a queue, the queues that dead-letter to it
	// through the default exchange; for an exchange, those whose alternate it is.
	byName map[topology.ID][]topology.ID
}

// onlyMover reports whether the queue is known to have no consumer other than a mover.
func (f *vhostFacts) onlyMover(queue string) bool {
	return f.consumers != nil && !slices.ContainsFunc(f.consumers[queue], func(tag string) bool { return tag != consumerTag })
}

// Gather reads the facts for the jobs, with nothing but GETs.
func Gather(ctx context.Context, c *broker.Client, live *topology.Snapshot, jobs []Job) (Facts, error) {
	facts := Facts{now: time.Now(), vhosts: map[string]*vhostFacts{}}
	if !slices.ContainsFunc(jobs, func(job Job) bool { return !job.isSwitch() }) {
		return facts, nil
	}
	model := route.New(live.Objects, route.Options{Version: live.Broker.Version})
	alarm := sync.OnceValues(func() (bool, error) { return c.Alarm(ctx) })
	facts.live = model
	byName := sendersByName(model)
	group, ctx := errgroup.WithContext(ctx)
	for vhost, own := range byVHost(slices.DeleteFunc(slices.Clone(jobs), Job.isSwitch)) {
		found, q := &vhostFacts{byName: byName}, inquiry{vhost: vhost, alarm: alarm}
		facts.vhosts[vhost] = found
		for _, job := range own {
			q.add(job.Job, model)
		}
		group.Go(func() error { return q.ask(ctx, c, found) })
	}
	return facts, group.Wait()
}

func sendersByName(live *route.Model) map[topology.ID][]topology.ID {
	senders := map[topology.ID][]topology.ID{}
	for _, e := range topology.All[topology.Exchange](live.State()) {
		if alternate := live.Effective(e.ID()).AlternateExchange; alternate.Set && !isOwn(e.Name) {
			to := topology.ExchangeID(e.VHost, alternate.Value)
			senders[to] = append(senders[to], e.ID())
		}
	}
	for _, vhost := range topology.All[topology.VHost](live.State()) {
		for _, id := range live.DeadLettering(topology.ExchangeID(vhost.Name, "")) {
			keys := map[string]bool{}
			for _, inlet := range live.Inlets(id) {
				keys[live.Effective(id).DeadLetter(inlet).Key] = true
			}
			for key := range keys {
				if to := topology.QueueID(id.VHost, key); to != id && !isOwn(id.Name) {
					senders[to] = append(senders[to], id)
				}
			}
		}
	}
	return senders
}

// inquiry is what the jobs of one vhost need to know.
type inquiry struct {
	vhost     string
	alarm     func() (bool, error)
	exchanges []string
	feeders   []topology.Queue
	newQueues int64
	moving    bool
}

func (q *inquiry) add(job Job, live *route.Model) {
	id := job.Old.ID()
	if id.Kind == topology.KindQueue {
		at := survey(job, live.State())
		q.newQueues, q.moving = q.newQueues+int64(3-len(at.queues())), q.moving || at.movingOut()
		return
	}
	q.exchanges = append(q.exchanges, id.Name)
	for _, feeder := range live.DeadLettering(id) {
		queue, _ := topology.Get[topology.Queue](live.State(), feeder)
		q.feeders = append(q.feeders, queue)
	}
}

func (q *inquiry) ask(ctx context.Context, c *broker.Client, found *vhostFacts) error {
	var listed *topology.Snapshot
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found.alarm, err = q.alarm()
		return err
	})
	group.Go(func() (err error) {
		found.Traffic, err = c.Traffic(ctx, q.vhost, q.exchanges)
		return err
	})
	group.Go(func() (err error) {
		found.feeders, err = c.Activity(ctx, q.feeders)
		return err
	})
	group.Go(func() (err error) {
		kinds := []topology.Kind{topology.KindShovel, topology.KindLimit}
		listed, err = c.Read(ctx, broker.Query{VHosts: map[string][]topology.Kind{q.vhost: kinds}, Optional: kinds})
		return err
	})
	if q.moving && !c.Locked(q.vhost) {
		group.Go(func() (err error) {
			found.consumers, err = c.Consumers(ctx, q.vhost)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	found.shovels, found.needed = route.New(listed.Objects, route.Options{}).Shovels(), q.newQueues
	limit, limited := topology.Get[topology.Limit](listed.Objects, topology.Limit{VHost: q.vhost, Name: "max-queues"}.ID())
	if limited && limit.Value >= 0 {
		queues := int64(len(found.Running))
		if _, locked := found.Running[broker.LockQueue]; !locked {
			queues++
		}
		found.room = new(limit.Value - queues)
	}
	return nil
}

// numbered is a job and its place among those that the caller gave.
type numbered struct {
	Job
	index int
}

func byVHost(jobs []Job) map[string][]numbered {
	grouped := map[string][]numbered{}
	for i, job := range jobs {
		grouped[job.vhost()] = append(grouped[job.vhost()], numbered{job, i})
	}
	return grouped
}
