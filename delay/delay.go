// Package delay gives publishers the headers that choose how long one of a spec's delays holds a message.
// The results can be assigned to an amqp091.Table; the package itself needs no AMQP client.
package delay

import (
	"time"

	"github.com/warren/warren/topology"
)

// Tier returns the header that picks the tier with this waiting time, for a delay with a list under "after".
// If the delay has no such tier, the message takes the first.
func Tier(wait time.Duration) map[string]any {
	return map[string]any{topology.TierHeader: topology.TierName(wait)}
}

// Ladder describes a delay with "up_to" and "resolution". Both must be as in the spec.
type Ladder struct {
	UpTo       time.Duration
	Resolution time.Duration
}

// Headers returns the headers that make the ladder hold a message for the given time, rounded up to the resolution.
// A time of zero or less needs none. One beyond UpTo is an error, since the ladder would release the message early.
func (l Ladder) Headers(wait time.Duration) (map[string]any, error) {
	bits, err := topology.Delay{UpTo: l.UpTo, Resolution: l.Resolution}.Headers(wait)
	if err != nil {
		return nil, err
	}
	headers := make(map[string]any, len(bits))
	for name := range bits {
		headers[name] = true
	}
	return headers, nil
}
