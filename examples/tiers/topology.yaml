# A few fixed delays, for back-off. The publisher picks one with the header "delay".
vhost: ${VHOST:-/}

queues:
  - {name: webhooks.send, type: quorum}

delays:
  - name: webhooks.backoff
    after:
      - ${FIRST:-10s}
      - ${SECOND:-1m}
      - ${THIRD:-5m}
    to: {queue: webhooks.send}

tests:
  - name: the header picks the tier
    publish: {exchange: webhooks.backoff, routing_key: customer.42, headers: {delay: "${THIRD:-5m}"}}
    expect: [{queue: webhooks.send, after: "${THIRD:-5m}", routing_key: customer.42}]
  - name: no header takes the first tier
    publish: {exchange: webhooks.backoff}
    expect: [{queue: webhooks.send, after: "${FIRST:-10s}"}]
  - name: so does an unknown one
    publish: {exchange: webhooks.backoff, headers: {delay: soon}}
    expect: [{queue: webhooks.send, after: "${FIRST:-10s}"}]
