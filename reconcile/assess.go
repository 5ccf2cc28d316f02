package reconcile

import (
	"fmt"
	"slices"

	"github.com/warren/warren/internal/lint"
	"github.com/warren/warren/internal/replace"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// facts is what a draft's hazards depend on, beyond the listings.
type facts struct {
	activity    map[topology.ID]topology.Activity
	replacement replace.Facts
	// unsupported says, for each object that the broker lacks a plugin or a feature for, what to do.
	unsupported map[topology.ID]string
	// passwordLost is set when the plan gives Warren's own account a hash whose password Warren does not have.
	passwordLost bool
	// refusals are the changes that this account or this connection cannot make. Only an apply has them.
	refusals topology.Findings
	applying bool
}

// watched lists the queues whose counts the plan depends on, under their live settings.
func (d *draft) watched() []topology.Queue {
	queues := topology.State{}
	watch := func(id topology.ID) {
		if queue, ok := topology.Get[topology.Queue](d.live.Objects, id); ok {
			queues[id] = queue
		}
	}
	for _, r := range d.risks {
		watch(r.queue.ID())
	}
	for _, r := range d.retirements {
		for _, queue := range r.queues {
			watch(queue.ID())
		}
	}
	for _, j := range d.jobs {
		watch(j.Old.ID())
		if j.underway != nil {
			for _, queue := range j.underway.Watch {
				watch(queue.ID())
			}
		}
	}
	return topology.All[topology.Queue](queues)
}

// assess finishes the plan. It is called once for a draft.
func (d *draft) assess(f facts) *Plan {
	d.checkCluster()
	d.checkChanges(f)
	d.assessRetirements(f)
	d.assessJobs(f)
	d.findExchangesInUse()
	d.findMassDelete()
	d.findLockouts(f)
	d.findings = slices.Concat(d.findings, f.refusals, d.lint())
	d.spec.Judge(d.findings, d.consents)
	d.blockChanges()
	d.assessRisks(f)
	d.findings.Sort()

	plan := &Plan{Broker: d.live.Broker, Findings: d.findings, LeftAlone: d.leftAlone}
	for _, c := range d.selectChanges(func(*Change) bool { return true }) {
		if activity, known := f.activity[c.ID]; known && c.destructive() {
			c.Activity = &activity
		}
		plan.Changes = append(plan.Changes, *c)
	}
	return plan
}

func (d *draft) lint() topology.Findings {
	if d.offline {
		return lint.Check(d.spec, lint.Options{})
	}
	return lint.Check(d.spec, lint.Options{Version: d.live.Broker.Version, Model: d.after()})
}

// blockChanges marks the changes that a finding stops.
func (d *draft) blockChanges() {
	massDeletes := map[string]bool{}
	for _, f := range d.findings.Stopping() {
		if c := d.changes[f.Object]; c != nil && f.Code != topology.HazardMassDelete {
			c.Blocked = true
		}
		if f.Code == topology.HazardMassDelete {
			massDeletes[f.Object.Name] = true
		}
	}
	for _, c := range d.changes {
		c.Blocked = c.Blocked || massDeletes[c.ID.VHost] && d.countsAsMassDelete(c)
	}
}

func (d *draft) checkCluster() {
	if err := checkCluster(d.spec, d.live.Broker); err != nil && !d.offline {
		d.fail(topology.CodeMissing, topology.ID{}, err.Error(), "")
	}
}

func checkCluster(spec *topology.Spec, broker topology.Broker) error {
	if spec.ClusterName == "" || spec.ClusterName == broker.ClusterName {
		return nil
	}
	return fmt.Errorf("the spec is for the cluster %s, but this is %s: check the URL, or the spec's cluster_name",
		words.Quote(spec.ClusterName), words.Quote(broker.ClusterName))
}

// checkChanges finds what this broker would refuse, now that its version, its plugins and the queue types are known.
func (d *draft) checkChanges(f facts) {
	for id, c := range d.changes {
		if c.New == nil {
			continue
		}
		if advice, unsupported := f.unsupported[id]; unsupported {
			d.fail(topology.CodeMissing, id, fmt.Sprintf("%s: %s", id, advice), "")
			continue
		}
		problems := topology.Check(c.New, d.live.Broker.Version)
		if b, ok := c.New.(topology.Binding); ok && !d.mode(b.From(), topology.Managed) {
			source, _ := topology.Get[topology.Exchange](d.have, b.From())
			problems = append(problems, topology.CheckBinding(b, source.Type)...)
		}
		for _, problem := range problems {
			if problem.Code == topology.CodeInvalid {
				d.findings = append(d.findings, problem.Finding(id, d.spec.Declarations[id]))
			}
		}
		d.checkRefs(c)
	}
	d.checkQueueLimits()
}

func (d *draft) checkRefs(c *Change) {
	for _, ref := range c.New.Refs() {
		// A new vhost brings its amq.* exchanges along, and a missing external object has a finding of its own.
		exists := d.offline || d.end().Has(ref.To) || d.mode(ref.To, topology.External) ||
			ref.To.Kind == topology.KindExchange && d.does(Create, topology.VHostID(ref.To.VHost))
		if ref.Cascade && !exists {
			d.fail(topology.CodeMissing, c.ID, fmt.Sprintf("%s needs %s, which will not exist", c.ID, ref.To), "declare it in the spec")
		}
	}
}

// checkQueueLimits finds the vhosts whose declared max-queues leaves no room for their queues.
func (d *draft) checkQueueLimits() {
	growing := map[string]int64{}
	for id, c := range d.changes {
		if c.Action == Create && id.Kind == topology.KindQueue && d.end().Has(maxQueuesID(id.VHost)) {
			growing[id.VHost] = 0
		}
	}
	if len(growing) == 0 {
		return
	}
	for id := range d.end() {
		if _, ok := growing[id.VHost]; ok && id.Kind == topology.KindQueue {
			growing[id.VHost]++
		}
	}
	for vhost, queues := range growing {
		if limit, _ := topology.Get[topology.Limit](d.end(), maxQueuesID(vhost)); limit.Value >= 0 && queues > limit.Value {
			d.fail(topology.CodeInvalid, limit.ID(),
				fmt.Sprintf("vhost %s would have %d queues, and its max-queues is %d", words.Quote(vhost), queues, limit.Value),
				"raise the limit, or declare fewer queues")
		}
	}
}

func maxQueuesID(vhost string) topology.ID {
	return topology.Limit{VHost: vhost, Name: "max-queues"}.ID()
}

func (d *draft) assessRetirements(f facts) {
	for _, r := range d.retirements {
		pending := !d.offline && !r.drained(f.activity)
		for _, id := range r.parts {
			c := d.changes[id]
			if c.Pending = pending; pending {
				c.Wait = r.drainTime()
			}
			if id.Kind == topology.KindQueue {
				c.Notes = append(c.Notes, fmt.Sprintf("new messages go to %s; deleted once it is empty and unused", r.successor))
			}
		}
	}
}

func (d *draft) assessJobs(f facts) {
	live := &topology.Snapshot{Broker: d.live.Broker, Objects: d.live.Objects, Activity: f.activity}
	for _, j := range d.jobs {
		if len(j.changes) == 0 {
			continue
		}
		c := d.changes[j.changes[0]]
		assessment := replace.Assess(j.Job, live, d.before(), d.after(), f.replacement)
		if j.underway != nil {
			c.Notes = append(c.Notes, "under way: "+j.underway.Stage)
		}
		if j.thenDelete {
			c.Notes = append(c.Notes, "the spec no longer has it: the apply after this replacement has finished deletes it")
		}
		c.Notes = append(c.Notes, assessment.Notes...)
		c.Wait, c.Pending = assessment.Wait, assessment.Pending && !j.fresh
		if j.fresh && !j.reverted && !j.isSwitch() {
			d.fail(topology.HazardReplace, c.ID, fmt.Sprintf("%s cannot change in place (%s)", c.ID, describeFields(c.Fields)), "")
		}
		for _, finding := range assessment.Findings {
			if finding.Code != topology.CodeAccess || f.applying { // whoever plans need not be the one who applies
				d.findings = append(d.findings, finding)
			}
		}
	}
}
