//go:build compat

package foreign

import (
	"slices"
	"testing"
	"time"
)

func TestRocketMQOrderlyGroup(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		joinAndLeave(c.rebalancingOften().start(t, c.broker(t)), subscription{mode: "orderly"})
	})
}

func TestRocketMQLitePullGroup(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		joinAndLeave(c.rebalancingOften().start(t, c.broker(t)), subscription{mode: "pull"})
	})
}

func TestRocketMQBroadcast(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		s := subscription{topic: d.createTopic(unique("news")), group: unique("group"), mode: "broadcast"}
		p := d.openProducer("none")
		sent := p.send(wave(s.topic, "before")...)
		first, second := d.openConsumer(s), d.openConsumer(s)
		sent = append(sent, p.send(wave(s.topic, "during")...)...)
		first.expect(sent)
		second.expect(sent)
	})
}

func TestRocketMQTags(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := d.createTopic(unique("tagged"))
		messages := wave(topic, "tagged")
		// Each queue gets one of each, and ends with a match. Java hashes "Aa" and "BB" alike.
		for i := range messages {
			messages[i].RocketMQ.Tag = []string{"Unpaid", "Aa", "", "BB", "已付"}[i/partitions]
		}
		sent := d.openProducer("none").send(messages...)
		matching := only(sent, func(m message) bool { return m.RocketMQ.Tag == "Aa" || m.RocketMQ.Tag == "已付" })
		for _, mode := range []string{"", "pull"} {
			d.openConsumer(subscription{topic: topic, mode: mode, tags: "Aa || 已付"}).expect(matching)
		}
	})
}

func TestRocketMQSeekByTime(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		topic := d.createTopic(unique("replayed"))
		p := d.openProducer("none")
		reader := d.openConsumer(subscription{topic: topic, mode: "assign"})

		early := reader.expect(p.sendAs("batch", nativeMessages(topic, 0)...))
		boundary := early[len(early)-1].RocketMQ.StoreTime + 1
		d.await("the next millisecond", func() error { return equal(time.Now().UnixMilli() >= boundary, true) })
		late := p.send(nativeMessages(topic, 0)...)
		all := reader.expect(slices.Concat(early, late))

		for _, each := range []struct {
			at              string
			timestamp, want int64
		}{
			{"start", 0, 0}, {"end", 0, 6}, {"time", 1, 0},
			{"time", all[3].RocketMQ.StoreTime, 3}, {"time", boundary, 3}, {"time", all[5].RocketMQ.StoreTime + 1, 6},
		} {
			query := fields{"topic": topic, "partition": 0, "at": each.at, "timestamp": each.timestamp}
			awaitResult(d, "listOffset", query, each.want)
		}

		// Into the middle of the batch.
		d.call("seek", fields{"name": reader.name, "partition": 0, "offset": 1}, nil)
		d.await("the replay", func() error { return equal(len(reader.received()) >= 2*len(all)-1, true) })
		expectSame(t, reader.String(), reader.received()[len(all):], all[1:])
	})
}
