package reconcile

import (
	"slices"

	"github.com/warren/warren/internal/replace"
	"github.com/warren/warren/topology"
)

// job is a replacement, or a switch of routes from one destination to another, with the changes that it makes.
type job struct {
	replace.Job
	// changes starts with the one under which the plan describes the job.
	changes []topology.ID
	// underway is set if an earlier apply began the job.
	underway *replace.Underway
	// fresh is set unless the job only goes on with what an earlier apply began.
	fresh bool
	// reverted is set if the spec has gone back to the settings from before, which takes no new consent.
	reverted bool
	// thenDelete is set if the spec no longer wants the object, which a later apply then deletes.
	thenDelete bool
}

func (j *job) isSwitch() bool { return j.Old.ID() != j.New.ID() }

func (d *draft) addJob(old, target topology.Resource) *job {
	j := &job{Job: replace.Job{Old: old, New: target}, fresh: true}
	oldID, newID := old.ID(), target.ID()
	j.Allowed = func(code topology.Code) bool { return d.allowed(code, oldID) || d.allowed(code, newID) }
	d.jobs = append(d.jobs, j)
	return j
}

// take makes a change part of the job.
func (d *draft) take(j *job, c *Change) {
	j.changes = append(j.changes, c.ID)
	d.handled[c.ID] = true
	if binding, ok := c.New.(topology.Binding); ok {
		j.Bind = append(j.Bind, binding)
	} else if binding, ok := c.Old.(topology.Binding); ok {
		j.Unbind = append(j.Unbind, binding)
	}
}

// keepUnderway puts off deleting an object whose replacement is under way: its messages may be in the holding queues.
func (d *draft) keepUnderway() {
	for i, u := range d.underway {
		if id := u.Job.New.ID(); u.Job.Old.ID() == id && d.does(Delete, id) {
			delete(d.changes, id)
			d.resumeReplacement(&d.underway[i]).thenDelete = true
		}
	}
}

// planJobs turns replacements and moved routes into jobs.
func (d *draft) planJobs() {
	if len(d.changes) == 0 && len(d.underway) == 0 {
		return
	}
	bindings := d.indexBindingChanges()
	d.planDelaySwitches(bindings)
	d.planHandovers(bindings)
	for i, u := range d.underway {
		if id := u.Job.New.ID(); u.Job.Old.ID() != id {
			d.resumeSwitch(&d.underway[i])
		} else if d.mode(id, topology.Managed) {
			d.resumeReplacement(&d.underway[i])
		}
	}
	for _, c := range d.selectChanges(func(c *Change) bool { return c.Action == Replace && !d.handled[c.ID] }) {
		d.take(d.addJob(c.Old, c.New), c)
	}
	// A binding between two replaced objects goes to the exchange's job, which runs first.
	slices.SortStableFunc(d.jobs, func(a, b *job) int { return a.Old.ID().Kind.Rank() - b.Old.ID().Kind.Rank() })
	for _, j := range d.jobs {
		for _, c := range slices.Concat(bindings.from[j.New.ID()], bindings.into[j.New.ID()]) {
			if !j.isSwitch() && !d.handled[c.ID] {
				d.take(j, c)
			}
		}
	}
}

// bindingChanges holds the changes to bindings, by source and by destination.
type bindingChanges struct{ from, into map[topology.ID][]*Change }

func (d *draft) indexBindingChanges() bindingChanges {
	index := bindingChanges{from: map[topology.ID][]*Change{}, into: map[topology.ID][]*Change{}}
	if len(d.underway) == 0 && !d.destructive() {
		return index // no job can come of only adding
	}
	for _, c := range d.selectChanges(func(c *Change) bool { return c.ID.Kind == topology.KindBinding && !d.handled[c.ID] }) {
		b := bindingOf(c)
		index.from[b.From()] = append(index.from[b.From()], c)
		index.into[b.To()] = append(index.into[b.To()], c)
	}
	return index
}

func bindingOf(c *Change) topology.Binding {
	b, _ := c.object().(topology.Binding)
	return b
}

