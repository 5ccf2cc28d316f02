package reconcile

import (
	"context"
	"fmt"
	"slices"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// risk is a hazard that depends on what a queue holds. It is weighed for the plan, and again just before its changes.
type risk struct {
	code topology.Code
	// object is what the finding is about. A consent may name it or the queue.
	object topology.ID
	queue  topology.Queue
	// changes are those that the hazard blocks.
	changes []topology.ID
	// harm says what would happen to a queue that busy, or "" if nothing.
	harm func(topology.Activity) string
	fix  string
	// warning is set where nothing is lost.
	warning bool
}

// findRisks lists the risks of the changes.
func (d *draft) findRisks() {
	destructive, policies := false, map[string]bool{}
	for id, c := range d.changes {
		destructive = destructive || c.destructive()
		if _, ok := c.object().(topology.Policy); ok {
			policies[id.VHost] = true
		}
	}
	if !destructive && len(policies) == 0 {
		return
	}
	for _, c := range d.deletions(topology.KindQueue) {
		if queue, ok := c.Old.(topology.Queue); ok && !d.handled[c.ID] {
			d.risks = append(d.risks, deletionRisks(queue)...)
		}
	}
	d.findRetirementRisks()
	doomed := len(d.deletions(topology.KindVHost)) > 0
	if doomed || len(policies) > 0 {
		for _, queue := range topology.All[topology.Queue](d.have) {
			switch id := queue.ID(); {
			case d.does(Delete, topology.VHostID(queue.VHost)) && !d.does(Delete, id):
				d.risks = append(d.risks, leftoverRisks(queue)...)
			case policies[queue.VHost] && d.end().Has(id):
				d.findPolicyRisks(queue)
			}
		}
	}
	d.findCuts()
}

const drainFirst = "let its consumers empty it first"

// deletionRisks are the risks of deleting a queue.
func deletionRisks(queue topology.Queue) []risk {
	id := queue.ID()
	loss := risk{code: topology.HazardMessageLoss, object: id, queue: queue, changes: []topology.ID{id}, fix: drainFirst}
	loss.harm = func(a topology.Activity) string {
		if a.Empty() {
			return ""
		}
		return fmt.Sprintf("%s %s, which deleting it would drop", id, holding(a))
	}
	if queue.Type == topology.Stream {
		loss.fix, loss.harm = "", func(topology.Activity) string {
			return fmt.Sprintf("%s is a stream, and RabbitMQ cannot show that a stream is empty", id)
		}
	}
	consumers := risk{code: topology.HazardConsumers, object: id, queue: queue, changes: []topology.ID{id}, fix: "stop them first"}
	consumers.harm = func(a topology.Activity) string {
		switch {
		case a.Unused():
			return ""
		case a.Consumers == nil:
			return fmt.Sprintf("%s may have consumers, which deleting it would cancel", id)
		default:
			return fmt.Sprintf("%s has %s, which deleting it would cancel", id, words.Count(*a.Consumers, "consumer"))
		}
	}
	return []risk{loss, consumers}
}

// leftoverRisks are the risks of a queue that goes only because its vhost does.
func leftoverRisks(queue topology.Queue) []risk {
	if broker.IsLock(queue.Name) {
		return nil
	}
	risks := deletionRisks(queue)
	for i := range risks {
		risks[i].object = topology.VHostID(queue.VHost)
		risks[i].changes = []topology.ID{risks[i].object}
	}
	return risks
}

// findRetirementRisks covers what draining does not: a stream never drains, and a dead letter can come at any time.
func (d *draft) findRetirementRisks() {
	retired := map[topology.ID]topology.ID{}
	for _, r := range d.retirements {
		for _, queue := range r.queues {
			retired[queue.ID()] = r.successor
			if queue.Type == topology.Stream {
				d.fail(topology.CodeUnsafe, queue.ID(), fmt.Sprintf("%s is a stream, which never drains", queue.ID()),
					"drop replaces, and mark the stream absent once its readers have caught up")
			}
		}
	}
	if len(retired) == 0 {
		return
	}
	for id := range d.end() {
		if id.Kind != topology.KindQueue || d.does(Delete, id) {
			continue
		}
		settings := d.after().Effective(id)
		target := topology.QueueID(id.VHost, settings.DeadLetterKey.Value)
		if successor, ok := retired[target]; ok && settings.DeadLetterExchange.Set && settings.DeadLetterExchange.Value == "" {
			d.fail(topology.HazardDirectPublishers, target,
				fmt.Sprintf("%s dead-letters to %s by name, and those messages are lost once it is gone", id, target),
				"point it at "+successor.String())
		}
	}
}

// accepts reports whether there is consent for a hazard on the object. Consent for deleting a vhost covers all in it.
func (d *draft) accepts(code topology.Code, id topology.ID) bool {
	vhost := topology.VHostID(id.VHost)
	return d.allowed(code, id) || d.does(Delete, vhost) && d.allowed(code, vhost)
}

// weigh returns the findings of the risks that come true at these counts, and for each the changes that it is about.
func (d *draft) weigh(risks []risk, activity map[topology.ID]topology.Activity) (findings topology.Findings, changes [][]topology.ID) {
	type key struct {
		code          topology.Code
		object, queue topology.ID
	}
	seen := map[key]bool{}
	for _, r := range risks {
		queue := r.queue.ID()
		harm, k := r.harm(activity[queue]), key{r.code, r.object, queue}
		if harm == "" || seen[k] {
			continue
		}
		seen[k] = true
		finding := failure(r.code, r.object, harm, r.fix)
		finding.Position = d.spec.Declarations[r.object].Position
		finding.Allowed = d.accepts(r.code, r.object) || d.accepts(r.code, queue)
		if r.warning || d.offline && r.harm(idle()) == "" {
			finding.Severity = topology.SeverityWarning
		}
		findings, changes = append(findings, finding), append(changes, r.changes)
	}
	return findings, changes
}

func idle() topology.Activity {
	none := new(int64)
	return topology.Activity{Messages: none, Unacked: none, Bytes: none, Consumers: none}
}

func (d *draft) assessRisks(f facts) {
	findings, changes := d.weigh(d.risks, f.activity)
	for i, finding := range findings {
		for _, id := range changes[i] {
			if c := d.changes[id]; finding.Stops() && !c.Blocked {
				if c.Blocked = true; id != finding.Object {
					c.Notes = append(c.Notes, "the messages in "+finding.Object.String()+" still need it")
				}
			}
		}
	}
	d.findings = append(d.findings, findings...)
}

// refusedDeletion words the hazard that kept the broker client from deleting a queue.
func (d *draft) refusedDeletion(queue topology.Queue, busy *broker.BusyError) error {
	findings, _ := d.weigh(deletionRisks(queue), map[topology.ID]topology.Activity{queue.ID(): busy.Activity})
	if err := findings.Err(); err != nil {
		return err
	}
	return topology.Findings{failure(topology.HazardMessageLoss, queue.ID(), busy.Error(), drainFirst)}
}

// recheck weighs the risks of the changes again, on the counts of this moment.
func (e *execution) recheck(ctx context.Context, changes []*Change) error {
	if len(e.draft.risks) == 0 || len(changes) == 0 {
		return nil
	}
	next := map[topology.ID]bool{}
	for _, c := range changes {
		next[c.ID] = true
	}
	return e.weighAgain(ctx, slices.DeleteFunc(slices.Clone(e.draft.risks), func(r risk) bool {
		return !slices.ContainsFunc(r.changes, func(id topology.ID) bool { return next[id] })
	}))
}

func (e *execution) weighAgain(ctx context.Context, risks []risk) error {
	queues := topology.State{}
	risks = slices.DeleteFunc(risks, func(r risk) bool {
		id := r.queue.ID()
		deleted := e.draft.does(Delete, id) && e.outcomes[id].Status == Done && r.object.Kind != topology.KindVHost
		return deleted || r.warning || e.draft.accepts(r.code, r.object) || e.draft.accepts(r.code, id)
	})
	for _, r := range risks {
		queues.Add(r.queue)
	}
	if len(queues) == 0 {
		return nil
	}
	activity, err := e.locks.activity(ctx, topology.All[topology.Queue](queues))
	if err != nil {
		return err
	}
	findings, _ := e.draft.weigh(risks, activity)
	findings.Sort()
	return findings.Err()
}
