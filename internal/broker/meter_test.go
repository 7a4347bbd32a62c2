package broker_test

import (
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
)

func TestMeterCountsBothWiresFromTheStart(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, nil)
	n.fill("orders", 7, 10)
	n.restart()
	topic := n.Topic("orders")
	queue := topic.Queues[0]
	n.fill("orders", 2, 10)
	n.send("orders", broker.Message{Body: []byte("native")})
	equal(t, "the topic's messages since the start", n.TopicTraffic(topic).Count(time.Minute), 3)

	commit := func(group string, offset int64) {
		_, err := n.CommitOffsets(group, []broker.GroupOffset{{Queue: queue, Offset: offset, Wire: broker.Kafka}})
		must(t, err)
	}
	commit("starts at the end", 10)
	queue.CountServed(6)
	commit("kafka", 4)
	commit("kafka", 6)
	commit("kafka", 10)
	n.CountPull("native", queue, broker.PullSpan{From: 0, Next: 10, Messages: 2, Last: 3})
	for group, want := range map[string]int64{"starts at the end": 0, "kafka": 6, "native": 2, "unknown": 0} {
		equal(t, "the messages of "+group, n.GroupTraffic(group, topic).Total(), want)
	}
	for committed, want := range map[int64]int64{3: 3, 4: 10} {
		done, pulled := n.Progress("native", queue, committed)
		equal(t, "the progress over a skipped tail", [2]int64{done, pulled}, [2]int64{want, 10})
	}
	_, err := n.ResetOffsets("native", []broker.GroupOffset{{Queue: queue, Offset: 10, Wire: broker.RocketMQ}})
	must(t, err)
	commit("native", 5)
	done, pulled := n.Progress("native", queue, 5)
	equal(t, "the progress once Kafka has moved the group back", [2]int64{done, pulled}, [2]int64{5, 5})

	n.Traffic()
	must(t, n.DeleteTopic(t.Context(), topic.ID))
	traffic := n.Traffic()
	equal(t, "the totals after a deletion", [2]int64{traffic.In.Total(), traffic.Out.Total()}, [2]int64{3, 8})
}

func TestMeterKeepsTheTotalsOfTwoMidnights(t *testing.T) {
	n := newNode(t, broker.Options{})
	queue := n.create("orders", 1, nil).Queues[0]
	for _, served := range []int64{100, 20, 3} {
		n.clock.Advance(24 * time.Hour)
		n.Traffic()
		queue.CountServed(served)
		n.Traffic()
	}
	out := n.Traffic().Out
	equal(t, "the totals", [3]int64{out.YesterdayMorning, out.TodayMorning, out.Total()}, [3]int64{100, 120, 123})
}