// planDelaySwitches finds each fanout of a delay that now leads elsewhere. Binding the new destination before unbinding
// the old one would duplicate messages, and the other order would lose them.
func (d *draft) planDelaySwitches(bindings bindingChanges) {
	for _, delay := range d.spec.Delays {
		for _, part := range delay.Parts() {
			next, ok := part.(topology.Binding)
			source, _ := topology.Get[topology.Exchange](d.have, next.From())
			if !ok || source.Type != topology.Fanout || !d.does(Create, next.ID()) || d.end()[next.To()] == nil {
				continue
			}
			for _, c := range bindings.from[next.From()] {
				previous := d.have[bindingOf(c).To()]
				if c.Action != Delete || previous == nil {
					continue
				}
				if owner, isPart := topology.DelayOf(previous); source.Internal || isPart && owner == delay.Name {
					j := d.addJob(previous, d.end()[next.To()])
					d.take(j, d.changes[next.ID()])
					d.take(j, c)
					break
				}
			}
		}
	}
}

// planHandovers moves the routes of each queue that another one replaces.
func (d *draft) planHandovers(bindings bindingChanges) {
	for _, r := range d.retirements {
		if r.successor.Kind != topology.KindQueue || len(r.queues) == 0 || len(bindings.into[r.queues[0].ID()]) == 0 {
			continue
		}
		j := d.addJob(r.queues[0], d.end()[r.successor])
		for _, c := range bindings.into[r.successor] {
			if c.Action == Create && !d.handled[c.ID] {
				d.take(j, c)
			}
		}
		for _, c := range bindings.into[r.queues[0].ID()] {
			if d.handled[c.ID] {
				continue
			}
			moved := bindingOf(c).Into(r.successor)
			switch id := moved.ID(); {
			case d.spec.Objects.Has(id), d.have.Has(id):
			case topology.Matcher(d.spec.Scopes[id.VHost].Ignore...)(moved.Source):
				// The spec cannot declare a route from an ignored exchange, so it moves as it is.
				d.changes[id] = &Change{Action: Create, ID: id, New: moved}
				d.take(j, d.changes[id])
			default:
				c.Notes = append(c.Notes, "the spec has no such binding into "+r.successor.String()+", so this route ends")
			}
			d.take(j, c)
		}
		if len(j.Unbind) == 0 {
			d.jobs = d.jobs[:len(d.jobs)-1]
			for _, id := range j.changes {
				delete(d.handled, id)
			}
		}
	}
}

// resumeReplacement plans the rest of a replacement, and whatever the spec has changed since it began.
func (d *draft) resumeReplacement(u *replace.Underway) *job {
	id := u.Job.New.ID()
	c, fresh := d.changes[id]
	if !fresh {
		c = &Change{Action: Replace, ID: id, Old: u.Job.Old, New: u.Job.New}
		c.Fields, _ = diffFields(c.Old, c.New)
		d.changes[id] = c
	}
	j := d.addJob(u.Job.Old, c.New)
	j.underway, j.fresh = u, fresh
	if undone, _ := diffFields(u.Job.Old, c.New); fresh && len(undone) == 0 {
		j.reverted = true
	}
	d.take(j, c)
	return j
}

// resumeSwitch plans the rest of a switch that concerns the spec, under the binding changes that it began as.
func (d *draft) resumeSwitch(u *replace.Underway) {
	concerns := func(id topology.ID) bool { return d.mode(id, topology.Managed) || d.changes[id] != nil }
	if !concerns(u.Job.New.ID()) && !concerns(u.Job.Old.ID()) &&
		!slices.ContainsFunc(u.Job.Bind, func(b topology.Binding) bool { return d.insideDelay(b.From()) }) {
		return
	}
	j := d.addJob(u.Job.Old, u.Job.New)
	j.underway, j.fresh, j.Bind, j.Unbind = u, false, u.Job.Bind, u.Job.Unbind
	show := func(c *Change) {
		if d.changes[c.ID] == nil {
			d.changes[c.ID], d.handled[c.ID] = c, true
			j.changes = append(j.changes, c.ID)
		}
	}
	for _, b := range u.Job.Bind {
		show(&Change{Action: Create, ID: b.ID(), New: b})
	}
	for _, b := range u.Job.Unbind {
		show(&Change{Action: Delete, ID: b.ID(), Old: b})
	}
	if len(j.changes) == 0 {
		show(&Change{Action: Update, ID: u.Job.New.ID(), Old: u.Job.New, New: u.Job.New})
	}
}

// destructive reports whether the plan does more than add and update.
func (d *draft) destructive() bool {
	for _, c := range d.changes {
		if c.destructive() {
			return true
		}
	}
	return len(d.jobs) > 0
}
