//go:build cluster

package broker_test

import (
	"testing"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/topology"
)

func TestClusterIsOneBrokerAndAMinorityProvesNothing(t *testing.T) {
	nodes := brokertest.StartCluster(t, 3)
	v := nodes[0].NewVHost(t)
	c := lock(t, open(t, broker.Config{URL: nodes[0].URL, AMQPURL: nodes[1].AMQPURL}), v.Name)
	away := queue(v, "on a node that dies", topology.Classic)
	put(t, c, away)
	wantNoLock(t, open(t, broker.Config{URL: nodes[0].URL, AMQPURL: brokertest.Shared(t).AMQPURL}), "/", "another broker", "it is cluster")

	v.Publish(t, "", away.Name, 1)

	// The lock dies with its node, and the next one still keeps a third run out.
	nodes[1].Kill(t)
	c = lock(t, connect(t, nodes[0]), v.Name)
	_, err := connect(t, nodes[2]).Lock(t.Context(), v.Name, 0, nil)
	wantError(t, err, "another run")

	minority := queue(v, "minority", topology.Quorum)
	put(t, c, minority)
	nodes[2].Kill(t)
	brokertest.Eventually(t, "both counts to be unknown", func() bool {
		activity, err := c.Activity(t.Context(), []topology.Queue{away, minority})
		return err == nil && activity[away.ID()].Messages == nil && activity[minority.ID()].Messages == nil
	})
	wantKept(t, c, map[string]bool{away.Name: true, minority.Name: true}, broker.Deletion{Queue: away}, broker.Deletion{Queue: minority})
}
