package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v2"

	"github.com/warren/warren/internal/broker/wire"
	"github.com/warren/warren/topology"
)

// vhostRow is an entry in the list of vhosts. One that is deleted while the list is made has no name, or is just [].
type vhostRow struct {
	wire.VHost
	Nodes map[string]string `json:"cluster_state"`
}

func (r *vhostRow) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		return nil
	}
	type fields vhostRow
	return json.Unmarshal(data, (*fields)(r))
}

func (c *Client) vhostRows(ctx context.Context) (rows []vhostRow, err error) {
	err = c.Fetch(ctx, &rows, withoutStats(), "vhosts")
	return slices.DeleteFunc(rows, func(r vhostRow) bool { return r.Name == "" }), err
}

// listVHosts gives each vhost the default queue type that is in effect.
func listVHosts(ctx context.Context, pass *reader, _ string) (vhosts []topology.Resource, err error) {
	rows, err := pass.vhostRows(ctx)
	if err != nil {
		return nil, err
	}
	broker, err := pass.identify(ctx)
	for _, row := range rows {
		v := row.Resource().(topology.VHost)
		if v.DefaultQueueType == "" || !broker.hasDefaultQueueTypes() {
			v.DefaultQueueType = broker.DefaultQueueType
		}
		vhosts = append(vhosts, v)
	}
	return vhosts, err
}

func putVHost(ctx context.Context, c *Client, v topology.VHost) error {
	c.putVHosts.Store(v.Name, true)
	settings := wire.FromVHost(v)
	settings.Protected = nil // it has an endpoint of its own
	if err := c.write(ctx, http.MethodPut, settings, "vhosts", v.Name); err != nil || v.Protected == nil {
		return err
	}
	if *v.Protected {
		return c.write(ctx, http.MethodPost, nil, "vhosts", v.Name, "deletion", "protection")
	}
	if broker, err := c.identify(ctx); err != nil || !broker.hasDeletionProtection() {
		return err
	}
	return c.write(ctx, http.MethodDelete, nil, "vhosts", v.Name, "deletion", "protection")
}

func deleteVHost(ctx context.Context, c *Client, v topology.VHost) error {
	err := c.viaHole(ctx, func(h *rabbithole.Client) (*http.Response, error) { return h.DeleteVhost(v.Name) })
	if err == nil {
		c.Unlock(v.Name)
	}
	return err
}

func listLimits(ctx context.Context, pass *reader, vhost string) ([]topology.Resource, error) {
	var rows []struct {
		VHost string         `json:"vhost"`
		Value topology.Table `json:"value"`
	}
	err := pass.Fetch(ctx, &rows, nil, "vhost-limits", vhost)
	var limits []topology.Resource
	for _, row := range rows {
		limits = append(limits, wire.Limits(row.VHost, row.Value)...)
	}
	return limits, err
}

// putUser makes a plain request, since rabbit-hole cannot send the empty hash of an account without a password.
func putUser(ctx context.Context, c *Client, u topology.User) error {
	body := wire.FromUser(u)
	body.Limits = nil // they have an endpoint of their own
	put := func() error { return c.write(ctx, http.MethodPut, body, "users", u.Name) }
	var err error
	if u.Name == c.login.user && u.Password != "" {
		err = c.login.rotate(u.Password, put)
	} else {
		err = put()
	}
	if err != nil || u.Limits == nil {
		return err
	}
	return cmp.Or(putUserLimit(ctx, c, u, "max-connections"), putUserLimit(ctx, c, u, "max-channels"))
}

func putUserLimit(ctx context.Context, c *Client, u topology.User, name string) error {
	return c.viaHole(ctx, func(h *rabbithole.Client) (*http.Response, error) {
		if value, set := u.Limits.Int(name); set {
			return h.PutUserLimits(u.Name, rabbithole.UserLimitsValues{name: int(value)})
		}
		return h.DeleteUserLimits(u.Name, rabbithole.UserLimits{name})
	})
}
