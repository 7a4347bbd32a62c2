package broker_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func (n *node) sendBack(topic string, offset int64, level, limit int) error {
	return n.SendBack(n.t.Context(), broker.SendBack{
		Group: "ship", MessageID: n.Topic(topic).Queues[0].MessageID(offset), DelayLevel: level, MaxReconsumeTimes: limit, OriginMessageID: "ORIGIN" + topic,
	})
}

func TestRetriesBackOffOnAlternatingWiresAndEndWhole(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders.v1", 1, nil)
	must(t, n.SetGroupSettings(t.Context(), "ship", broker.GroupSettings{MaxRetries: 2, RetryQueues: 1}))
	failing := withHeaders("failing", "binary", "\x00\x01", "a", "1", "a", "2", "twinmq-id", "ID")
	failing.Key = []byte{0xFF}
	_, err := n.store("orders.v1", 0, gzipped(t, batchOf(kafka.NoProducer, 1000, withHeaders("fine"), failing, withHeaders("fine"))))
	must(t, errors.Join(err, n.sendBack("orders.v1", 1, 0, -1)))
	n.restart()
	n.awaitEnd(".RETRY.ship", 1, 100*time.Millisecond)
	second := n.clock.Now().UnixMilli()
	n.act(".RETRY.ship", withHeaders("", "twinmq-source", ".RETRY.ship:0:0"))
	n.kill()
	n.awaitEnd(".RETRY.ship", 2, 100*time.Millisecond)
	retries := n.pull(".RETRY.ship", 32, nil)
	if retries[0].StoreTime < epoch.UnixMilli()+10_000 || retries[1].StoreTime < second+30_000 {
		t.Fatalf("the retries came at %d and %d", retries[0].StoreTime, retries[1].StoreTime)
	}
	must(t, n.sendBack(".RETRY.ship", 1, 0, -1))
	n.eachRecovery(func() {
		dead := n.pull(".DLQ.ship", 32, nil)
		properties := mapOf(dead[0].Properties.All())
		equal(t, "the dead letter", fmt.Sprintln(len(dead), dead[0].ReconsumeTimes, properties["RETRY_TOPIC"], properties["ORIGIN_MESSAGE_ID"], properties["UNIQ_KEY"]),
			"1 3 orders%v1 ORIGINorders.v1 ID\n")
		records, err := n.fetch(".DLQ.ship", 0, 0)
		must(t, err)
		var headers []string
		for name, value := range records[0].Headers.All() {
			headers = append(headers, string(name)+"="+string(value))
		}
		equal(t, "the record", fmt.Sprintf("%q %s %q", records[0].Key, records[0].Value, headers), `"\xff" failing `+
			`["binary=\x00\x01" "a=1" "a=2" "twinmq-id=ID" "twinmq-born-at=1000" "twinmq-origin-topic=orders.v1" "twinmq-reconsume-times=3"]`)
	})
}

func TestLargestNativeMessageCanBeRetriedAndDeadLettered(t *testing.T) {
	n := newNode(t, broker.Options{})
	name := strings.Repeat("t", 127)
	n.create(name, 1, nil)
	properties := propertiesOf("big", strings.Repeat("p", rocketmq.MaxPropertiesSize-broker.PropertyRoom-5))
	n.send(name, broker.Message{Body: make([]byte, 4<<20), Codec: broker.BodyLZ4, Flag: 7, BornTime: 42, Properties: properties})
	must(t, n.sendBack(name, 0, 1, 1))
	n.awaitEnd(".RETRY.ship", 1, 100*time.Millisecond)
	// An ordered consumer sends the retry itself, with more properties still.
	retry := n.pull(".RETRY.ship", 1, nil)[0]
	retry.Properties = rocketmq.AppendProperty(retry.Properties, "RECONSUME_TIME", "1")
	n.send(".RETRY.ship", retry)
	must(t, n.sendBack(".RETRY.ship", 1, 0, 1))
	dead := n.pull(".DLQ.ship", 1, nil)[0]
	equal(t, "the dead letter", fmt.Sprint(len(dead.Body), dead.Codec, dead.Flag, dead.BornTime, dead.ReconsumeTimes), "4194304 2 7 42 2")
	if big, _ := dead.Properties.Get("big"); len(big) != len(properties)-5 || len(dead.Properties) > rocketmq.MaxPropertiesSize {
		t.Fatalf("the properties have %d bytes", len(dead.Properties))
	}
}

func TestGroupPoliciesAndExpiredSources(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, map[string]string{"retention.ms": "7200000"})
	n.produce("orders", "a")
	must(t, n.SetGroupSettings(t.Context(), "ship", broker.GroupSettings{MaxRetries: 16}))
	must(t, n.sendBack("orders", 0, 0, -1))
	equal(t, "the timers of a group without retries", n.deferrals().Timers, 0)

	must(t, n.SetGroupSettings(t.Context(), "ship", broker.GroupSettings{MaxRetries: 16, RetryQueues: 1, Backoff: []int64{3_600_000}}))
	n.restart()
	must(t, n.sendBack("orders", 0, 0, -1))
	own := batchOf(kafka.Producer{ID: 1}, 0, withHeaders("", "twinmq-source", "orders:0:0", "twinmq-delay", "0s"))
	_, err := n.store(".RETRY.ship", 0, own)
	must(t, err)
	n.awaitEnd(".RETRY.ship", 2, 500*time.Millisecond)
	retries := n.pull(".RETRY.ship", 32, nil)
	equal(t, "whether the group's back-off held", retries[1].StoreTime >= epoch.UnixMilli()+3_600_000, true)

	n.clock.Advance(2 * time.Hour)
	n.advanceUntil("the source expires", time.Second, func() bool { return n.startOf("orders") == 1 })
	if err := n.sendBack("orders", 0, 0, -1); !errors.Is(err, broker.ErrUnknownMessage) || !strings.Contains(err.Error(), "expired") {
		t.Fatalf("sending back an expired message gives %v", err)
	}
	_, err = n.store(".RETRY.ship", 0, own)
	must(t, err) // a repeat of what was accepted
	must(t, n.DeleteGroupFrom(t.Context(), broker.Kafka, "ship"))
	n.eachRecovery(func() { equal(t, "a deleted group's back-off", len(n.GroupSettings("ship").Backoff), 0) })
}
