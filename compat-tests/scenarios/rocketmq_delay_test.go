package scenarios

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
)

// hurriedRocketMQ starts a parallel scenario with short delay levels and check-backs.
func hurriedRocketMQ(t *testing.T) (target harness.Target, restart func()) {
	t.Helper()
	t.Parallel()
	return harness.HurriedRocketMQ(t)
}

func TestRocketMQDelaysAcrossAKill(t *testing.T) {
	target, restart := hurriedRocketMQ(t)
	topic, producer := rocketmqtest.NewTopic(t, target, 2), rocketmqtest.Producer(t, target.NamesrvAddr)
	earliest, ids := map[string]time.Time{}, map[string]string{}
	send := func(body, property, value string, delay time.Duration) {
		message := rocketmqtest.Message(topic, 1, body).WithTag("Unpaid")
		message.WithProperty(property, value)
		earliest[body] = time.Now().Add(delay).Truncate(time.Millisecond)
		if target.Stock && property != "DELAY" {
			earliest[body] = earliest[body].Add(-time.Second) // it rounds timers down
		}
		ids[body] = rocketmqtest.SendSync(t, producer, message).MsgID
	}
	send("past", "TIMER_DELIVER_MS", "1700000000000", 0)
	send("level", "DELAY", "1", time.Second)
	send("level past the last", "DELAY", "99", harness.LongestLevel)
	send("seconds", "TIMER_DELAY_SEC", "2", 2*time.Second)
	send(compressible("milliseconds"), "TIMER_DELAY_MS", "2345", 2345*time.Millisecond)
	send("last", "TIMER_DELIVER_MS", strconv.FormatInt(time.Now().UnixMilli()+4100, 10), 0)
	earliest["last"] = earliest["past"].Add(4100 * time.Millisecond)
	restart()

	take := rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic, Tags: "Unpaid"})
	for range len(ids) {
		got := take(1)[0]
		body := string(got.Body)
		require.False(t, time.Now().Before(earliest[body]), "%.20s came early", body)
		require.GreaterOrEqual(t, got.StoreTimestamp, earliest[body].UnixMilli(), "%.20s was released early", body)
		require.Equal(t, ids[body], got.MsgId, "%.20s came twice, or with another id", body)
		require.Equal(t, 1, got.Queue.QueueId)
		delete(ids, body)
	}
	restart()
	require.Len(t, rocketmqtest.Dial(t, target.BrokerAddr).ReadAll(topic, 1), len(earliest))
}

// The Go client has no recall.
func TestRocketMQRecall(t *testing.T) {
	const recallCode, illegalOperation = 370, 604
	target, restart := hurriedRocketMQ(t)
	topic, conn := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Dial(t, target.BrokerAddr)
	timer := func(id, milliseconds string) rocketmqtest.Command {
		request := rocketmqtest.Send(topic, []byte(id))
		request.Fields["properties"] = "UNIQ_KEY\x01" + id + "\x02TIMER_DELAY_MS\x01" + milliseconds
		return request
	}
	handleOf := func(send rocketmqtest.Command) string {
		return conn.Expect(rocketmqtest.Success, send).Fields["recallHandle"]
	}
	recall := func(topic, handle string) rocketmqtest.Command {
		return rocketmqtest.Command{Code: recallCode, Fields: rocketmqtest.Fields{"producerGroup": "compat", "topic": topic, "recallHandle": handle}}
	}
	conn.Expect(rocketmqtest.IllegalMessage, timer("bad", "soon"))
	conn.Expect(rocketmqtest.IllegalMessage, timer("far", strconv.FormatInt((367*24*time.Hour).Milliseconds(), 10)))
	level := rocketmqtest.Send(rocketmqtest.NewTopic(t, target, 1), []byte("level"))
	level.Fields["properties"] = "UNIQ_KEY\x01level\x02DELAY\x011"
	require.Equal(t, target.Stock, handleOf(level) == "", "only TwinMQ can recall a delay by level")

	tomorrow := handleOf(timer("tomorrow", "86400000"))
	conn.Expect(illegalOperation, recall(level.Fields["topic"], tomorrow))
	conn.Expect(illegalOperation, recall(topic, "no handle"))

	want, due := []string{"kept"}, time.Now().Add(3*time.Second)
	if reply := conn.Call(recall(topic, handleOf(timer("recalled", "3000")))); reply.Code != rocketmqtest.Success {
		require.True(t, time.Now().After(due), "refused before its time: %s", reply.Remark)
		want = []string{"recalled", "kept"} // the machine stalled
	}
	kept := handleOf(timer("kept", "4500"))
	restart()

	conn = rocketmqtest.Dial(t, target.BrokerAddr)
	require.Equal(t, "tomorrow", conn.Expect(rocketmqtest.Success, recall(topic, tomorrow)).Fields["msgId"])
	require.Equal(t, want, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, topic, len(want))))
	conn.Expect(illegalOperation, recall(topic, kept))
}
