//go:build compat

package foreign

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaRecords(t *testing.T) {
	forEach(t, kafkaClients, func(t *testing.T, c client) {
		target := c.broker(t)
		d := c.start(t, target)
		topic := d.createTopic(unique("records"))
		var sent []message
		for _, codec := range c.codecs {
			records := awkwardRecords(topic, c)
			records = append(records, message{Topic: topic, Key: []byte(codec), Value: compressible})
			sent = append(sent, d.openProducer(codec).send(records...)...)
		}
		d.openConsumer(subscription{topic: topic}).expect(sent)
		expectCodecsUsed(t, target.KafkaAddr, topic, len(sent))
	})
}

// awkwardRecords keeps repeated header names side by side, which is the only order that kafkajs can write.
func awkwardRecords(topic string, c client) []message {
	records := []message{
		{Key: []byte("plain"), Value: []byte("value"), Timestamp: time.Now().Add(-time.Minute).UnixMilli()},
		{Value: []byte("null key")},
		{Key: []byte("null value")},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte{0, 0xff}, Value: []byte{0xff, 0, 1, 2}, Headers: []header{
			text("region", "Zürich"), text("twice", "1"), text("twice", "2"), text("empty", ""), {"binary", []byte{0, 1, 2, 0xff}},
		}},
	}
	if !c.refusesNullHeaders {
		records = append(records, message{Headers: []header{{"null", nil}}})
	}
	for i := range records {
		records[i].Topic = topic
	}
	return records
}

// expectCodecsUsed looks at the stored batches, because a client that misses an old API version
// drops compression and idempotence without a word. A compressible record's key names its codec.
func expectCodecsUsed(t *testing.T, address, topic string, count int) {
	t.Helper()
	witness, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(topic))
	must(t, err)
	defer witness.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for count > 0 {
		fetches := witness.PollFetches(ctx)
		must(t, fetches.Err())
		for _, record := range fetches.Records() {
			count--
			if record.ProducerID < 0 {
				t.Errorf("offset %d has no producer id", record.Offset)
			}
			codec := kafkaCodecs[record.Attrs.CompressionType()]
			if bytes.Equal(record.Value, compressible) && codec != string(record.Key) {
				t.Errorf("a batch meant to use %s used %s", record.Key, codec)
			}
		}
	}
}

func TestKafkaProducerCreatesTopic(t *testing.T) {
	forEach(t, kafkaClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := unique("automatic")
		sent := d.openProducer("none").send(message{Topic: topic, Value: []byte("first")})
		d.openConsumer(subscription{topic: topic}).expect(sent)
	})
}
