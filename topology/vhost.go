package topology

import "cmp"

// VHost is a virtual host. In a spec, a nil or empty setting keeps what the broker has.
type VHost struct {
	Name             string
	Description      *string
	Tags             []string
	DefaultQueueType QueueType
	// Protected is deletion protection.
	Protected *bool
}

// VHostID identifies a vhost.
func VHostID(name string) ID { return ID{Kind: KindVHost, Name: name} }

// ID implements [Resource].
func (v VHost) ID() ID { return VHostID(v.Name) }

// Fields implements [Resource].
func (v VHost) Fields() []Field {
	var fields []Field
	if v.Description != nil && *v.Description != "" {
		fields = append(fields, Field{Name: "description", Value: String(*v.Description)})
	}
	if len(v.Tags) > 0 {
		fields = append(fields, Field{Name: "tags", Value: setOf(v.Tags)})
	}
	if v.DefaultQueueType != "" {
		fields = append(fields, Field{Name: "default_queue_type", Value: String(v.DefaultQueueType)})
	}
	if v.Protected != nil && *v.Protected {
		fields = append(fields, Field{Name: "deletion_protection", Value: Bool(true)})
	}
	return fields
}

// Refs implements [Resource].
func (VHost) Refs() []Ref { return nil }

// Complete implements [Completer]. The broker clears whatever a write leaves out, so all of it is carried over.
func (v VHost) Complete(live Resource) Resource {
	existing, _ := live.(VHost)
	v.Description = cmp.Or(v.Description, existing.Description)
	v.DefaultQueueType = cmp.Or(v.DefaultQueueType, existing.DefaultQueueType)
	v.Protected = cmp.Or(v.Protected, existing.Protected)
	if v.Tags == nil {
		v.Tags = existing.Tags
	}
	return v
}

// Limit is one limit of a vhost: max-connections or max-queues. A negative value means no limit.
type Limit struct {
	VHost string
	Name  string
	Value int64
}

// ID implements [Resource].
func (l Limit) ID() ID { return ID{Kind: KindLimit, VHost: l.VHost, Name: l.Name} }

// Fields implements [Resource].
func (l Limit) Fields() []Field { return []Field{{Name: "value", Value: Int(l.Value)}} }

// Refs implements [Resource].
func (Limit) Refs() []Ref { return nil }
