package topology

import "github.com/warren/warren/internal/words"

// Binding routes messages from an exchange to a queue or to another exchange.
// No [State] holds the default exchange's implicit bindings.
type Binding struct {
	VHost       string
	Source      string
	Destination string
	ToExchange  bool
	RoutingKey  string
	Arguments   Table
}

// ID implements [Resource]. It reads "orders -> order.delay" with the detail "[order.create]".
func (b Binding) ID() ID {
	arrow := " -> "
	if b.ToExchange {
		arrow = " -> exchange "
	}
	var detail string
	switch {
	case len(b.Arguments) == 0 && b.RoutingKey == "":
	case len(b.Arguments) == 0:
		detail = "[" + words.Quote(b.RoutingKey) + "]"
	case b.RoutingKey == "":
		detail = b.Arguments.String()
	default:
		detail = "[" + words.Quote(b.RoutingKey) + "] " + b.Arguments.String()
	}
	return ID{Kind: KindBinding, VHost: b.VHost, Name: words.Quote(b.Source) + arrow + words.Quote(b.Destination), Detail: detail}
}

// From identifies the source exchange.
func (b Binding) From() ID { return ExchangeID(b.VHost, b.Source) }

// To identifies the destination.
func (b Binding) To() ID {
	if b.ToExchange {
		return ExchangeID(b.VHost, b.Destination)
	}
	return QueueID(b.VHost, b.Destination)
}

// Into returns the same binding with another destination.
func (b Binding) Into(destination ID) Binding {
	b.Destination, b.ToExchange = destination.Name, destination.Kind == KindExchange
	return b
}

// Fields implements [Resource]. All of a binding is its identity, so it has none.
func (Binding) Fields() []Field { return nil }

// Refs implements [Resource].
func (b Binding) Refs() []Ref {
	return []Ref{{To: b.From(), Cascade: true}, {To: b.To(), Cascade: true}}
}
