//go:build compat

package foreign

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
)

type foundMessage struct {
	Message  message
	OffsetID string
}

func byKey(topic, key string) fields {
	return fields{"topic": topic, "key": key, "limit": 32, "from": 0, "to": int64(math.MaxInt64)}
}

func amended(query fields, name string, value any) fields {
	query[name] = value
	return query
}

// find repeats a look-up until it gives as many messages as are wanted, since stock indexes a moment
// after it stores, and requires that they are those.
func (d *driver) find(query fields, want ...message) (found []foundMessage) {
	d.t.Helper()
	d.await(fmt.Sprint("the look-up ", query), func() error {
		if err := d.try("findByKey", query, &found); err != nil {
			return err
		}
		return equal(len(found), len(want))
	})
	got := make([]message, len(found))
	for i := range found {
		got[i] = found[i].Message
	}
	expectSame(d.t, fmt.Sprint(d.client.name, " ", query), got, want)
	return found
}

// expectLookups finds each message by its unique id, and then by the offset id that came with it.
func (d *driver) expectLookups(messages []message) {
	d.t.Helper()
	for _, m := range messages {
		byID := d.find(amended(byKey(m.Topic, m.RocketMQ.ID), "unique", true), m)[0]
		var viewed foundMessage
		d.call("findByOffsetId", fields{"topic": m.Topic, "offsetId": byID.OffsetID}, &viewed)
		expectSame(d.t, "the message "+byID.OffsetID, []message{viewed.Message}, []message{m})
	}
}

func TestLookups(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		var broker *harness.TwinMQ
		var target harness.Target
		if harness.IsStock() {
			target = c.broker(t)
		} else {
			broker = harness.StartTwinMQ(t, "--segment-size", "32MiB")
			target = broker.Target
		}
		d := c.start(t, target)
		topic, other := unique("orders"), unique("refunds")
		for _, name := range []string{topic, other} {
			rocketmqtest.CreateTopic(t, target, name, admin.WithReadQueueNums(partitions), admin.WithWriteQueueNums(partitions))
			d.awaitRoute(name)
		}
		p := d.openProducer("zlib")
		keyed := func(topic string, partition int, keys string, value []byte) message {
			return message{Topic: topic, Partition: partition, Value: value, RocketMQ: native{Tag: "Paid", Keys: keys}}
		}
		p.send(keyed(other, 0, "o-1", []byte("in another topic")))
		early := p.send(keyed(topic, 0, "o-1 user-7", compressible), keyed(topic, 1, "o-2 user-7", []byte("second")))
		early = append(early, p.sendAs("batch", keyed(topic, 2, "o-3", []byte("in")), keyed(topic, 2, "o-1", []byte("a batch")))...)
		between := d.find(byKey(topic, "o-1"), early[0], early[3])[1].Message.RocketMQ.StoreTime + 1
		d.await("the clock to move on", func() error { return equal(time.Now().UnixMilli() > between, true) })
		late := p.send(keyed(topic, 2, "o-1", []byte("late")))
		if broker != nil {
			late = append(late, sendFromKafka(t, target, topic))
		}

		check := func() {
			d.expectLookups(slices.Concat(early, late))
			d.find(byKey(topic, "user-7"), early[0], early[1])
			d.find(byKey(topic, "o-1"), slices.Concat(early[:1], early[3:], late)...)
			d.find(amended(byKey(topic, "o-1"), "limit", 1), late[len(late)-1])
			d.refused("findByKey", byKey(topic, "o-"), "no message")
			awaitResult(d, "listOffset", fields{"topic": topic, "partition": 2, "at": "time", "timestamp": between}, int64(2))
			if broker != nil {
				d.find(amended(byKey(topic, "o-1"), "to", between-1), early[0], early[3])
				d.find(amended(byKey(topic, "o-1"), "from", between), late...)
				d.refused("findByKey", byKey(topic, late[0].RocketMQ.ID), "no message")
			}
		}
		check()
		if broker == nil {
			return
		}
		broker.Kill()
		broker.Start()
		check()

		// A clean stop writes the index, so that there is one to lose.
		broker.Stop()
		index := filepath.Join(broker.DataDir, "index")
		if runs, _ := os.ReadDir(index); len(runs) == 0 {
			t.Fatalf("%s holds no file", index)
		}
		must(t, os.RemoveAll(index))
		broker.Start()
		check()
	})
}

// sendFromKafka returns the record as a RocketMQ client must find it.
func sendFromKafka(t *testing.T, target harness.Target, topic string) message {
	t.Helper()
	record := &kgo.Record{Topic: topic, Partition: 3, Value: []byte("from Kafka"), Headers: []kgo.RecordHeader{
		{Key: "twinmq-keys", Value: []byte("o-1 o-9")}, {Key: "twinmq-id", Value: []byte("payment-9")},
	}}
	kafkatest.Produce(t, target.KafkaAddr, []*kgo.Record{record})
	return message{Topic: topic, Partition: 3, Value: record.Value, RocketMQ: native{Keys: "o-1 o-9", ID: "payment-9"}}
}
