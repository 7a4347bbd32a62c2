//go:build compat

package foreign

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
)

// operations is one broker with a topic, a producer and a group, as an operator finds it. The steps
// build on each other.
type operations struct {
	mqadmin
	target       harness.Target
	started      time.Time
	clients      *driver
	producer     producer
	consumer     consumer
	topic, group string
	// first and second are waves of five messages to each queue, stored before and after between.
	first, second []message
	between       int64
}

// The broker is the test's own also on stock, since some commands concern all its topics.
func TestMQAdmin(t *testing.T) {
	t.Parallel()
	o := &operations{started: time.Now(), topic: "orders", group: "ship"}
	if harness.IsStock() {
		o.target = harness.StartRocketMQ(t, harness.StockOptions{
			Heap: "1g", JVMFlags: []string{"-XX:TieredStopAtLevel=1"}, Settings: map[string]string{"brokerFastFailureEnable": "false"},
		}).Target
	} else {
		o.target = harness.StartTwinMQ(t, "--segment-size", "32MiB").Target
	}
	o.mqadmin, o.clients = startMQAdmin(t, o.target), rocketMQClients[1].rebalancingOften().start(t, o.target)
	for _, step := range []func(){
		o.createTopicAndGroup, o.sendMessages, o.showClients, o.findMessages, o.showTraffic, o.resetRunningGroup,
		o.resetStoppedGroup, o.showDelayLevels, o.changePermissions, o.deleteTopicAndGroup,
	} {
		step()
	}
}

func (o *operations) createTopicAndGroup() {
	o.that("updateTopic -c DefaultCluster -t %s -r 4 -w 4", o.topic).prints("create topic to " + o.target.BrokerAddr + " success.")
	o.that("topicRoute -t %s -l", o.topic).soonPrints(`DefaultCluster broker-a \{0=` + o.target.BrokerAddr + `\} 4 4 6`)
	o.that("topicList").prints(o.topic, "SCHEDULE_TOPIC_XXXX")
	o.that(`updateSubGroup -c DefaultCluster -g %s -r 3 -p {"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[100,200]}}`, o.group).
		prints("create subscription group to " + o.target.BrokerAddr + " success.")
	o.that("getConsumerConfig -g %s", o.group).prints("retryMaxTimes = 3", "consumeBroadcastEnable= false|consumeBroadcastEnable = false", `.*next=\[100, 200\].*`)
	o.that("getBrokerConfig -b %s", o.target.BrokerAddr).prints("brokerName = broker-a", "brokerClusterName = DefaultCluster",
		"flushDiskType = ASYNC_FLUSH", "maxMessageSize = 4194304", "transactionCheckMax = 15", "transactionTimeOut = 6000",
		"messageDelayLevel = 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
		"listenPort = "+o.target.BrokerAddr[strings.LastIndex(o.target.BrokerAddr, ":")+1:])
}

func (o *operations) sendMessages() {
	tagged := func(label string) []message {
		messages := wave(o.topic, label)
		for i := range messages {
			messages[i].RocketMQ = native{Tag: "Paid", Keys: fmt.Sprintf("%s-%d", label, i)}
		}
		return messages
	}
	o.producer = o.clients.openProducer("none")
	o.first = o.producer.send(tagged("first")...)
	o.between = time.Now().UnixMilli() + 1
	o.await("the clock to move on", func() error { return equal(time.Now().UnixMilli() > o.between, true) })
	o.consumer = o.clients.openConsumer(subscription{topic: o.topic, group: o.group, tags: "Paid"})
	o.second = o.producer.send(tagged("second")...)
	o.consumer.expect(slices.Concat(o.first, o.second))
	expectTimes(o.t, o.started, o.that("topicStatus -t %s", o.topic).prints(rows(func(queue int) string {
		return fmt.Sprintf("broker-a %d 0 10 %s", queue, shownTime)
	})...)...)
	expectTimes(o.t, o.started, o.expectProgress(10, 10)...)
}

// expectProgress returns the column #LastTime.
func (o *operations) expectProgress(end, committed int) []string {
	o.t.Helper()
	return o.that("consumerProgress -g %s", o.group).soonPrints(append(rows(func(queue int) string {
		return fmt.Sprintf(`%s broker-a %d %d %d %d \d+ (?:N/A|%s)`, o.topic, queue, end, committed, end-committed, shownTime)
	}), fmt.Sprint("Consume Diff Total: ", partitions*(end-committed)))...)
}

