package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/replace"
	"github.com/warren/warren/internal/work"
	"github.com/warren/warren/topology"
)

const (
	// Up to this many objects are read back one by one, which is quicker than listing a large vhost.
	fewChanges = 16
	// Another node of a cluster may need a moment to show a write.
	readBackTries = 5
	readBackPause = 200 * time.Millisecond
)

// readBack proves that the broker shows what was written. It answers "204" to much that it ignores.
func (e *execution) readBack(ctx context.Context) error {
	var unproven []*Change
	for i := range e.plan.Changes {
		c := &e.plan.Changes[i]
		// The contents of a deleted vhost cannot be asked for.
		if e.outcomes[c.ID].Status == Done && !e.draft.does(Delete, topology.VHostID(c.ID.VHost)) {
			unproven = append(unproven, c)
		}
	}
	for try := 1; len(unproven) > 0; try++ {
		live, err := e.readChanged(ctx, unproven)
		if err != nil {
			return fmt.Errorf("read back: %w", err)
		}
		unproven = slices.DeleteFunc(unproven, func(c *Change) bool { return mismatch(c, live[c.ID]) == nil })
		if try == readBackTries {
			var errs []error
			for _, c := range unproven {
				errs = append(errs, e.finish(c, mismatch(c, live[c.ID])))
			}
			return joinErrors(errs)
		}
		if len(unproven) > 0 {
			if err := work.Sleep(ctx, time.Duration(try)*readBackPause); err != nil {
				return err
			}
		}
	}
	return nil
}

// readChanged returns a state in which the objects of the changes are as the broker has them.
func (e *execution) readChanged(ctx context.Context, changes []*Change) (topology.State, error) {
	// The bindings of a queue whose replacement is pending are on its gate, which only a full listing shows.
	gated := slices.ContainsFunc(changes, func(c *Change) bool { return e.draft.handled[c.ID] })
	if len(changes) > fewChanges || gated {
		return e.listChanged(ctx, changes, gated)
	}
	found, errs := make([]topology.Resource, len(changes)), make([]error, len(changes))
	work.ForEach(len(changes), len(changes), func(i int) { found[i], errs[i] = e.client.Get(ctx, changes[i].object()) })
	return topology.NewState(slices.DeleteFunc(found, func(r topology.Resource) bool { return r == nil })...), joinErrors(errs)
}

func (e *execution) listChanged(ctx context.Context, changes []*Change, gated bool) (topology.State, error) {
	query := broker.Query{VHosts: map[string][]topology.Kind{}}
	for _, c := range changes {
		kinds := query.VHosts[c.ID.VHost]
		switch {
		case c.ID.Kind == topology.KindVHost:
		case c.ID.Kind.Traits().Global:
			query.Global = appendNew(query.Global, c.ID.Kind)
		case gated && kinds == nil:
			query.VHosts[c.ID.VHost] = appendNew(kindsIn(topology.LayerRouting), c.ID.Kind)
		default:
			query.VHosts[c.ID.VHost] = appendNew(kinds, c.ID.Kind)
		}
	}
	live, err := e.client.Read(ctx, query)
	if err != nil {
		return nil, err
	}
	if !gated {
		return live.Objects, nil
	}
	view, _ := replace.Fold(live.Objects)
	return view, nil
}

func appendNew(kinds []topology.Kind, kind topology.Kind) []topology.Kind {
	if slices.Contains(kinds, kind) {
		return kinds
	}
	return append(kinds, kind)
}

// mismatch says how the live object differs from what the change should have left.
func mismatch(c *Change, live topology.Resource) error {
	switch {
	case c.New == nil && live == nil:
		return nil
	case c.New == nil:
		return errors.New("it is on the broker again: something else, such as an application, declares it")
	case live == nil:
		return errors.New("the broker accepted it, but does not have it")
	}
	if fields, _ := diffFields(completed(c.New, live), live); len(fields) > 0 {
		return fmt.Errorf("the broker accepted it, but has other settings (%s)", describeFields(fields))
	}
	return nil
}

// noteStatus asks whether what was written is running, for the kinds that run.
func (e *execution) noteStatus(ctx context.Context) error {
	links := e.puts(topology.LayerLinks, false)
	work.ForEach(e.client.Parallel(), len(links), func(i int) {
		e.set(links[i].ID, Outcome{Status: Done, Note: e.client.Status(ctx, links[i].New)})
	})
	return nil
}
