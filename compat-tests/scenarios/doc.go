// Package scenarios drives the built binary with unmodified Go clients, one short case per feature.
//
// A scenario that gets its broker from harness.Kafka or harness.RocketMQ must also pass against the
// real broker, with COMPAT_TARGET=stock. One that needs TwinMQ itself is skipped there.
package scenarios