func (o *operations) showClients() {
	const connection = ` 127\.0\.0\.1:\d+ JAVA V5_5_0`
	o.that("producerConnection -g %s -t %s", o.producer.name, o.topic).soonPrints(`0001 \S+@` + o.producer.name + `-\d+` + connection)
	id := o.that("consumerConnection -g %s", o.group).prints(`(\S+@`+o.consumer.name+`-\d+)`+connection, o.topic+" Paid",
		"ConsumeType: CONSUME_PASSIVELY", "MessageModel: CLUSTERING", "ConsumeFromWhere: CONSUME_FROM_FIRST_OFFSET")[0]
	o.that("consumerStatus -g %s", o.group).prints("1 "+id+` V5_5_0 \d+/`+id, "Same subscription in the same group of consumer", "Rebalance OK")
	o.that("consumerStatus -g %s -i %s -s", o.group, id).prints(append(rows(func(queue int) string {
		return fmt.Sprintf("%s broker-a %d 10", o.topic, queue)
	}), "#Consumer jstack#")...)
	o.that("consumerStatus -g %s -i nobody", o.group).fails("online")
	o.that("consumerProgress").prints(o.group + ` 1 V5_5_0 PUSH CLUSTERING \d+ 0`)
	o.that("consumerProgress -g %s -s true", o.group).prints(o.topic + " broker-a 0 10 10 " + strings.Split(id, "@")[0] + " 0 0 " + shownTime)
	o.that("topicList -c").prints("DefaultCluster " + o.topic + " " + o.group)
}

func (o *operations) showTraffic() {
	// Stock samples these, and counts what it writes for itself too.
	const rate = `(\d+\.\d+)`
	cluster := `DefaultCluster broker-a 0 ` + o.target.BrokerAddr + ` V5_\d_\d \d+\.\d+\(\d+,\d+ms\) \d+\.\d+\(\d+,\d+ms\|\w+,\w+ms\) ` +
		`\d+-\d+\(0\.0w, 0\.0, 0\.0\) \d+ ` + rate + ` ` + rate + ` true`
	figures := numbers(o.t, o.that("clusterList").prints(cluster))
	if hours, space := figures[0], figures[1]; hours > time.Since(o.started).Hours()+0.01 || space <= 0 || space > 1 {
		o.t.Fatalf("clusterList shows messages of %v hours, and the share %v of the disk", hours, space)
	}
	status := o.that("brokerStatus -b %s", o.target.BrokerAddr).soonPrints("putMessageTimesTotal : 40", "msgPutTotalTodayNow : 40",
		`msgGetTotalTodayNow : (\d+)`, `putMessageSizeTotal : (\d+)`, `bootTimestamp : (\d+)`, `earliestMessageTimeStamp : (\d+)`)
	figures = numbers(o.t, status)
	// Besides the group's 40, queryMsgByOffset has read 1 and printMsg 20.
	const read = 61
	if started := float64(o.started.UnixMilli()); figures[0] != read || figures[1] < 40*10 || figures[2] < started ||
		figures[3] < figures[2] || figures[3] >= float64(o.between) {
		o.t.Fatalf("brokerStatus shows %v for messages read, bytes stored, the start and the first store time", status)
	}
	days := numbers(o.t, o.that("clusterList -m").prints(`DefaultCluster broker-a (\d+) (\d+) (\d+) (\d+)`))
	must(o.t, equal([]float64{days[0] + days[2], days[1] + days[3]}, []float64{40, read}))
	if o.target.Stock {
		o.that("statsAll -t %s", o.topic).prints(o.topic + " " + o.group + " 0 " + rate + " " + rate + ` \d+ \d+`)
		return
	}
	// A rate is that of the last minute, which on a very slow machine no longer holds all messages.
	rates := o.that("statsAll").prints(o.topic + " " + o.group + " 0 " + rate + " " + rate + " 40 40")
	rates = append(rates, o.that("consumerProgress -g %s", o.group).prints("Consume TPS: "+rate)...)
	rates = append(rates, o.that("brokerStatus -c DefaultCluster").prints(`\S+ putTps : \S+ `+rate+` \S+`)...)
	for _, value := range numbers(o.t, rates) {
		if value > 0.67 || value < 0.66 && time.Since(o.started) < time.Minute {
			o.t.Fatalf("40 messages in a minute show as the rates %v", rates)
		}
	}
}

func (o *operations) findMessages() {
	m := o.first[6]
	details := []string{
		"Topic: " + o.topic, `Tags: \[Paid\]`, `Keys: \[first-6\]`, "Queue ID: 2", "Queue Offset: 1", "Reconsume Times: 0",
		"Born Timestamp: " + shownTime, "Store Timestamp: " + shownTime, `Born Host: 127\.0\.0\.1:\d+`, "Store Host: " + o.target.BrokerAddr,
		"Properties: .*UNIQ_KEY=" + m.RocketMQ.ID + ".*", `MessageTrack \[consumerGroup=ship, trackType=CONSUMED, .*`,
	}
	expectTimes(o.t, o.started, o.that("queryMsgByUniqueKey -t %s -i %s", o.topic, m.RocketMQ.ID).prints(details...)...)
	o.that("queryMsgByKey -t %s -k first-6", o.topic).prints(m.RocketMQ.ID + " 2 1.*")
	o.that("queryMsgByKey -t %s -k absent", o.topic).fails("no message")

	details = append([]string{`OffsetID: (\w{32})`, "Message Body: first 6"}, details...)
	offsetID := o.that("queryMsgByOffset -t %s -b broker-a -i 2 -o 1 -f UTF-8", o.topic).prints(details...)[0]
	must(o.t, equal(o.that("queryMsgById -t %s -i %s -f UTF-8", o.topic, offsetID).prints(details...)[0], offsetID))

	before := len(o.consumer.received())
	id := o.that("consumerConnection -g %s", o.group).prints(`(\S+@consumer\S+) .*`)[0]
	o.that("queryMsgById -t %s -i %s -g %s -d %s", o.topic, offsetID, o.group, id).prints(".*consumeResult=CR_SUCCESS.*")
	o.await("the message that was pushed", func() error { return equal(len(o.consumer.received()), before+1) })
	expectSame(o.t, "the pushed message", o.consumer.received()[before:], []message{m})

	printed := o.run("printMsg -t %s -b %d", o.topic, o.between)
	for _, m := range o.second {
		if _, err := match(printed, []string{"MSGID: " + m.RocketMQ.ID + " .* BODY: " + string(m.Value)}); err != nil {
			o.t.Fatal(err)
		}
	}
	must(o.t, equal(strings.Count(printed, "MSGID:"), len(o.second)))
}

