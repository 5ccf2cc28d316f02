package replace

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/warren/warren/topology"
)

const (
	journalArgument = "x-warren-journal"
	// journalFormat rises when an earlier release could not finish a job. Fields are only ever added, so that any
	// release can at least say what is under way.
	journalFormat = 1
)

// journal is what a job cannot read from its other parts. It is an argument of the first of them to be declared, which
// is also the last to be deleted, and it never changes.
type journal struct {
	Format  int             `json:"format"`
	Started time.Time       `json:"started"`
	Old     objectRecord    `json:"old"`
	New     objectRecord    `json:"new"`
	Bind    []bindingRecord `json:"bind,omitempty"`
	Unbind  []bindingRecord `json:"unbind,omitempty"`
	Allow   []topology.Code `json:"allow,omitempty"`
	// ExpireMS is the TTL of an old queue whose messages are left to expire in place.
	ExpireMS *int64 `json:"expire_ms,omitempty"`
	// TopicPermissions are those on an exchange, which some releases delete along with it.
	TopicPermissions []permissionRecord `json:"topic_permissions,omitempty"`
}

type permissionRecord struct {
	User  string `json:"user"`
	Write string `json:"write"`
	Read  string `json:"read"`
}

type objectRecord struct {
	Kind       topology.Kind  `json:"kind"`
	Name       string         `json:"name"`
	Type       string         `json:"type"`
	Durable    bool           `json:"durable"`
	AutoDelete bool           `json:"auto_delete,omitempty"`
	Internal   bool           `json:"internal,omitempty"`
	Arguments  topology.Table `json:"arguments,omitempty"`
}

// bindingRecord leaves out the destination, which is the switch's Old or New.
type bindingRecord struct {
	Source     string         `json:"source"`
	RoutingKey string         `json:"routing_key"`
	Arguments  topology.Table `json:"arguments,omitempty"`
}

func newJournal(job Job) journal {
	j := journal{Format: journalFormat, Started: time.Now().UTC().Truncate(time.Millisecond), Old: recordOf(job.Old), New: recordOf(job.New)}
	if job.isSwitch() {
		j.Bind, j.Unbind = recordsOf(job.Bind), recordsOf(job.Unbind)
	}
	for _, code := range []topology.Code{
		topology.HazardReplace, topology.HazardMessageLoss, topology.HazardConsumers, topology.HazardDirectPublishers,
	} {
		if job.allows(code) {
			j.Allow = append(j.Allow, code)
		}
	}
	return j
}

// readJournal reports false unless the resource is an exchange that holds one.
func readJournal(r topology.Resource) (j journal, ok bool) {
	exchange, _ := r.(topology.Exchange)
	text, _ := exchange.Arguments.Text(journalArgument)
	return j, json.Unmarshal([]byte(text), &j) == nil && j.Format > 0
}

// journalOf finds the journal of a job that is under way.
func journalOf(job Job, live topology.State) (journal, bool) {
	if job.Old.ID().Kind == topology.KindExchange && !job.isSwitch() {
		return readJournal(live[partsOf(job).exchange(roleStandIn)])
	}
	return readJournal(live[partsOf(job).exchange(roleGate)])
}

func (j journal) arguments() topology.Table {
	text, _ := json.Marshal(j) // no field can fail
	return topology.Table{journalArgument: topology.String(text)}
}

func (j journal) allows(code topology.Code) bool { return slices.Contains(j.Allow, code) }

func (j journal) job(vhost string) Job {
	job := Job{Old: j.Old.resource(vhost), New: j.New.resource(vhost), Allowed: j.allows}
	job.Bind, job.Unbind = bindingsOf(j.Bind, job.New.ID()), bindingsOf(j.Unbind, job.Old.ID())
	return job
}

// expiresInPlace reports whether the old queue's messages are left to expire, and their TTL.
func (j journal) expiresInPlace() (time.Duration, bool) {
	if j.ExpireMS == nil {
		return 0, false
	}
	return time.Duration(*j.ExpireMS) * time.Millisecond, true
}

func recordOf(r topology.Resource) objectRecord {
	record := objectRecord{Kind: r.ID().Kind, Name: r.ID().Name}
	switch r := r.(type) {
	case topology.Queue:
		record.Type, record.Durable, record.AutoDelete, record.Arguments = string(r.Type), r.Durable, r.AutoDelete, r.Arguments
	case topology.Exchange:
		record.Type, record.Durable, record.AutoDelete, record.Arguments = string(r.Type), r.Durable, r.AutoDelete, r.Arguments
		record.Internal = r.Internal
	}
	return record
}

func (r objectRecord) resource(vhost string) topology.Resource {
	if r.Kind == topology.KindExchange {
		return topology.Exchange{
			VHost: vhost, Name: r.Name, Type: topology.ExchangeType(r.Type),
			Durable: r.Durable, AutoDelete: r.AutoDelete, Internal: r.Internal, Arguments: r.Arguments,
		}
	}
	return topology.Queue{
		VHost: vhost, Name: r.Name, Type: topology.QueueType(r.Type), Durable: r.Durable, AutoDelete: r.AutoDelete, Arguments: r.Arguments,
	}
}

func recordsOf(bindings []topology.Binding) (records []bindingRecord) {
	for _, b := range bindings {
		records = append(records, bindingRecord{Source: b.Source, RoutingKey: b.RoutingKey, Arguments: b.Arguments})
	}
	return records
}

func bindingsOf(records []bindingRecord, destination topology.ID) (bindings []topology.Binding) {
	for _, r := range records {
		b := topology.Binding{VHost: destination.VHost, Source: r.Source, RoutingKey: r.RoutingKey, Arguments: r.Arguments}
		bindings = append(bindings, b.Into(destination))
	}
	return bindings
}
