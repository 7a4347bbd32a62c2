//go:build compat

package foreign

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func TestRocketMQSends(t *testing.T) {
	forEach(t, slices.Concat(rocketMQClients, binaryHeaderClients), func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := d.createTopic(unique("sends"))
		p := d.openProducer("none")
		before := time.Now().UnixMilli()

		sent := p.send(nativeMessages(topic, 0)...)
		sent = append(sent, p.sendAs("async", nativeMessages(topic, 1)...)...)
		sent = append(sent, p.sendAs("batch", nativeMessages(topic, 2)...)...)
		// A one-way send has no receipt, so it is alone in its queue, at offset 0.
		oneWay := nativeMessages(topic, 3)[:1]
		d.call("send", fields{"name": p.name, "mode": "oneway", "messages": oneWay}, nil)
		sent = append(sent, oneWay...)
		for _, codec := range c.codecs {
			large := message{Topic: topic, Value: compressible, RocketMQ: native{Tag: codec}}
			sent = append(sent, d.openProducer(codec).send(large)...)
		}

		for _, m := range d.openConsumer(subscription{topic: topic}).expect(sent) {
			if m.Timestamp < before || m.RocketMQ.StoreTime < m.Timestamp || m.RocketMQ.StoreTime > time.Now().UnixMilli() {
				t.Errorf("sent from %d on, but stored at %d: %s", before, m.RocketMQ.StoreTime, m.describe())
			}
			arrivedCompressed := m.RocketMQ.StoredSize < len(m.Value)
			if bytes.Equal(m.Value, compressible) && arrivedCompressed != (m.RocketMQ.Tag != "none") {
				t.Errorf("codec %s: %d bytes arrived in %d", m.RocketMQ.Tag, len(m.Value), m.RocketMQ.StoredSize)
			}
		}
	})
}

func nativeMessages(topic string, partition int) []message {
	return []message{
		{
			Topic: topic, Partition: partition, Value: []byte("everything"),
			Headers:  []header{text("amount", "12.50"), text("région", "Zürich 東京")},
			RocketMQ: native{Tag: "Paid", Keys: "order-1 customer-7", Flag: 42},
		},
		{Topic: topic, Partition: partition, Value: []byte("nothing but a body")},
		{Topic: topic, Partition: partition, Value: []byte{0, 1, 2, 0xff}, RocketMQ: native{Tag: "已付", Flag: -1}},
	}
}

func TestRocketMQProducerCreatesTopic(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := unique("automatic")
		d.refused("countPartitions", fields{"topic": topic}, "Can not find Message Queue")
		sent := d.openProducer("none").send(message{Topic: topic, Partition: anyPartition, Value: []byte("first")})
		d.awaitRoute(topic) // with the producer's four queues
		d.openConsumer(subscription{topic: topic}).expect(sent)
	})
}

// Stock's 4 MiB limit on a body is above Kafka's on a batch, and above what one pull usually carries.
func TestRocketMQLargestBody(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := d.createTopic(unique("large"))
		sent := d.openProducer("none").send(
			message{Topic: topic, Value: bytes.Repeat([]byte{7}, 4<<20)},
			message{Topic: topic, Value: []byte("behind it")})
		d.openConsumer(subscription{topic: topic}).expect(sent)
	})
}
