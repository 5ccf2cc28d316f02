package topology

import "slices"

// Queue and exchange arguments that Warren reasons about. A policy spells the queue arguments without the "x-".
const (
	ArgQueueType            = "x-queue-type"
	ArgMessageTTL           = "x-message-ttl"
	ArgExpires              = "x-expires"
	ArgMaxLength            = "x-max-length"
	ArgMaxLengthBytes       = "x-max-length-bytes"
	ArgOverflow             = "x-overflow"
	ArgMaxPriority          = "x-max-priority"
	ArgDeliveryLimit        = "x-delivery-limit"
	ArgSingleActiveConsumer = "x-single-active-consumer"
	ArgMaxAge               = "x-max-age"
	ArgDeadLetterExchange   = "x-dead-letter-exchange"
	ArgDeadLetterRoutingKey = "x-dead-letter-routing-key"
	ArgDeadLetterStrategy   = "x-dead-letter-strategy"
	ArgAlternateExchange    = "alternate-exchange"
)

// Values of the overflow and dead-letter strategy settings.
const (
	OverflowDropHead         = "drop-head"
	OverflowRejectPublish    = "reject-publish"
	OverflowRejectPublishDLX = "reject-publish-dlx"
	AtMostOnce               = "at-most-once"
	AtLeastOnce              = "at-least-once"
)

// Argument describes a queue argument that RabbitMQ knows.
type Argument struct {
	Key string
	// Field is the spec's typed field for it, if there is one.
	Field string
	Unit  Unit
	// Types lists the queue types that take it.
	Types []QueueType
}

var (
	classicOnly = []QueueType{Classic}
	quorumOnly  = []QueueType{Quorum}
	streamOnly  = []QueueType{Stream}
	notStreams  = []QueueType{Classic, Quorum}
	everyType   = []QueueType{Classic, Quorum, Stream}

	arguments = []Argument{
		{Key: ArgMessageTTL, Field: "message_ttl", Unit: UnitMilliseconds, Types: notStreams},
		{Key: ArgExpires, Field: "expires", Unit: UnitMilliseconds, Types: notStreams},
		{Key: ArgMaxLength, Field: "max_length", Types: notStreams},
		{Key: ArgMaxLengthBytes, Field: "max_length_bytes", Unit: UnitBytes, Types: everyType},
		{Key: ArgOverflow, Field: "overflow", Types: notStreams},
		{Key: ArgMaxPriority, Field: "max_priority", Types: classicOnly},
		{Key: ArgDeliveryLimit, Field: "delivery_limit", Types: quorumOnly},
		{Key: ArgSingleActiveConsumer, Field: "single_active_consumer", Types: notStreams},
		{Key: ArgMaxAge, Field: "max_age", Types: streamOnly},
		{Key: ArgDeadLetterExchange, Field: "dead_letter.exchange", Types: notStreams},
		{Key: ArgDeadLetterRoutingKey, Field: "dead_letter.routing_key", Types: notStreams},
		{Key: ArgDeadLetterStrategy, Field: "dead_letter.strategy", Types: quorumOnly},
		{Key: "x-consumer-timeout", Unit: UnitMilliseconds, Types: notStreams},
		{Key: "x-stream-max-segment-size-bytes", Unit: UnitBytes, Types: streamOnly},
	}
)

// Arguments lists the queue arguments that RabbitMQ knows.
func Arguments() []Argument { return slices.Clone(arguments) }

// LookupArgument finds a queue argument by its key.
func LookupArgument(key string) (Argument, bool) {
	for i := range arguments {
		if arguments[i].Key == key {
			return arguments[i], true
		}
	}
	return Argument{}, false
}
