// Package reconcile makes a RabbitMQ broker match a spec.
//
// [Connect] describes the broker, [Broker.Plan] shows the difference without writing, and [Broker.Apply] removes it.
// A change that could lose messages is blocked until a [topology.Consent] names it. [NewPlan] and [Diff] are the same
// planner with no broker.
package reconcile
