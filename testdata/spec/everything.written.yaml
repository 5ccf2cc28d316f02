cluster_name: prod-eu

users:
  - name: audit
    password_hash: "${AUDIT_HASH}"
  - name: intern
    absent: true
  - name: shop
    tags: [management]
    password: "${SHOP_PASSWORD}"
    limits: {max-channels: 200}

global_parameters:
  - name: region
    value: {name: eu, zones: 3}

---
vhost: shop
cluster_name: prod-eu
description: Orders and billing
tags: [production, eu]
default_queue_type: quorum
deletion_protection: true
allow: [mass-delete]
prune: [order.*, tmp.*]
ignore: [celery*]

limits:
  max-connections: 500
  max-queues: {absent: true}

permissions:
  - {user: shop, configure: "^$", write: "^orders$", read: '^order\.'}

topic_permissions:
  - {user: shop, exchange: orders, write: '^order\.', read: ".*"}

exchanges:
  - name: billing
    external: true
  - name: invoices
    type: direct
    arguments: {x-super-stream: true}
  - name: orders
    type: topic
    alternate_exchange: unrouted
  - name: regions
    type: direct
    arguments: {x-super-stream: true}
  - name: reports
    type: headers
    durable: false
    auto_delete: true
  - name: unrouted
    type: fanout
    internal: true

queues:
  - name: history
    type: stream
    max_age: 7D
  - name: invoices-0
    type: stream
    max_age: 30D
    arguments: {x-queue-leader-locator: balanced}
  - name: invoices-1
    type: stream
    max_age: 30D
    arguments: {x-queue-leader-locator: balanced}
  - name: legacy
    absent: true
  - name: order.delay
    type: quorum
    message_ttl: 30m
    max_length: 100000
    overflow: reject-publish
    dead_letter: {exchange: orders, routing_key: order.release, strategy: at-least-once}
  - name: order.release
    type: quorum
    max_length_bytes: 64MiB
    delivery_limit: 5
    single_active_consumer: true
    dead_letter: {queue: pdf}
    arguments: {x-consumer-timeout: 1h, x-custom: 1}
    replaces: order.release.v1
    # why it is allowed,
    # prune: true
    allow: [replace]
  - name: pdf
    type: classic
    expires: 7d
    max_priority: 5
  - name: regions-eu
    type: stream
    max_length_bytes: 1GB
    arguments: {x-queue-leader-locator: balanced}
  - name: regions-us
    type: stream
    max_length_bytes: 1GB
    arguments: {x-queue-leader-locator: balanced}

bindings:
  - {exchange: amq.topic, queue: pdf, routing_key: old, absent: true}
  - {exchange: invoices, queue: invoices-0, routing_key: "0", arguments: {x-stream-partition-order: 0}}
  - {exchange: invoices, queue: invoices-1, routing_key: "1", arguments: {x-stream-partition-order: 1}}
  - {exchange: orders, to_exchange: billing, routing_key: "#"}
  - {exchange: orders, queue: order.delay, routing_key: order.create}
  - {exchange: orders, queue: order.release, routing_key: [order.cancel, order.release]}
  - {exchange: regions, queue: regions-eu, routing_key: eu, arguments: {x-stream-partition-order: 0}}
  - {exchange: regions, queue: regions-us, routing_key: us, arguments: {x-stream-partition-order: 1}}
  - {exchange: reports, queue: pdf, arguments: {format: pdf, x-match: all}}
  - {exchange: unrouted, queue: history}

delays:
  - name: later
    up_to: 4s
    resolution: 1s
    to: {exchange: billing}
  - name: order.timeout
    after: 30m
    to: {exchange: orders, routing_key: order.release}
  - name: retry
    after: [10s, "60s", 5m]
    to: {queue: pdf}
    type: classic
    max_length: 1000

policies:
  - name: ttl
    pattern: '^tmp\.'
    apply_to: queues
    priority: 1
    definition: {message-ttl: 8s}

operator_policies:
  - name: cap
    pattern: ".*"
    apply_to: queues
    definition: {max-length-bytes: 1GiB}

federation_upstreams:
  - name: us
    expires: 1h
    uri: "amqps://eu:${UPSTREAM_PASSWORD}@us.example.com/shop"

shovels:
  - name: archive
    ack-mode: on-confirm
    dest-queue: pdf
    dest-uri: "amqp:///archive"
    src-queue: pdf
    src-uri: "amqp:///shop"

parameters:
  - name: overseas
    component: federation-upstream-set
    value: [{upstream: us}]

tests:
  - name: unpaid orders are released after half an hour
    publish: {exchange: orders, routing_key: order.create}
    expect: [{queue: order.release, after: 30m, routing_key: order.release}]
    never: [history]
  - name: a rejected order goes on
    publish: {exchange: later, headers: {attempt: 1}, expiration: 5s, delay: 3s}
    reject: [order.release]
    overflow: [order.delay]
    dropped: true