func (o *operations) expectReset(command string, offset int) {
	o.t.Helper()
	o.that("%s -g %s -t %s", command, o.group, o.topic).prints(rows(func(queue int) string { return fmt.Sprintf("broker-a %d %d", queue, offset) })...)
}

// The consumer commits its old offsets five times a second all the while.
func (o *operations) resetRunningGroup() {
	before := len(o.consumer.received())
	o.expectReset(fmt.Sprint("resetOffsetByTime -s ", o.between), 5)
	o.await("the second wave again", func() error { return equal(len(o.consumer.received())-before >= len(o.second), true) })
	o.expectProgress(10, 10)
	o.consumer.close()
	expectSame(o.t, "the deliveries after the reset", o.consumer.received()[before:], o.second)
}

func (o *operations) resetStoppedGroup() {
	o.that("consumerConnection -g %s", o.group).soonFails("not online")
	o.expectReset("resetOffsetByTime -s 0", 0)
	o.expectProgress(10, 0)
	o.that("consumerProgress").prints(o.group + ` 0 OFFLINE \d+ 40`)
	o.that("statsAll -t %s", o.topic).prints(o.topic + " " + o.group + " 40 .*")
	o.that("resetOffsetByTime -g %s -t %s -s 0 -b %s -q 1 -o 7", o.group, o.topic, o.target.BrokerAddr).prints("reset consumer offset to 7")
	o.that("consumerProgress -g %s", o.group).prints(o.topic+" broker-a 1 10 7 3 .*", "Consume Diff Total: 33")
	o.that("resetOffsetByTime -g nobody -t %s -s 0", o.topic).fails("does not exist")

	o.expectReset("skipAccumulatedMessage", 10)
	o.expectProgress(10, 10)
	id := o.that("sendMessage -t %s -b broker-a -i 3 -p hello -c Paid -k by-hand", o.topic).prints(`broker-a 3 SEND_OK (\w+)`)[0]
	resumed := o.clients.openConsumer(o.consumer.subscription)
	resumed.expect([]message{{Topic: o.topic, Partition: 3, Offset: 10, Value: []byte("hello"), RocketMQ: native{Tag: "Paid", Keys: "by-hand", ID: id}}})
	resumed.close()
}

func (o *operations) showDelayLevels() {
	sender := rocketmqtest.Producer(o.t, o.target.NamesrvAddr)
	for range 2 {
		rocketmqtest.SendSync(o.t, sender, rocketmqtest.Message(o.topic, 0, "in an hour").WithDelayTimeLevel(17))
	}
	expectTimes(o.t, o.started, o.that("topicStatus -t SCHEDULE_TOPIC_XXXX").soonPrints("broker-a 0 0 0", "broker-a 16 0 2 "+shownTime, "broker-a 17 0 0")...)
}

func (o *operations) changePermissions() {
	route := func(permission int) {
		o.t.Helper()
		o.that("topicRoute -t %s -l", o.topic).soonPrints(fmt.Sprintf(`DefaultCluster broker-a \S+ 4 4 %d`, permission))
	}
	o.that("wipeWritePerm -b broker-a").prints(`wipe write perm of broker\[broker-a\] in name server\S+ OK, [1-9]\d*`)
	route(4)
	o.that("addWritePerm -b broker-a").prints(`add write perm of broker\[broker-a\] in name server\S+ OK, [1-9]\d*`)
	route(6)
	o.that("updateTopicPerm -c DefaultCluster -t %s -p 4", o.topic).prints("update topic perm from 6 to 4 in " + o.target.BrokerAddr + " success.")
	route(4)
}

func (o *operations) deleteTopicAndGroup() {
	o.that("deleteSubGroup -c DefaultCluster -g %s -r true", o.group).prints(`delete subscription group \[ship\] from broker .* success.`)
	o.that("consumerProgress -g %s", o.group).soonFails("CODE: 17")
	o.that("statsAll -t %s", o.topic).prints(o.topic + ` 0 \S+ \d+ NO_CONSUMER`)
	o.that("deleteTopic -c DefaultCluster -t %s", o.topic).prints(`delete topic \[orders\] from NameServer success.`)
	o.that("topicRoute -t %s", o.topic).soonFails("CODE: 17")
}
