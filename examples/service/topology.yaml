# All that one service needs on a broker: its vhost, accounts, limits and topology.
# The passwords have no default. Set WARREN_VAR_API_PASSWORD and WARREN_VAR_WORKER_PASSWORD.
vhost: ${VHOST:-billing}
description: Invoices and payment reminders
tags: [production]

limits:
  max-connections: 200
  max-queues: 50

users:
  - name: ${VHOST:-billing}-api
    password: ${API_PASSWORD}
    limits: {max-connections: 20}
  - name: ${VHOST:-billing}-worker
    password: ${WORKER_PASSWORD}
    limits: {max-connections: 50, max-channels: 500}

# The API only publishes and the worker only consumes. Neither can change the topology.
permissions:
  - user: ${VHOST:-billing}-api
    configure: ^$
    write: ^invoices$
    read: ^$
  - user: ${VHOST:-billing}-worker
    configure: ^$
    write: ^$
    read: ^invoices\.(send|remind)$

topic_permissions:
  - user: ${VHOST:-billing}-api
    exchange: invoices
    write: ^invoice\.issued$
    read: ^$

defaults:
  queue: {type: quorum}

exchanges:
  - {name: invoices, type: topic, alternate_exchange: invoices.parked}
  - {name: invoices.parked, type: fanout}

queues:
  - name: invoices.send
  - name: invoices.remind
  - name: invoices.parked

bindings:
  - {exchange: invoices, queue: invoices.send, routing_key: invoice.issued}
  - {exchange: invoices, to_exchange: invoices.due, routing_key: invoice.issued}
  - {exchange: invoices, queue: invoices.remind, routing_key: invoice.due}
  - {exchange: invoices.parked, queue: invoices.parked}

delays:
  - name: invoices.due
    after: ${PAYMENT_TERM:-14d}
    max_length: 1000000
    to: {exchange: invoices, routing_key: invoice.due}

policies:
  - name: park-failures
    pattern: ^invoices\.(send|remind)$
    apply_to: queues
    definition: {delivery-limit: 5, dead-letter-exchange: invoices.parked}

tests:
  - name: an invoice is sent at once, and chased when it is due
    publish: {exchange: invoices, routing_key: invoice.issued}
    expect:
      - {queue: invoices.send, after: 0s}
      - {queue: invoices.remind, after: "${PAYMENT_TERM:-14d}"}
    never: [invoices.parked]
  - name: what the worker rejects is parked
    publish: {exchange: invoices, routing_key: invoice.due}
    reject: [invoices.remind]
    expect: [{queue: invoices.parked}]
