# Any delay up to a day, to the second, with no plugin. The publisher sets the header delay-K for each bit K of the
# number of seconds; in Go, the package delay does that.
vhost: ${VHOST:-/}

exchanges:
  - {name: notifications, type: topic}

queues:
  - {name: notifications.email, type: quorum}
  - {name: notifications.sms, type: quorum}

bindings:
  - {exchange: notifications, queue: notifications.email, routing_key: "email.#"}
  - {exchange: notifications, queue: notifications.sms, routing_key: "sms.#"}

delays:
  - name: reminders
    up_to: ${UP_TO:-24h}
    resolution: ${RESOLUTION:-1s}
    to: {exchange: notifications}

tests:
  - name: a reminder comes at the time asked for, under its own key
    publish: {exchange: reminders, routing_key: email.welcome, delay: "${DELAY:-90s}"}
    expect: [{queue: notifications.email, after: "${DELAY:-90s}", routing_key: email.welcome}]
    never: [notifications.sms]
  - name: with no header it comes at once
    publish: {exchange: reminders, routing_key: sms.code}
    expect: [{queue: notifications.sms, after: 0s}]
