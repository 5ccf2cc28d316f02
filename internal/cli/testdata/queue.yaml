vhost: ${VHOST}
queues: [{name: work}]
