# A TTL can come from a policy, from the queue and from the message. The smallest wins.
vhost: ${VHOST:-/}

policies:
  - name: ttl
    pattern: ^ttl\.
    apply_to: queues
    definition:
      message-ttl: ${POLICY_TTL:-8s}
      dead-letter-exchange: expired
    allow: [policy-overridden]

exchanges:
  - {name: expired, type: fanout}

queues:
  - name: ttl.policy
  - name: ttl.shorter
    message_ttl: ${SHORT_TTL:-4s}
  - name: ttl.longer
    message_ttl: ${LONG_TTL:-1m}
    allow: [argument-overridden]
  - name: expired

bindings:
  - {exchange: expired, queue: expired}

tests:
  - name: the policy's TTL applies
    publish: {exchange: "", routing_key: ttl.policy}
    expect: [{queue: expired, after: "${POLICY_TTL:-8s}"}]
  - name: a shorter TTL of the queue wins
    publish: {exchange: "", routing_key: ttl.shorter}
    expect: [{queue: expired, after: "${SHORT_TTL:-4s}"}]
  - name: a longer one loses
    publish: {exchange: "", routing_key: ttl.longer}
    expect: [{queue: expired, after: "${POLICY_TTL:-8s}"}]
  - name: a shorter expiration of the message beats both
    publish: {exchange: "", routing_key: ttl.shorter, expiration: "${EXPIRATION:-2s}"}
    expect: [{queue: expired, after: "${EXPIRATION:-2s}"}]
