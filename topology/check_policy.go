package topology

import (
	"strings"
)

// policyKey is a key of a policy's definition.
type policyKey struct {
	// domain is zero for a key that takes the values of its queue argument.
	domain Domain
	since  Version
	// operator is the release from which operator policies take the key; nil if none does.
	operator *Version
}

var (
	always     = &Version{}
	release311 = Version{Major: 3, Minor: 11}
	release312 = Version{Major: 3, Minor: 12}
	release313 = Version{Major: 3, Minor: 13}
	release40  = Version{Major: 4}
	release42  = Version{Major: 4, Minor: 2}
	release43  = Version{Major: 4, Minor: 3}

	policyKeys = map[string]policyKey{
		"message-ttl":                   {domain: anyTime, operator: always},
		"expires":                       {domain: atLeast(1, UnitMilliseconds), operator: always},
		"max-length":                    {operator: always},
		"max-length-bytes":              {operator: always},
		"max-in-memory-length":          {operator: always},
		"max-in-memory-bytes":           {operator: always},
		"delivery-limit":                {operator: always},
		"overflow":                      {operator: &release312},
		"queue-version":                 {operator: &release312},
		"target-group-size":             {domain: atLeast(1, UnitNone), since: release313, operator: &release313},
		"dead-letter-exchange":          {},
		"dead-letter-routing-key":       {},
		"dead-letter-strategy":          {},
		"max-age":                       {},
		"queue-mode":                    {},
		"queue-leader-locator":          {},
		"queue-master-locator":          {operator: &release40},
		"stream-max-segment-size-bytes": {},
		"initial-cluster-size":          {domain: anyCount},
		"stream-filter-size-bytes":      {since: release313},
		"consumer-timeout":              {since: release312},
		"consumer-disconnected-timeout": {since: release43},
		"delayed-retry-type":            {since: release43, operator: &release43},
		"delayed-retry-min":             {since: release43, operator: &release43},
		"delayed-retry-max":             {since: release43, operator: &release43},
		ArgAlternateExchange:            {domain: anyText},
		"federation-upstream":           {domain: anyText},
		"federation-upstream-set":       {domain: anyText},
		"federation-upstream-pattern":   {domain: anyText},
		"shards-per-node":               {domain: anyCount},
		"routing-key":                   {domain: anyText},
		"ha-mode":                       {domain: oneOf("all", "exactly", "nodes"), operator: &release311},
		"ha-params":                     {operator: &release311},
		"ha-sync-mode":                  {domain: oneOf("manual", "automatic"), operator: &release311},
		"ha-sync-batch-size":            {domain: atLeast(1, UnitNone)},
		"ha-promote-on-shutdown":        {domain: oneOf("always", "when-synced")},
		"ha-promote-on-failure":         {domain: oneOf("always", "when-synced")},
	}
)

func policySettings(operator bool) Settings {
	known := Settings{}
	for key, about := range policyKeys {
		if argument, ok := LookupArgument("x-" + key); ok && about.domain.Shape == ShapeAny {
			about.domain = argument.Domain
		}
		if !operator || about.operator != nil {
			known[key] = about.domain
		}
	}
	return known
}

// ApplyToValues lists the targets of a policy.
func ApplyToValues() []string {
	return []string{
		string(ApplyToAll), string(ApplyToQueues), string(ApplyToExchanges),
		string(ApplyToClassicQueues), string(ApplyToQuorumQueues), string(ApplyToStreams),
	}
}

func (c *checker) policy(p Policy) {
	c.name("name", p.Name)
	c.value(CodeInvalid, "apply_to", oneOf(ApplyToValues()...), String(p.ApplyTo))
	if p.ApplyTo == ApplyToClassicQueues || p.ApplyTo == ApplyToQuorumQueues || p.ApplyTo == ApplyToStreams {
		c.needs(release312, "apply_to", "apply_to: "+string(p.ApplyTo))
	}
	if len(p.Definition) == 0 {
		c.refuse("definition", "add a key, or delete the policy with absent: true", "RabbitMQ refuses a policy with an empty definition")
	}
	for _, key := range p.Definition.Keys() {
		c.policyKey(p, key)
	}
	if limit, _ := p.Definition.Int("delivery-limit"); limit < 0 {
		c.needs(release40, "definition.delivery-limit", "a negative delivery-limit")
	}
	if ttl, _ := p.Definition.Int("message-ttl"); ttl > maxTTL {
		c.suspect("definition.message-ttl", "shorten it", "message-ttl is over ten years, the most that a queue can time")
	}
	if p.Definition["federation-upstream"] != nil && p.Definition["federation-upstream-set"] != nil {
		c.refuse("definition.federation-upstream-set", "remove one", "federation-upstream and federation-upstream-set exclude each other")
	}
	c.mirroring(p.Definition)
}

func (c *checker) policyKey(p Policy, key string) {
	field := "definition." + key
	about, known := policyKeys[key]
	bare := strings.TrimPrefix(key, "x-")
	_, knownBare := policyKeys[bare]
	_, isArgument := LookupArgument("x-" + bare)
	switch {
	case !known && knownBare:
		c.refuse(field, "did you mean "+bare+"?", "a policy spells %s without the x-", key)
	case !known && (isArgument || "x-"+bare == ArgQueueType):
		c.refuse(field, "set it on the queue", "a policy cannot set %s", key)
	case !known:
		c.unknown(field, "policy key", key, settings[p.ID().Kind])
	case p.Operator && about.operator == nil:
		c.refuse(field, "move it to a policy", "an operator policy cannot set %s", key)
	case p.Operator:
		c.needs(*about.operator, field, key+" in an operator policy")
	default:
		c.needs(about.since, field, key)
	}
	if known {
		c.value(CodeInvalid, field, settings[KindPolicy][key], p.Definition[key])
	}
}

// mirroring checks that the ha- keys agree with each other. Whether the broker still has them is for lint to say.
func (c *checker) mirroring(definition Table) {
	const field = "definition.ha-params"
	mode, _ := definition.Text("ha-mode")
	params := definition["ha-params"]
	nodes, _ := params.(List)
	switch {
	case mode == "exactly" && !atLeast(1, UnitNone).Allows(params):
		c.refuse(field, "", "ha-mode: exactly needs a number of copies in ha-params")
	case mode == "nodes" && len(nodes) == 0:
		c.refuse(field, "", "ha-mode: nodes needs a list of node names in ha-params")
	case mode == "all" && params != nil:
		c.refuse(field, "remove it", "ha-mode: all takes no ha-params")
	case definition["ha-mode"] == nil:
		for _, key := range definition.Keys() {
			if _, known := policyKeys[key]; known && strings.HasPrefix(key, "ha-") {
				c.refuse("definition."+key, "remove it", "%s needs ha-mode", key)
			}
		}
	}
}
