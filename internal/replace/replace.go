// Package replace changes what RabbitMQ cannot change in place, while messages flow: it replaces a queue or an exchange
// under its name, and moves routes from one destination to another in a single flip.
//
// A job keeps no state but what it declares on the broker, so one that was killed is resumed from what the broker shows.
// [Fold] and [Assess] serve the planner and do no I/O, [Gather] only reads, and [Run] does the work.
package replace

import (
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
)

// Job is a replacement, if Old and New have the same ID. Otherwise it is a switch, which moves routes from Old to New
// and deletes neither.
type Job struct {
	// Old and New are queues or exchanges. A queue's type is resolved.
	Old, New topology.Resource
	// Bind and Unbind are the binding changes that the job makes along the way: into the queue; into or out of the
	// exchange; for a switch, into New and into Old. Every other binding is kept.
	Bind, Unbind []topology.Binding
	// Allowed reports whether a hazard is accepted. Nil accepts none.
	Allowed func(topology.Code) bool
}

func (j Job) isSwitch() bool { return j.Old.ID() != j.New.ID() }

func (j Job) vhost() string { return j.Old.ID().VHost }

func (j Job) allows(code topology.Code) bool { return j.Allowed != nil && j.Allowed(code) }

// Underway is a job that an earlier run began.
type Underway struct {
	// Job is as it was begun, with the consents that it had. Only a switch has Bind and Unbind.
	Job   Job
	Stage string
	// Watch lists the queues whose counts tell how far it is.
	Watch []topology.Queue
}

// Assessment is what a plan says about a job.
type Assessment struct {
	// Findings holds every refusal but [topology.HazardReplace].
	Findings topology.Findings
	// Notes say what the job will do to messages and consumers.
	Notes []string
	// Wait is about how long the job must wait for messages to expire. For a pending job, it is until the next step.
	Wait time.Duration
	// Pending says that the job is under way, and that there is nothing to do now but wait.
	Pending bool
}

// Options are the choices in a [Run]. The zero value is safe.
type Options struct {
	// Settle is the pause that lets messages in flight land after a route has moved. Zero means a second.
	Settle time.Duration
	// Progress is called by one goroutine at a time.
	Progress func(Progress)
	// Before and After are the models that [Assess] saw. They count where the plan also changes policies. Nil stands
	// for the broker as it is.
	Before, After *route.Model
}

// Progress is how far a job has come. Total is zero unless messages are moving.
type Progress struct {
	Object       topology.ID
	Stage        string
	Moved, Total int64
	Left         time.Duration
}

// Outcome is how a job ended.
type Outcome struct {
	// Err is a [topology.Findings] for a hazard that was found midway.
	Err error
	// Pending jobs wait for messages to leave. Wait is about how long until a later run can go on; zero if that is up
	// to consumers.
	Pending bool
	Wait    time.Duration
	Note    string
}
