package topology

import (
	"math"
	"net/url"
	"slices"
	"strings"
)

var (
	anySeconds      = Domain{Shape: ShapeInt, Seconds: true, Max: math.MaxInt64}
	ackModes        = oneOf("on-confirm", "on-publish", "no-ack")
	shovelProtocols = oneOf("amqp091", "amqp10", "local")

	shovelSettings = Settings{
		"src-uri": {}, "src-protocol": shovelProtocols, "src-queue": anyText, "src-queue-args": {}, "src-exchange": anyText,
		"src-exchange-key": anyText, "src-address": anyText, "src-predeclared": anyBool, "src-prefetch-count": anyCount,
		"src-consumer-args": {}, "src-consumer-name": anyText, "src-delete-after": {}, "src-delete-after-duration": anySeconds,

		"dest-uri": {}, "dest-protocol": shovelProtocols, "dest-queue": anyText, "dest-queue-args": {}, "dest-exchange": anyText,
		"dest-exchange-key": anyText, "dest-address": anyText, "dest-predeclared": anyBool, "dest-publish-properties": {},
		"dest-properties": {}, "dest-application-properties": {}, "dest-message-annotations": {},
		"dest-add-forward-headers": anyBool, "dest-add-timestamp-header": anyBool,

		"ack-mode": ackModes, "reconnect-delay": anySeconds, "internal": anyBool, "internal_owner": {},

		// The names from before 3.7 still work.
		"prefetch-count": anyCount, "delete-after": {}, "publish-properties": {},
		"add-forward-headers": anyBool, "add-timestamp-header": anyBool,
	}

	upstreamSettings = Settings{
		"uri": {}, "exchange": anyText, "queue": anyText, "consumer-tag": anyText, "prefetch-count": anyCount,
		"reconnect-delay": anySeconds, "max-hops": anyCount, "expires": anyTime, "message-ttl": anyTime, "ack-mode": ackModes,
		"trust-user-id": anyBool, "bind-nowait": anyBool, "ha-policy": anyText, "queue-type": oneOf("classic", "quorum"),
		"resource-cleanup-mode": oneOf("default", "never"), "channel-use-mode": oneOf("multiple", "single"),
	}

	linkKeysSince = map[string]Version{
		"src-predeclared": release40, "dest-predeclared": release40, "src-consumer-name": release43, "src-delete-after-duration": release43,
		"internal": release42, "queue-type": release313,
	}
)

func (c *checker) parameter(p Parameter) {
	c.name("name", p.Name)
	kind := p.ID().Kind
	if kind == KindParameter {
		c.name("component", p.Component)
		return
	}
	table, _ := p.Value.(Table)
	for _, key := range table.Keys() {
		if domain, known := settings[kind][key]; known {
			c.linkKey(key, domain, table[key])
		} else {
			c.unknown(key, strings.ReplaceAll(string(kind), "_", " ")+" key", key, settings[kind])
		}
	}
	if kind == KindFederationUpstream {
		c.uris(table, "uri")
		return
	}
	c.shovelEnd(table, "src-")
	c.shovelEnd(table, "dest-")
	for _, key := range ShovelQueueArguments() {
		c.shovelQueue(key, table)
	}
	for _, key := range []string{"src-delete-after", "delete-after"} {
		if after := table[key]; after != nil && !Equal(after, String("never")) {
			c.suspect(key, "remove it, or run the shovel by hand", "with %s the shovel deletes itself, and each apply starts it again", key)
		}
	}
}

// ShovelQueueArguments lists the keys of a shovel that hold the arguments of a queue which it declares.
func ShovelQueueArguments() []string { return []string{"src-queue-args", "dest-queue-args"} }

// shovelQueue checks the values only, since the queue's type may be the vhost's default.
func (c *checker) shovelQueue(key string, shovel Table) {
	arguments, _ := shovel[key].(Table)
	for _, argument := range arguments.Keys() {
		if domain, known := settings[KindQueue][argument]; known {
			c.value(CodeSuspect, key+"."+argument, domain, arguments[argument])
		}
	}
}

func (c *checker) linkKey(key string, domain Domain, value Value) {
	code := CodeInvalid
	if _, fraction := value.(Float); domain.Shape == ShapeInt && (fraction || domain.Fits(value)) { // the broker takes any number
		code = CodeSuspect
	}
	c.value(code, key, domain, value)
	c.needs(linkKeysSince[key], key, key)
	if key == "ha-policy" && c.version.AtLeast(3, 13) {
		c.refuse(key, "use queue-type: quorum", "RabbitMQ 3.13 removed ha-policy")
	}
}

func (c *checker) shovelEnd(table Table, end string) {
	c.uris(table, end+"uri")
	queue, exchange := table[end+"queue"] != nil, table[end+"exchange"] != nil
	switch protocol, _ := table.Text(end + "protocol"); {
	case protocol == "amqp10":
		if table[end+"address"] == nil {
			c.refuse(end+"protocol", "add it", "an AMQP 1.0 end needs %saddress", end)
		}
	case table[end+"address"] != nil:
		c.refuse(end+"address", "add "+end+"protocol: amqp10, or name a queue or an exchange", "%saddress is only for AMQP 1.0", end)
	case queue && exchange:
		c.refuse(end+"exchange", "remove one", "%squeue and %sexchange exclude each other", end, end)
	case !queue && !exchange && end == "src-":
		c.refuse("", "add src-queue or src-exchange", "the shovel has no source")
	case protocol == "local":
		c.needs(release42, end+"protocol", "the local protocol")
	}
}

// uris never shows a URI: one that does not parse cannot be trusted to have its password where it is looked for.
func (c *checker) uris(table Table, key string) {
	uris, isList := table[key].(List)
	if !isList && table[key] != nil {
		uris = List{table[key]}
	}
	if len(uris) == 0 {
		c.refuse(key, "add it; amqp:// is this broker", "%s is missing", key)
	}
	if slices.ContainsFunc(uris, func(uri Value) bool { return !isAMQPURI(uri) }) {
		c.refuse(key, "write amqp://user:password@host/vhost, with special characters percent-encoded", "%s is not an AMQP URI", key)
	}
}

func isAMQPURI(value Value) bool {
	text, _ := value.(String)
	uri, err := url.Parse(string(text))
	return err == nil && uri.Opaque == "" && (uri.Scheme == "amqp" || uri.Scheme == "amqps")
}
