# An order waits in a queue that nobody consumes. When its time is up, it is dead-lettered back to the same exchange
# under another key, and reaches the service that releases unpaid orders.
vhost: ${VHOST:-/}

exchanges:
  - name: order-event-exchange
    type: topic

queues:
  - name: order.delay.queue
    message_ttl: ${ORDER_TTL:-1m}
    dead_letter: {exchange: order-event-exchange, routing_key: order.release.order}
  - name: order.release.order.queue

bindings:
  - {exchange: order-event-exchange, queue: order.delay.queue, routing_key: order.create.order}
  - {exchange: order-event-exchange, queue: order.release.order.queue, routing_key: order.release.order}

tests:
  - name: an order is released when its time is up
    publish: {exchange: order-event-exchange, routing_key: order.create.order}
    expect:
      - queue: order.release.order.queue
        after: ${ORDER_TTL:-1m}
        routing_key: order.release.order
