# The three causes of a dead letter: expiry, overflow and rejection.
vhost: ${VHOST:-/}

exchanges:
  - {name: events, type: fanout}
  - {name: events.dead, type: direct}

queues:
  # Its dead letters get a key of their own, whatever they were published with.
  - name: events.rekeyed
    message_ttl: ${TTL:-50s}
    max_length: ${MAX_LENGTH:-5}
    dead_letter: {exchange: events.dead, routing_key: dead}
  # Its dead letters keep their key, and a fanout lets any key in. Only "event" has a route on.
  - name: events.plain
    message_ttl: ${TTL:-50s}
    max_length: ${MAX_LENGTH:-5}
    dead_letter: {exchange: events.dead}
    allow: [dead-letter-key]
  - name: dead.rekeyed
  - name: dead.plain
  # Deleted when nobody has used it for this long, with whatever is in it. Nothing is dead-lettered.
  - name: short-lived
    expires: ${EXPIRES:-30s}

bindings:
  - {exchange: events, queue: events.rekeyed}
  - {exchange: events, queue: events.plain}
  - {exchange: events.dead, queue: dead.rekeyed, routing_key: dead}
  - {exchange: events.dead, queue: dead.plain, routing_key: event}

tests:
  - name: expiry
    publish: {exchange: events, routing_key: event}
    expect:
      - {queue: dead.rekeyed, after: "${TTL:-50s}", routing_key: dead}
      - {queue: dead.plain, after: "${TTL:-50s}", routing_key: event}
  - name: overflow
    publish: {exchange: events, routing_key: event}
    overflow: [events.rekeyed, events.plain]
    expect:
      - {queue: dead.rekeyed, after: 0s}
      - {queue: dead.plain, after: 0s}
  - name: rejection
    publish: {exchange: events, routing_key: event}
    reject: [events.rekeyed, events.plain]
    expect:
      - {queue: dead.rekeyed, after: 0s}
      - {queue: dead.plain, after: 0s}
  - name: without a dead-letter key, any other key is lost
    publish: {exchange: events, routing_key: other}
    expect: [{queue: dead.rekeyed}]
    never: [dead.plain]
