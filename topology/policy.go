package topology

// ApplyTo says which objects a policy is for.
type ApplyTo string

// The targets of a policy.
const (
	ApplyToAll           ApplyTo = "all"
	ApplyToQueues        ApplyTo = "queues"
	ApplyToExchanges     ApplyTo = "exchanges"
	ApplyToClassicQueues ApplyTo = "classic_queues"
	ApplyToQuorumQueues  ApplyTo = "quorum_queues"
	ApplyToStreams       ApplyTo = "streams"
)

// Policy is a policy or an operator policy.
type Policy struct {
	VHost      string
	Name       string
	Operator   bool
	Pattern    string
	ApplyTo    ApplyTo
	Priority   int64
	Definition Table
}

// ID implements [Resource].
func (p Policy) ID() ID {
	if p.Operator {
		return ID{Kind: KindOperatorPolicy, VHost: p.VHost, Name: p.Name}
	}
	return ID{Kind: KindPolicy, VHost: p.VHost, Name: p.Name}
}

// Fields implements [Resource].
func (p Policy) Fields() []Field {
	return append([]Field{
		{Name: "pattern", Value: String(p.Pattern)},
		{Name: "apply_to", Value: String(p.ApplyTo), Default: p.ApplyTo == ApplyToAll},
		{Name: "priority", Value: Int(p.Priority), Default: p.Priority == 0},
	}, tableFields("definition.", p.Definition)...)
}

// Refs implements [Resource].
func (p Policy) Refs() []Ref {
	return exchangeRefs(p.VHost, p.Definition, "dead-letter-exchange", ArgAlternateExchange)
}
