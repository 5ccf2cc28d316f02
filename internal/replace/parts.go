package replace

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/warren/warren/topology"
)

// role is what a temporary object is for. Roles and tags are part of the journal's format: a later release finds a
// half-finished job by these names.
type role string

const (
	roleGate      role = "gate"       // the exchange that all routes pass, and the journal of a queue or a switch
	roleStandIn   role = "stand-in"   // routes for an exchange while that is replaced, and is its journal
	roleSpill     role = "spill"      // the gate's alternate exchange
	roleLive      role = "live"       // the queue for what arrives while the gate is closed
	roleBacklog   role = "backlog"    // the queue for what the old queue held
	roleToBacklog role = "to-backlog" // the exchanges that the mover publishes to
	roleToQueue   role = "to-queue"
	roleTrial     role = "trial"    // a queue that proves the new arguments
	roleOverride  role = "override" // a policy on the object itself
)

// parts names the temporary objects of one job.
type parts struct{ vhost, tag string }

// partsOf tags them with the start of the object's name, for people, and with a hash that tells jobs apart.
func partsOf(job Job) parts {
	const readable, hashed = 160, 6
	old := job.Old.ID()
	identity := []string{string(old.Kind), old.Name}
	if job.isSwitch() {
		identity = append(identity, string(job.New.ID().Kind), job.New.ID().Name)
		for _, b := range topology.All[topology.Binding](stateOf(slices.Concat(job.Bind, job.Unbind))) {
			identity = append(identity, b.Source, b.RoutingKey)
		}
	}
	sum := sha256.Sum256([]byte(strings.Join(identity, "\x00")))
	start := strings.ToValidUTF8(old.Name[:min(len(old.Name), readable)], "")
	return parts{vhost: old.VHost, tag: start + "." + hex.EncodeToString(sum[:hashed])}
}

func (p parts) name(r role) string { return topology.OwnPrefix + string(r) + "." + p.tag }

func (p parts) queue(r role) topology.ID { return topology.QueueID(p.vhost, p.name(r)) }

func (p parts) exchange(r role) topology.ID { return topology.ExchangeID(p.vhost, p.name(r)) }

func (p parts) override() topology.Policy {
	return topology.Policy{VHost: p.vhost, Name: p.name(roleOverride)}
}

// fanout is internal unless the mover publishes to it.
func (p parts) fanout(r role, arguments topology.Table) topology.Exchange {
	return topology.Exchange{
		VHost: p.vhost, Name: p.name(r), Type: topology.Fanout, Durable: true,
		Internal: r != roleToBacklog && r != roleToQueue, Arguments: arguments,
	}
}

// link is the binding from one of the job's fanouts to a destination.
func (p parts) link(r role, destination topology.ID) topology.Binding {
	return topology.Binding{VHost: p.vhost, Source: p.name(r)}.Into(destination)
}

func hasRole(name string, r role) bool {
	return isOwn(name) && strings.HasPrefix(name[len(topology.OwnPrefix):], string(r)+".")
}

func isOwn(name string) bool { return strings.HasPrefix(name, topology.OwnPrefix) }

func stateOf[T topology.Resource](resources []T) topology.State {
	state := make(topology.State, len(resources))
	for _, r := range resources {
		state.Add(r)
	}
	return state
}

// redirect returns the bindings with another destination.
func redirect(bindings []topology.Binding, destination topology.ID) []topology.Binding {
	redirected := make([]topology.Binding, len(bindings))
	for i, b := range bindings {
		redirected[i] = b.Into(destination)
	}
	return redirected
}

// without returns the bindings that are not among the others, each once.
func without(bindings, others []topology.Binding) []topology.Binding {
	state := stateOf(bindings)
	for _, b := range others {
		delete(state, b.ID())
	}
	return topology.All[topology.Binding](state)
}

// same reports whether two queues, or two exchanges, have the same settings.
func same(a, b topology.Resource) bool {
	return slices.EqualFunc(a.Fields(), b.Fields(), func(a, b topology.Field) bool {
		return a.Name == b.Name && topology.Equal(a.Value, b.Value)
	})
}
