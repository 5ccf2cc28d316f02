// Package topology is Warren's model of a RabbitMQ broker: the objects on it, the spec that says which of them should
// exist, and the findings that checks report about either. It does no I/O.
package topology
