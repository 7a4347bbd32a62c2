//go:build compat

package foreign

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/filtertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
)

func TestKafkaFilters(t *testing.T) {
	rlog.SetLogLevel("fatal")
	forEach(t, kafkaClients, func(t *testing.T, c client) {
		filtertest.Run(t, func(target harness.Target) filtertest.Client {
			return filtertest.Client{Join: c.start(t, target).joinFiltered, CommitsTail: c.name != "kafkajs"}
		})
	})
}

func (d *driver) joinFiltered(s filtertest.Subscription, mayFail bool) filtertest.Member {
	d.t.Helper()
	c := consumer{d, subscription{topic: s.Topic, group: s.Group}, unique("consumer")}
	d.mayFail[c.name] = mayFail
	// A client that joins its group at once may fail there.
	refusal := d.try("openConsumer", fields{"name": c.name, "topic": s.Topic, "group": s.Group, "settings": fields{"client.id": s.ClientID}}, nil)
	if refusal != nil && mayFail {
		return filtertest.Member{Received: func() []filtertest.Delivery { return nil }, Errors: refusal.Error, Leave: func() {}}
	}
	must(d.t, refusal)
	return filtertest.Member{
		Leave: c.close,
		Received: func() (deliveries []filtertest.Delivery) {
			for _, m := range c.received() {
				deliveries = append(deliveries, filtertest.Delivery{Offset: m.Offset, Value: string(m.Value)})
			}
			return deliveries
		},
		Errors: func() (shown string) {
			for _, event := range d.eventsOf(c.name, "failed") {
				shown += event.Error
			}
			return shown
		},
	}
}

// franz-go commits only what it has delivered, so Kafka's own tools would show the tail as lag.
func TestLagLeavesOutASkippedTail(t *testing.T) {
	t.Parallel()
	target := startTwin(t)
	addr, tool := target.KafkaAddr, startMQAdmin(t, target)
	kafkatest.CreateTopic(t, addr, "orders", 1)
	kafkatest.CreateTopic(t, addr, "paid", 1, "twinmq.view.of", "orders", "twinmq.view.tag", "Paid")
	records := kafkatest.Records("orders", "match", "skipped", "skipped", "skipped")
	records[0].Headers = []kgo.RecordHeader{{Key: "twinmq-tag", Value: []byte("Paid")}}
	kafkatest.Produce(t, addr, records)
	for topic, clientID := range map[string]string{"orders": "[twinmq:orders tag=Paid]", "paid": "app"} {
		group := "of-" + topic
		member := kafkatest.Client(t, addr, kgo.ClientID(clientID), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
		must(t, member.CommitRecords(t.Context(), kafkatest.Poll(t, member, 1)...))
		must(t, equal(kafkatest.Committed(t, addr, group, topic, 0), 1))
		tool.that("consumerProgress -g %s -t %s", group, topic).soonPrints(topic+" broker-a 0 4 4 0 .*", "Consume Diff Total: 0")
	}
	kafkatest.Commit(t, addr, "unfiltered", "orders", 0, 1)
	tool.that("consumerProgress -g unfiltered -t orders").prints("orders broker-a 0 4 1 3 .*")
}
