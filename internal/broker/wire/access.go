package wire

import (
	"cmp"

	"github.com/warren/warren/topology"
)

// VHost is a [topology.VHost]. Listings have its settings at the top, and most definitions files under Metadata.
type VHost struct {
	Name string `json:"name"`
	VHostSettings
	Metadata VHostSettings `json:"metadata,omitzero"`
}

// VHostSettings is all of a vhost but its name.
type VHostSettings struct {
	Description      *string `json:"description,omitempty"`
	Tags             Tags    `json:"tags,omitempty"`
	DefaultQueueType string  `json:"default_queue_type,omitempty"`
	Protected        *bool   `json:"protected_from_deletion,omitempty"`
}

// FromVHost returns the vhost's settings.
func FromVHost(v topology.VHost) VHostSettings {
	return VHostSettings{v.Description, v.Tags, string(QueueType(string(v.DefaultQueueType))), v.Protected}
}

// Resource implements [Object].
func (v VHost) Resource() topology.Resource {
	if v.Tags == nil {
		v.Tags = v.Metadata.Tags
	}
	return topology.VHost{
		Name: v.Name, Description: cmp.Or(v.Metadata.Description, v.Description), Tags: v.Tags,
		DefaultQueueType: cmp.Or(QueueType(v.DefaultQueueType), QueueType(v.Metadata.DefaultQueueType)),
		Protected:        cmp.Or(v.Protected, v.Metadata.Protected),
	}
}

// Limits lists the limits that a table sets on a vhost.
func Limits(vhost string, table topology.Table) []topology.Resource {
	var limits []topology.Resource
	for name := range table {
		if value, ok := table.Int(name); ok {
			limits = append(limits, topology.Limit{VHost: vhost, Name: name, Value: value})
		}
	}
	return limits
}

// User is a [topology.User].
type User struct {
	Name             string         `json:"name"`
	Password         string         `json:"password,omitempty"`
	PasswordHash     *string        `json:"password_hash,omitempty"`
	HashingAlgorithm string         `json:"hashing_algorithm,omitempty"`
	Tags             Tags           `json:"tags"`
	Limits           topology.Table `json:"limits,omitempty"`
}

// FromUser gives a user with no password the empty hash, with which nobody can log in. With neither, the broker would
// store the hash of an empty password.
func FromUser(u topology.User) User {
	user := User{Name: u.Name, Password: u.Password, Tags: append(Tags{}, u.Tags...), Limits: u.Limits}
	if u.Password == "" {
		user.PasswordHash, user.HashingAlgorithm = cmp.Or(u.PasswordHash, new("")), u.Algorithm()
	}
	return user
}

// Resource implements [Object].
func (u User) Resource() topology.Resource {
	return topology.User{
		Name: u.Name, Tags: u.Tags, Password: u.Password, PasswordHash: u.PasswordHash,
		HashingAlgorithm: u.HashingAlgorithm, Limits: u.Limits,
	}
}

// Permission is a [topology.Permission].
type Permission struct {
	VHost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Resource implements [Object].
func (p Permission) Resource() topology.Resource { return topology.Permission(p) }

// TopicPermission is a [topology.TopicPermission].
type TopicPermission struct {
	VHost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// Resource implements [Object].
func (p TopicPermission) Resource() topology.Resource { return topology.TopicPermission(p) }
