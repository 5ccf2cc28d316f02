# Every key of the spec language.
vhost: shop
cluster_name: prod-eu
description: Orders and billing
tags: [production, eu]
default_queue_type: quorum
deletion_protection: true
allow: [mass-delete]
prune: ["order.*", "tmp.*"]
ignore: ["celery*"]

x-bounded: &bounded
  max_length: 100_000
  overflow: reject-publish

defaults:
  queue: {type: quorum}
  exchange: {type: topic}

limits: {max-connections: 500, max_queues: {absent: true}}

users:
  - name: shop
    tags: [management]
    password: ${SHOP_PASSWORD}
    limits: {max-channels: 200}
  - name: audit
    password_hash: ${AUDIT_HASH}
    hashing_algorithm: sha256
  - {name: intern, absent: true}

permissions:
  - {user: shop, configure: "^$", write: "^orders$", read: '^order\.'}

topic_permissions:
  - {user: shop, exchange: orders, write: '^order\.', read: ".*"}

exchanges:
  - name: orders
    alternate_exchange: unrouted
  - name: unrouted
    type: fanout
    internal: true
  - name: reports
    type: headers
    durable: false
    auto_delete: true
  - name: billing
    external: true

queues:
  - name: order.delay
    message_ttl: ${TTL:-30m}
    dead_letter: {exchange: orders, routing_key: order.release, strategy: at-least-once}
    <<: *bounded
  - name: order.release
    replaces: order.release.v1
    delivery_limit: 5
    single_active_consumer: true
    max_length_bytes: 64MiB
    dead_letter: {queue: pdf}
    arguments: {x-custom: 1, x-consumer-timeout: 1h}
    allow: [replace]
  - name: pdf
    type: classic
    max_priority: 5
    expires: 7d
  - name: history
    type: stream
    max_age: 7d
  - name: legacy
    absent: true

super_streams:
  - {name: invoices, partitions: 2, max_age: 30d}
  - {name: regions, binding_keys: [eu, us], max_length_bytes: 1GB}

bindings:
  - {exchange: orders, queue: order.delay, routing_key: order.create}
  - {exchange: orders, queue: order.release, routing_key: [order.release, order.cancel]}
  - {exchange: orders, to_exchange: billing, routing_key: "#"}
  - {exchange: reports, queue: pdf, arguments: {x-match: all, format: pdf}}
  - {exchange: unrouted, queue: history}
  - {exchange: amq.topic, queue: pdf, routing_key: old, absent: true}

delays:
  - name: order.timeout
    after: 30m
    to: {exchange: orders, routing_key: order.release}
  - name: retry
    after: [10s, 60s, 5m, 1m]
    to: {queue: pdf}
    type: classic
    max_length: 1000
  - name: later
    up_to: 4s
    resolution: 1s
    to: {exchange: billing}

policies:
  - {name: ttl, pattern: "^tmp\\.", apply_to: queues, priority: 1, definition: {message-ttl: 8s}}

operator_policies:
  - {name: cap, pattern: ".*", apply_to: queues, definition: {max-length-bytes: 1GiB}}

federation_upstreams:
  - name: us
    uri: amqps://eu:${UPSTREAM_PASSWORD}@us.example.com/shop
    expires: 1h

shovels:
  - name: archive
    src_uri: amqp:///shop
    src_queue: pdf
    dest-uri: amqp:///archive
    dest-queue: pdf
    ack_mode: on-confirm

parameters:
  - {component: federation-upstream-set, name: overseas, value: [{upstream: us}]}

global_parameters:
  - {name: region, value: {name: eu, zones: 3}}

tests:
  - name: unpaid orders are released after half an hour
    publish: {exchange: orders, routing_key: order.create}
    expect: [{queue: order.release, after: 30m, routing_key: order.release}]
    never: [history]
  - name: a rejected order goes on
    publish: {exchange: later, headers: {attempt: 1}, expiration: 5s, delay: 3s}
    reject: order.release
    overflow: [order.delay]
    dropped: true
