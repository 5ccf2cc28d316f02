package replace

import (
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// exchangeHeader names the exchange that a moved message was published to.
	exchangeHeader = "x-warren-exchange"
	// expirationHeader carries a message's own expiration through the backlog, where it would run out with nowhere to go.
	expirationHeader = "x-warren-expiration"
)

// origin is the exchange that a message was published to before any move.
func origin(d *amqp.Delivery) string {
	if name, moved := d.Headers[exchangeHeader].(string); moved && isOwn(d.Exchange) {
		return name
	}
	return d.Exchange
}

// copyOf returns the message to publish in place of a delivery, whose headers it takes over.
func (l leg) copyOf(d *amqp.Delivery) amqp.Publishing {
	p := amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
	if p.Headers == nil {
		p.Headers = amqp.Table{}
	}
	p.Headers[exchangeHeader] = origin(d)
	if l.fromQuorum() { // these describe the delivery, not the message
		delete(p.Headers, "x-delivery-count")
		delete(p.Headers, "x-acquired-count")
	}
	if l.via == roleToBacklog && p.Expiration != "" {
		p.Headers[expirationHeader], p.Expiration = p.Expiration, ""
	} else if expiration, carried := p.Headers[expirationHeader].(string); carried && l.via == roleToQueue {
		p.Expiration = expiration
		delete(p.Headers, expirationHeader)
	}
	return p
}
