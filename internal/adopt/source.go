package adopt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/definitions"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

// FromFile adopts a definitions file: all of it, or only the named vhosts. A single name is also the vhost of the objects
// that name none.
func FromFile(name string, data []byte, vhosts []string, keepHashes bool) (Result, error) {
	home := ""
	if len(vhosts) == 1 {
		home = vhosts[0]
	}
	state, notes, err := definitions.Read(name, data, home)
	if err != nil {
		return Result{}, err
	}
	if len(vhosts) > 0 {
		if err := narrow(state, vhosts, name+" has"); err != nil {
			return Result{}, err
		}
	}
	return withNotes(Spec(state, Options{KeepHashes: keepHashes}), notes)
}

// FromBroker adopts what the account may see of a broker: all of it, or only the named vhosts.
func FromBroker(ctx context.Context, c *broker.Client, vhosts []string, keepHashes bool) (Result, error) {
	query, err := exportQuery(ctx, c, vhosts)
	if err != nil {
		return Result{}, err
	}
	snapshot, denied, err := c.ReadVisible(ctx, query)
	if err != nil {
		return Result{}, err
	}
	state, account := snapshot.Objects, snapshot.Broker.Account
	notes := deniedNotes(denied, account)
	if len(vhosts) == 0 {
		// A vhost that is closed to the account would pass for an empty one, as would one that was created just now.
		maps.DeleteFunc(state, func(id topology.ID, _ topology.Resource) bool {
			return id.Home() != "" && (query.VHosts[id.Home()] == nil || slices.Contains(denied.VHosts[id.Home()], topology.KindQueue))
		})
		if !account.HasTag(topology.TagMonitoring) {
			notes = append(notes, "user "+words.Quote(account.Name)+" sees only the vhosts where it has a permission")
		}
	} else if err := narrow(state, vhosts, "user "+words.Quote(account.Name)+" sees"); err != nil {
		return Result{}, err
	}
	for _, vhost := range vhosts {
		// A vhost's creator gets this by itself. Declaring it would make every plan need an administrator.
		if own, _ := topology.Get[topology.Permission](state, topology.PermissionID(vhost, account.Name)); own.Unrestricted() {
			delete(state, own.ID())
		}
	}
	return withNotes(Spec(state, Options{Broker: snapshot.Broker, KeepHashes: keepHashes}), notes)
}

// exportQuery insists only on the queues of the vhosts that were asked for by name.
func exportQuery(ctx context.Context, c *broker.Client, vhosts []string) (broker.Query, error) {
	var kinds []topology.Kind
	for _, traits := range topology.Kinds() {
		kinds = append(kinds, traits.Kind)
	}
	query := broker.Query{VHosts: map[string][]topology.Kind{}}
	query.Optional = slices.DeleteFunc(slices.Clone(kinds), func(kind topology.Kind) bool {
		return kind == topology.KindVHost || kind == topology.KindQueue && len(vhosts) > 0
	})
	if len(vhosts) == 0 {
		snapshot, err := c.Read(ctx, broker.Query{})
		if err != nil {
			return query, err
		}
		vhosts, query.Global = vhostNames(snapshot.Objects), kinds
	}
	for _, vhost := range vhosts {
		query.VHosts[vhost] = kinds
	}
	return query, nil
}

func deniedNotes(denied broker.Query, account topology.User) (notes []string) {
	who, kinds := "user "+words.Quote(account.Name), denied.Global
	for _, vhost := range slices.Sorted(maps.Keys(denied.VHosts)) {
		if slices.Contains(denied.VHosts[vhost], topology.KindQueue) {
			notes = append(notes, fmt.Sprintf("left out vhost %s, where %s has no permission", words.Quote(vhost), who))
		} else {
			kinds = append(kinds, denied.VHosts[vhost]...)
		}
	}
	if slices.Sort(kinds); len(kinds) > 0 {
		notes = append(notes, fmt.Sprintf("left out any %s: %s may not list them, and an administrator may",
			strings.ReplaceAll(words.Alternatives(slices.Compact(kinds)), "_", " "), who))
	}
	return notes
}

// narrow keeps only the vhosts and what is in them.
func narrow(state topology.State, vhosts []string, source string) error {
	for _, vhost := range vhosts {
		if !state.Has(topology.VHostID(vhost)) {
			hint := words.DidYouMean(vhost, slices.Values(vhostNames(state)))
			return errors.New(strings.TrimSuffix(source+" no vhost "+words.Quote(vhost)+"; "+hint, "; "))
		}
	}
	maps.DeleteFunc(state, func(id topology.ID, _ topology.Resource) bool { return !slices.Contains(vhosts, id.Home()) })
	return nil
}

func vhostNames(state topology.State) (names []string) {
	for _, v := range topology.All[topology.VHost](state) {
		names = append(names, v.Name)
	}
	return names
}

func withNotes(r Result, notes []string) (Result, error) {
	if r.Notes = append(notes, r.Notes...); len(r.Spec.Declarations) == 0 {
		return r, errors.New(strings.Join(append([]string{"there is nothing to make a spec of"}, r.Notes...), "; "))
	}
	return r, nil
}
