package replace

import (
	"context"
	"fmt"
	"regexp"

	"github.com/warren/warren/topology"
)

// shield keeps other policies off every holder of a vhost. Arguments cannot: the smaller limit wins.
func shield(vhost string) topology.Policy {
	return topology.Policy{
		VHost: vhost, Name: topology.OwnPrefix + "holders", ApplyTo: topology.ApplyToQueues, Priority: topPriority,
		Pattern:    fmt.Sprintf(`^%s(%s|%s)\.`, regexp.QuoteMeta(topology.OwnPrefix), roleLive, roleBacklog),
		Definition: topology.Table{"max-length": unlimited}, // a policy must set something
	}
}

// countShieldUsers counts the replacements of queues that are under way, those outside this run too.
func (s *session) countShieldUsers(live topology.State) {
	s.shieldUsers, s.shieldUp = 0, live.Has(shield(s.vhost).ID())
	for _, id := range journalsIn(live) {
		if j, _ := readJournal(live[id]); j.Old.Kind == topology.KindQueue && j.New.Kind == j.Old.Kind && j.New.Name == j.Old.Name {
			s.shieldUsers++
		}
	}
}

func (s *session) joinShield() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shieldUsers++
}

// raiseShield returns once the policy is in force on every node.
func (s *session) raiseShield(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shieldUp {
		return nil
	}
	err := s.put(ctx, shield(s.vhost))
	if s.shieldUp = err == nil; err != nil {
		return err
	}
	return s.settle(ctx)
}

// leaveShield is called before a job's gate goes, so that the policy never outlives the last journal.
func (s *session) leaveShield(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shieldUsers--; s.shieldUsers > 0 || !s.shieldUp {
		return nil
	}
	s.shieldUp = false
	return s.remove(ctx, shield(s.vhost))
}
