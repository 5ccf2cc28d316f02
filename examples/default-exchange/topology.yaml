# The smallest delay there is: no exchange and no binding. The default exchange, "", delivers to the queue that the
# routing key names. "dead_letter: {queue: dead}" says the same.
vhost: ${VHOST:-/}

queues:
  - name: sendtodead
    message_ttl: ${TTL:-6s}
    dead_letter: {exchange: "", routing_key: dead}
  - name: dead

tests:
  - name: a message moves to the dead queue
    publish: {exchange: "", routing_key: sendtodead}
    expect: [{queue: dead, after: "${TTL:-6s}", routing_key: dead}]
