//go:build compat

package foreign

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
)

func TestMQAdminOnKafkaTraffic(t *testing.T) {
	harness.SkipOnStock(t)
	t.Parallel()
	started := time.Now()
	broker := harness.StartTwinMQ(t, "--segment-size", "32MiB")
	admin := startMQAdmin(t, broker.Target)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "pay.v1", 1)
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("pay.v1", "a", "b", "c"))
	member := kafkatest.Client(t, broker.KafkaAddr, kgo.ClientID("ledger-1"), kgo.ConsumerGroup("ledger.eu"), kgo.ConsumeTopics("pay.v1"),
		kgo.DisableAutoCommit())
	must(t, member.CommitRecords(t.Context(), kafkatest.Poll(t, member, 3)[1]))

	const topic, group = "pay%v1", "ledger%eu"
	progress := func(committed int) []string {
		t.Helper()
		return admin.that("consumerProgress -g %s", group).prints(fmt.Sprintf("%s broker-a 0 3 %d %d 0 (?:N/A|%s)", topic, committed, 3-committed, shownTime))
	}
	expectTimes(t, started, progress(2)...)
	admin.that("consumerProgress").prints(group + ` 1 \S+ PULL \d+ 1`)
	admin.that("consumerConnection -g %s", group).prints(`ledger-1 127\.0\.0\.1 OTHER \S+`)
	admin.that("statsAll -t %s", topic).prints(topic + " " + group + ` 1 \S+ \S+ 3 2`)
	admin.that("brokerStatus -b %s", broker.BrokerAddr).prints("msgPutTotalTodayNow : 3", "msgGetTotalTodayNow : 3")
	admin.that("resetOffsetByTime -g %s -t %s -s 0", group, topic).fails("Kafka consumers hold the group")
	admin.that("deleteSubGroup -b %s -g %s -r true", broker.BrokerAddr, group).fails("Kafka consumers hold the group")
	admin.that("updateSubGroup -b %s -g %s -a false", broker.BrokerAddr, group).fails("notifyConsumerIdsChangedEnable would have no effect")
	progress(2)

	member.Close()
	admin.that("consumerConnection -g %s", group).soonFails("not online")
	admin.that("resetOffsetByTime -g %s -t %s -s 0", group, topic).prints("broker-a 0 0")
	admin.that("updateSubGroup -b %s -g %s -r 5", broker.BrokerAddr, group).prints("create subscription group to .* success.")
	broker.Kill()
	broker.Start()
	progress(0)
	must(t, equal(kafkatest.Committed(t, broker.KafkaAddr, "ledger.eu", "pay.v1", 0), 0))
	admin.that("getConsumerConfig -g %s", group).prints("retryMaxTimes = 5")

	runLookupPage(t, admin, broker.Target)
}

// runLookupPage runs the page's command lines on the messages that its examples send.
func runLookupPage(t *testing.T, admin mqadmin, target harness.Target) {
	t.Helper()
	kafkatest.CreateTopic(t, target.KafkaAddr, "orders", 1)
	kafkatest.Produce(t, target.KafkaAddr, []*kgo.Record{{Topic: "orders", Value: []byte("paid"), Headers: []kgo.RecordHeader{
		{Key: "twinmq-keys", Value: []byte("o-1 user-7")}, {Key: "twinmq-id", Value: []byte("payment-1")},
	}}})
	shipped := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr),
		rocketmqtest.Message("orders", 0, "shipped").WithKeys([]string{"o-1", "parcel-3"}))
	wanted := map[string][]string{
		"queryMsgByKey":       {"payment-1 0 0.*", shipped.MsgID + " 0 1.*"},
		"queryMsgByUniqueKey": {`Keys: \[o-1 user-7\]`},
		"queryMsgByOffset":    {"Message Body: shipped", "OffsetID: " + shipped.OffsetMsgID},
		"queryMsgById":        {"Message Body: shipped"},
		"printMsg":            {"MSGID: payment-1 .* BODY: paid", "MSGID: " + shipped.MsgID + " .* BODY: shipped"},
	}
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "lookup.md"))
	must(t, err)
	for line := range strings.Lines(string(page)) {
		if command, found := strings.CutPrefix(line, "mqadmin "); found {
			command, _, _ = strings.Cut(strings.ReplaceAll(command, "OFFSET_ID", shipped.OffsetMsgID), " # ")
			name := strings.Fields(command)[0]
			admin.that("%s", command).prints(wanted[name]...)
			delete(wanted, name)
		}
	}
	if len(wanted) > 0 {
		t.Fatalf("the page does not show %v", wanted)
	}
}

// Each kind of consumer learns of a reset in its own way, and all commit five times a second. The
// push consumer of 5.x is in TestMQAdmin.
func TestMQAdminResetsRunningConsumers(t *testing.T) {
	harness.SkipOnStock(t) // it moves only one member of a broadcast group, and lets a stale commit undo a reset
	t.Parallel()
	target := harness.RocketMQ(t)
	admin := startMQAdmin(t, target)
	old, current := rocketMQClients[0].rebalancingOften().start(t, target), rocketMQClients[1].rebalancingOften().start(t, target)
	topic := current.createTopic(unique("orders"))
	sent := current.openProducer("none").send(wave(topic, "first")...)
	everyone := unique("group")
	consumers := []consumer{
		old.openConsumer(subscription{topic: topic}),
		current.openConsumer(subscription{topic: topic, mode: "pull"}),
		current.openConsumer(subscription{topic: topic, mode: "orderly"}),
		old.openConsumer(subscription{topic: topic, mode: "broadcast", group: everyone}),
		current.openConsumer(subscription{topic: topic, mode: "broadcast", group: everyone}),
	}
	for _, c := range consumers {
		c.expect(sent)
		if c.mode != "broadcast" {
			c.awaitCommitted(c.group, sent)
		}
	}
	for _, c := range consumers[:4] {
		admin.that("resetOffsetByTime -g %s -t %s -s 0", c.group, topic).prints(rows(func(queue int) string { return fmt.Sprint("broker-a ", queue, " 0") })...)
	}
	for _, c := range consumers {
		c.await("all messages again at "+c.String()+" "+c.mode, func() error { return equal(len(c.received()) >= 2*len(sent), true) })
		if c.mode != "broadcast" {
			c.awaitCommitted(c.group, sent)
		}
		expectSame(t, c.String(), c.received(), slices.Concat(sent, sent))
	}
}
