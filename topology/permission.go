package topology

import "github.com/warren/warren/internal/words"

// Permission is what a user may do in a vhost: three patterns over the names of queues and exchanges.
type Permission struct {
	VHost     string
	User      string
	Configure string
	Write     string
	Read      string
}

// PermissionID identifies a user's permission in a vhost.
func PermissionID(vhost, user string) ID { return ID{Kind: KindPermission, VHost: vhost, Name: user} }

// ID implements [Resource].
func (p Permission) ID() ID { return PermissionID(p.VHost, p.User) }

// Fields implements [Resource].
func (p Permission) Fields() []Field {
	return []Field{
		{Name: "configure", Value: String(p.Configure)},
		{Name: "write", Value: String(p.Write)},
		{Name: "read", Value: String(p.Read)},
	}
}

// Refs implements [Resource].
func (p Permission) Refs() []Ref { return []Ref{{To: UserID(p.User), Cascade: true}} }

// Unrestricted reports whether this is the permission that RabbitMQ gives a vhost's creator.
func (p Permission) Unrestricted() bool {
	return p.Configure == ".*" && p.Write == ".*" && p.Read == ".*"
}

// TopicPermission limits the routing keys that a user may publish and bind with on one topic exchange.
type TopicPermission struct {
	VHost    string
	User     string
	Exchange string
	Write    string
	Read     string
}

// ID implements [Resource].
func (p TopicPermission) ID() ID {
	return ID{Kind: KindTopicPermission, VHost: p.VHost, Name: p.User, Detail: "on " + words.Quote(p.Exchange)}
}

// Fields implements [Resource].
func (p TopicPermission) Fields() []Field {
	return []Field{{Name: "write", Value: String(p.Write)}, {Name: "read", Value: String(p.Read)}}
}

// Refs implements [Resource].
func (p TopicPermission) Refs() []Ref { return []Ref{{To: UserID(p.User), Cascade: true}} }
