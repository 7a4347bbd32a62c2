//go:build compat

package foreign

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
)

// Delays, mixed batches, half messages, retries and forwarding, each across a kill.
func TestHeaders(t *testing.T) {
	forEach(t, kafkaClients, func(t *testing.T, c client) {
		headertest.Run(t, func(target harness.Target) headertest.Client {
			d := c.start(t, target)
			return headertest.Client{Send: d.openProducer("gzip").sendRecords, Consume: d.consumeRecords}
		})
	})
}

func (p producer) sendRecords(records []*kgo.Record) error {
	messages := make([]message, len(records))
	for i, record := range records {
		messages[i] = message{Topic: record.Topic, Key: record.Key, Value: record.Value}
		if !record.Timestamp.IsZero() {
			messages[i].Timestamp = record.Timestamp.UnixMilli()
		}
		for _, h := range record.Headers {
			messages[i].Headers = append(messages[i].Headers, header{h.Key, h.Value})
		}
	}
	var receipts []struct{ Offset int64 }
	err := p.try("send", fields{"name": p.name, "messages": messages}, &receipts)
	for i, receipt := range receipts {
		records[i].Offset = receipt.Offset
	}
	return err
}

func (d *driver) consumeRecords(group, topic string, fromEnd bool) (received func() []*kgo.Record) {
	s := subscription{group: group, topic: topic}
	if fromEnd {
		s.settings = map[string]string{"auto.offset.reset": "latest"}
	}
	c := d.openConsumer(s)
	return func() (records []*kgo.Record) {
		must(d.t, d.failure())
		for _, m := range c.received() {
			record := &kgo.Record{
				Topic: m.Topic, Partition: int32(m.Partition), Offset: m.Offset, Timestamp: time.UnixMilli(m.Timestamp), Key: m.Key, Value: m.Value,
			}
			for _, h := range m.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
			}
			records = append(records, record)
		}
		return records
	}
}
