# For brokers that already use the delayed-message plugin, which holds a message for the milliseconds in its x-delay
# header. The plugin is unmaintained and does not run on RabbitMQ 4.3; ../ladder does the same without it.
vhost: ${VHOST:-/}

exchanges:
  - name: scheduled
    type: x-delayed-message
    arguments: {x-delayed-type: topic}

queues:
  - name: scheduled.email

bindings:
  - {exchange: scheduled, queue: scheduled.email, routing_key: "email.#"}

tests:
  - name: the exchange holds the message
    publish: {exchange: scheduled, routing_key: email.welcome, delay: "${DELAY:-90s}"}
    expect: [{queue: scheduled.email, after: "${DELAY:-90s}"}]
