# A job that its consumer rejects, without requeueing, comes back after a pause with its routing key intact.
# The consumer counts the attempts in the x-death header. To give up, it publishes the job to jobs.failed and acknowledges it.
vhost: ${VHOST:-/}

exchanges:
  - {name: jobs, type: topic}

queues:
  # Classic, because a job that passed a quorum queue's delivery limit would not come back: see docs/delays.md.
  - name: jobs.work
    type: classic
    dead_letter: {exchange: jobs.retry}
  - name: jobs.failed

bindings:
  - {exchange: jobs, queue: jobs.work, routing_key: "job.#"}

delays:
  - name: jobs.retry
    after: ${PAUSE:-30s}
    to: {queue: jobs.work}

tests:
  - name: a rejected job comes back after the pause
    publish: {exchange: jobs, routing_key: job.resize}
    reject: [jobs.work]
    expect:
      - {queue: jobs.work, after: 0s}
      - {queue: jobs.work, after: "${PAUSE:-30s}", routing_key: job.resize}
