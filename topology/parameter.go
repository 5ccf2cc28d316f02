package topology

import "github.com/warren/warren/internal/words"

// The parameter components that are kinds of their own.
const (
	ComponentShovel             = "shovel"
	ComponentFederationUpstream = "federation-upstream"
)

// Parameter is a runtime parameter of a vhost: a shovel, a federation upstream, or another component's setting.
type Parameter struct {
	VHost     string
	Component string
	Name      string
	Value     Value
}

// ID implements [Resource].
func (p Parameter) ID() ID {
	switch p.Component {
	case ComponentShovel:
		return ID{Kind: KindShovel, VHost: p.VHost, Name: p.Name}
	case ComponentFederationUpstream:
		return ID{Kind: KindFederationUpstream, VHost: p.VHost, Name: p.Name}
	default:
		return ID{Kind: KindParameter, VHost: p.VHost, Name: p.Name, Detail: "(" + words.Quote(p.Component) + ")"}
	}
}

// Fields implements [Resource].
func (p Parameter) Fields() []Field { return valueFields(p.Name, p.Value) }

// Refs implements [Resource].
func (Parameter) Refs() []Ref { return nil }

// ShovelQueues returns the queues that a shovel declares, supposing that they are in its own vhost.
func (p Parameter) ShovelQueues() []ID {
	settings, _ := p.Value.(Table)
	var queues []ID
	for _, key := range []string{"src-queue", "dest-queue"} {
		if name, ok := settings.Text(key); ok && p.Component == ComponentShovel {
			queues = append(queues, QueueID(p.VHost, name))
		}
	}
	return queues
}

// GlobalParameter is a runtime parameter of the whole cluster.
type GlobalParameter struct {
	Name  string
	Value Value
}

// ID implements [Resource].
func (p GlobalParameter) ID() ID { return ID{Kind: KindGlobalParameter, Name: p.Name} }

// Fields implements [Resource].
func (p GlobalParameter) Fields() []Field { return valueFields(p.Name, p.Value) }

// Refs implements [Resource].
func (GlobalParameter) Refs() []Ref { return nil }

func valueFields(name string, value Value) []Field {
	if table, ok := value.(Table); ok {
		return tableFields("", table)
	}
	if Equal(value, List{}) { // the broker reads {} back as []
		return nil
	}
	return []Field{{Name: "value", Value: value, Secret: IsSecretKey(name)}}
}
