//go:build compat

package foreign

import (
	"slices"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// A client is one library, and what it can do. Versions are pinned beside each driver's source.
type client struct {
	name     string
	launch   launcher
	rocketMQ bool
	codecs   []string
	// refusesNullHeaders is set for a producer that refuses a null header value.
	refusesNullHeaders bool
	javaProperties     []string
}

var (
	kafkaCodecs    = []string{"none", "gzip", "snappy", "lz4", "zstd"}
	rocketMQCodecs = []string{"none", "zlib", "lz4", "zstd"}

	javaKafka      = client{name: "kafka-clients", launch: java("kafka", "kafka", "KafkaDriver"), codecs: kafkaCodecs}
	confluentKafka = client{name: "confluent-kafka", launch: python("confluent_kafka_driver.py"), codecs: kafkaCodecs}
	kafkaClients   = []client{
		javaKafka,
		confluentKafka,
		{name: "kafka-python", launch: python("kafka_python_driver.py"), codecs: kafkaCodecs, refusesNullHeaders: true},
		{name: "kafkajs", launch: node, codecs: []string{"none", "gzip"}, refusesNullHeaders: true},
	}
	rocketMQClients = []client{
		{name: "rocketmq-4.9", launch: java("rocketmq4", "rocketmq", "RocketMQDriver"), rocketMQ: true, codecs: rocketMQCodecs},
		{name: "rocketmq-5", launch: java("rocketmq5", "rocketmq", "RocketMQDriver"), rocketMQ: true, codecs: rocketMQCodecs},
	}
	// binaryHeaderClients use remoting's own header codec in place of JSON.
	binaryHeaderClients = []client{binaryHeaders(rocketMQClients[0]), binaryHeaders(rocketMQClients[1])}
	allClients          = slices.Concat(rocketMQClients, kafkaClients)
)

func binaryHeaders(c client) client {
	c.name += "-binary"
	return c.with("rocketmq.serialize.type=ROCKETMQ")
}

func (c client) with(javaProperty string) client {
	c.javaProperties = append(slices.Clip(c.javaProperties), javaProperty)
	return c
}

// rebalancingOften is for consumers that wait for a queue lock, whose release nobody announces.
func (c client) rebalancingOften() client {
	return c.with("rocketmq.client.rebalance.waitInterval=500")
}

// rebalancingOnNotice leaves the broker's notice as the only cause of a rebalance within a test's patience.
func (c client) rebalancingOnNotice() client {
	return c.with("rocketmq.client.rebalance.waitInterval=3600000")
}

// broker returns a broker for the client's wire: a new TwinMQ, or the real one.
func (c client) broker(t *testing.T) harness.Target {
	t.Helper()
	if c.rocketMQ {
		return harness.RocketMQ(t)
	}
	return harness.Kafka(t)
}

func (c client) address(target harness.Target) string {
	if c.rocketMQ {
		return target.NamesrvAddr
	}
	return target.KafkaAddr
}
