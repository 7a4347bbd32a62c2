//go:build compat

package foreign

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// A crossing is one message, as its producer writes it and as the other wire must read it.
type crossing struct{ written, read message }

// cross sends the written messages, and returns the read ones at the positions that they were given.
func cross(p producer, mode, topic string, partition int, crossings []crossing) []message {
	p.t.Helper()
	var written, read []message
	for _, c := range crossings {
		c.written.Topic, c.written.Partition = topic, partition
		written = append(written, c.written)
	}
	for i, sent := range p.sendAs(mode, written...) {
		m := crossings[i].read
		m.Topic, m.Partition, m.Offset, m.Timestamp = otherName(topic), partition, sent.Offset, sent.Timestamp
		if id := sent.RocketMQ.ID; id != "" {
			m.Headers = append(slices.Clip(m.Headers), text("twinmq-id", id))
		}
		read = append(read, m)
	}
	return read
}

// otherName is the name rule: Kafka's dot is RocketMQ's percent sign.
var otherName = strings.NewReplacer(".", "%", "%", ".").Replace

func startTwin(t *testing.T) harness.Target {
	t.Helper()
	harness.SkipOnStock(t)
	return harness.StartTwinMQ(t).Target
}

func TestKafkaToRocketMQ(t *testing.T) {
	t.Parallel()
	target := startTwin(t)
	var want []message
	for partition, c := range kafkaClients {
		d := c.start(t, target)
		if partition == 0 {
			d.createTopic("orders.v1")
		}
		for _, codec := range c.codecs {
			want = append(want, cross(d.openProducer(codec), "", "orders.v1", partition%partitions, kafkaCrossings())...)
		}
	}
	for _, c := range rocketMQClients {
		d := c.start(t, target)
		d.openConsumer(subscription{topic: "orders%v1"}).expect(want)
		d.openConsumer(subscription{topic: "orders%v1", tags: "Paid"}).
			expect(only(want, func(m message) bool { return m.RocketMQ.Tag == "Paid" }))
	}
}

// Ordinary records follow the empty ones, since a client that trips on those drops the rest of its pull.
func kafkaCrossings() []crossing {
	body := []byte("body")
	return []crossing{
		{
			message{Key: []byte("gone")},
			message{Value: []byte{}, Headers: []header{text("KAFKA_TOMBSTONE", "true")}, RocketMQ: native{Keys: "gone"}},
		},
		{message{Value: []byte{}}, message{Value: []byte{}}},
		{
			message{Key: []byte("order-1"), Value: compressible, Timestamp: 1_700_000_000_123, Headers: []header{
				text("région", "Zürich 東京"), text("twinmq-tag", "Paid"), text("twinmq-id", "payment-1"),
			}},
			message{
				Value: compressible, Headers: []header{text("région", "Zürich 東京")},
				RocketMQ: native{Keys: "order-1", Tag: "Paid", ID: "payment-1"},
			},
		},
		{
			message{Key: []byte("key"), Value: body, Headers: []header{text("TwinMQ-Keys", "order-2 customer-7")}},
			message{Value: body, Headers: []header{text("KAFKA_KEY", "a2V5")}, RocketMQ: native{Keys: "order-2 customer-7"}},
		},
		{message{Key: []byte{0, 0xff}, Value: body}, message{Value: body, Headers: []header{text("KAFKA_KEY", "AP8=")}}},
		{message{Value: []byte{0, 1, 2, 0xff}}, message{Value: []byte{0, 1, 2, 0xff}}},
	}
}

func TestRocketMQToKafka(t *testing.T) {
	t.Parallel()
	target := startTwin(t)
	var want []message
	var d *driver
	for i, c := range rocketMQClients {
		d = c.start(t, target)
		d.createTopic("orders%v1")
		for _, codec := range c.codecs {
			want = append(want, cross(d.openProducer(codec), "", "orders%v1", 2*i, rocketMQCrossings())...)
		}
		want = append(want, cross(d.openProducer("none"), "batch", "orders%v1", 2*i+1, rocketMQCrossings())...)
	}
	// The client sets the born time, so only its own wire can say what it was.
	slices.SortFunc(want, byPosition)
	born := slices.SortedFunc(slices.Values(d.openConsumer(subscription{topic: "orders%v1"}).awaitPositions(want)), byPosition)
	for i := range want {
		want[i].Timestamp = born[i].Timestamp
	}
	for _, c := range kafkaClients {
		reader := c.start(t, target).openConsumer(subscription{topic: "orders.v1"})
		expectSame(t, reader.String(), sortHeaders(reader.awaitPositions(want)), sortHeaders(want))
	}
}

