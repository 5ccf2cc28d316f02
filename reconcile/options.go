package reconcile

import (
	"time"

	"github.com/warren/warren/topology"
)

// Options are the choices in making a plan. The zero value allows nothing.
type Options struct {
	// Allow accepts findings, beside those that the spec's own "allow" keys accept.
	Allow []topology.Consent

	offline bool
}

// ApplyOptions are the choices in an apply. The zero value is safe.
type ApplyOptions struct {
	Options
	// Approve sees a plan that has changes and is not blocked, before the first write. An error from it ends the run
	// and is returned. It is called again only if another apply got in between and the plan grew. Nil approves.
	Approve func(*Plan) error
	// Progress is called as the work goes on, by one goroutine at a time.
	Progress func(Progress)
	// LockTimeout is how long to wait for another apply of the same vhost. Zero means [DefaultLockTimeout].
	LockTimeout time.Duration
	// Wait is how long to stay and finish pending work. What is still pending then is no error.
	Wait time.Duration
	// Settle is the pause that lets messages in flight land after a route has moved. Zero means a safe margin.
	Settle time.Duration
}

// DefaultLockTimeout is how long an apply waits for its turn, unless told otherwise.
const DefaultLockTimeout = 5 * time.Minute