func rocketMQCrossings() []crossing {
	return []crossing{
		{
			message{
				Value: compressible, Headers: []header{text("région", "Zürich 東京")},
				RocketMQ: native{Tag: "Paid", Keys: "order-1 customer-7"},
			},
			message{Key: []byte("order-1 customer-7"), Value: compressible, Headers: []header{
				text("région", "Zürich 東京"), text("twinmq-tag", "Paid"),
			}},
		},
		{message{Value: []byte{0, 1, 2, 0xff}}, message{Value: []byte{0, 1, 2, 0xff}}},
		{
			message{Value: []byte("body"), Headers: []header{text("twinmq-tag", "Forged")}},
			message{Value: []byte("body"), Headers: []header{text("twinmq-property-twinmq-tag", "Forged")}},
		},
	}
}

// sortHeaders hides an order that nobody promises: Java writes properties from a hash table.
func sortHeaders(messages []message) []message {
	sorted := slices.Clone(messages)
	for i, m := range sorted {
		sorted[i].Headers = slices.SortedFunc(slices.Values(m.Headers), func(a, b header) int { return strings.Compare(a.Name, b.Name) })
	}
	return sorted
}

// What a property cannot hold is escaped or counted. It never breaks a pull, and never acts as a system property.
func TestAwkwardHeadersToRocketMQ(t *testing.T) {
	t.Parallel()
	target := startTwin(t)
	kafka := javaKafka.start(t, target)
	topic := kafka.createTopic("awkward")
	var crossings []crossing
	add := func(headers []header, properties ...header) {
		plain, body := text("plain", "kept"), []byte("body")
		crossings = append(crossings, crossing{
			message{Value: body, Headers: append(headers, plain)},
			message{Value: body, Headers: append(properties, plain)},
		})
	}
	for _, h := range []header{
		{"binary", []byte{0xff, 0, 0xfe}}, text("empty", ""), {"null", nil},
		text("smuggled", "a\x02TAGS\x01Forged"), text("b\x02TAGS", "Forged"),
		text("TAGS", "Forged"), text("KEYS", "forged"), text("UNIQ_KEY", "forged"), text("RETRY_TOPIC", "forged"),
		text("DELAY", "18"), text("TRAN_MSG", "true"), text("KAFKA_TOMBSTONE", "true"),
	} {
		add([]header{h}, escaped(0, h))
	}
	add([]header{text("again", "1"), text("again", "2")}, escaped(1, text("again", "2")), text("again", "1"))
	add([]header{{"huge", bytes.Repeat([]byte("x"), 40_000)}}, text("KAFKA_OMITTED", "1"))
	add(nil)
	want := cross(kafka.openProducer("lz4"), "", topic, 0, crossings)

	for _, c := range rocketMQClients {
		c.start(t, target).openConsumer(subscription{topic: topic}).expect(want)
	}
	for i, c := range crossings {
		want[i].Headers = c.written.Headers
	}
	kafka.openConsumer(subscription{topic: topic}).expect(want)
}

// escaped returns the property that stands for a record's header at the given index.
func escaped(index int, h header) header {
	value := base64.StdEncoding.EncodeToString([]byte(h.Name))
	if h.Value != nil {
		value += ":" + base64.StdEncoding.EncodeToString(h.Value)
	}
	return text(fmt.Sprint("KAFKA_HEADER_", index), value)
}

// A service that changes its library continues where it stopped, in either direction.
func TestOneGroupOnBothWires(t *testing.T) {
	t.Parallel()
	target := startTwin(t)
	kafka, rocketMQ := javaKafka.start(t, target), rocketMQClients[1].start(t, target)
	viaKafka := subscription{topic: kafka.createTopic("prod.orders"), group: "prod.shipping"}
	viaRocketMQ := subscription{topic: "prod%orders", group: "prod%shipping"}
	p := kafka.openProducer("zstd")

	for _, turn := range []struct {
		reader *driver
		subscription
	}{{kafka, viaKafka}, {rocketMQ, viaRocketMQ}, {kafka, viaKafka}} {
		sent := p.send(wave(viaKafka.topic, unique("turn"))...)
		for i := range sent {
			sent[i].Topic = turn.topic
		}
		c := turn.reader.openConsumer(turn.subscription)
		c.expect(sent)
		turn.reader.awaitCommitted(turn.group, sent)
		c.close()
	}
}
