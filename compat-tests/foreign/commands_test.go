//go:build compat

package foreign

import (
	"cmp"
	"fmt"
	"slices"
)

// createTopic makes a topic with the usual number of partitions.
func (d *driver) createTopic(topic string) string {
	d.t.Helper()
	d.call("createTopic", fields{"topic": topic, "partitions": partitions, "replicas": 1}, nil)
	if d.client.rocketMQ {
		d.awaitRoute(topic)
	}
	return topic
}

// awaitRoute waits for the name server, which hears of a topic a moment after the broker.
func (d *driver) awaitRoute(topic string) {
	d.t.Helper()
	awaitResult(d, "countPartitions", fields{"topic": topic}, partitions)
}

// awaitCommitted waits until the broker says that the group has consumed the messages, and no more.
func (d *driver) awaitCommitted(group string, messages []message) {
	d.t.Helper()
	query := fields{"group": group, "topic": messages[0].Topic, "partitions": partitions}
	awaitResult(d, "committed", query, ends(messages))
}

type producer struct {
	*driver
	name string
}

func (d *driver) openProducer(codec string) producer {
	d.t.Helper()
	p := producer{d, unique("producer")}
	d.call("openProducer", fields{"name": p.name, "codec": codec}, nil)
	return p
}

// send returns the messages as acknowledged: with their partitions, offsets and ids.
func (p producer) send(messages ...message) []message {
	p.t.Helper()
	return p.sendAs("", messages...)
}

// sendAs is send in one of RocketMQ's other acknowledged modes.
func (p producer) sendAs(mode string, messages ...message) []message {
	p.t.Helper()
	var receipts []struct {
		Partition int
		Offset    int64
		ID        string
	}
	p.call("send", fields{"name": p.name, "mode": mode, "messages": messages}, &receipts)
	if len(receipts) != len(messages) {
		p.t.Fatalf("%s: %d receipts for %d messages", p.client.name, len(receipts), len(messages))
	}
	sent := slices.Clone(messages)
	for i, receipt := range receipts {
		if asked := sent[i].Partition; asked != anyPartition && asked != receipt.Partition {
			p.t.Fatalf("%s: a message for partition %d went to %d", p.client.name, asked, receipt.Partition)
		}
		sent[i].Partition, sent[i].Offset, sent[i].RocketMQ.ID = receipt.Partition, receipt.Offset, receipt.ID
	}
	return sent
}

// A subscription says how to consume. A group with no offsets starts at the oldest message.
type subscription struct {
	topic string
	group string // by default a new one

	mode string // RocketMQ's, by default a concurrent push consumer
	tags string // RocketMQ's, by default all
	sql  string // RocketMQ's, in place of tags

	settings map[string]string // Kafka's
}

type consumer struct {
	*driver
	subscription
	name string
}

func (d *driver) openConsumer(s subscription) consumer {
	d.t.Helper()
	s.group = cmp.Or(s.group, unique("group"))
	c := consumer{d, s, unique("consumer")}
	arguments := fields{"name": c.name, "topic": s.topic, "group": s.group, "mode": s.mode, "tags": cmp.Or(s.tags, "*")}
	if s.sql != "" {
		arguments["sql"] = s.sql
	}
	if s.settings != nil {
		arguments["settings"] = s.settings
	}
	d.call("openConsumer", arguments, nil)
	return c
}

func (c consumer) String() string { return c.client.name + " " + c.name }

// close returns once the consumer has left its group.
func (c consumer) close() {
	c.t.Helper()
	c.call("close", fields{"name": c.name}, nil)
}

// received returns all messages so far, in the order of delivery.
func (c consumer) received() []message {
	var messages []message
	for _, event := range c.eventsOf(c.name, "received") {
		messages = append(messages, event.Message)
	}
	return messages
}

// awaitPositions waits until a message has come from the position of each wanted one, and returns all received.
func (c consumer) awaitPositions(want []message) (got []message) {
	c.t.Helper()
	c.await("messages to "+c.name, func() error {
		got = c.received()
		for _, m := range want {
			if !slices.ContainsFunc(got, func(other message) bool { return byPosition(m, other) == 0 }) {
				return fmt.Errorf("got %d of %d, and not %s", len(got), len(want), m.describe())
			}
		}
		return nil
	})
	return got
}

// expect waits for the wanted messages, and fails if the consumer has ever received anything else,
// or anything twice, or out of an order that it promises. It returns them by partition and offset.
func (c consumer) expect(want []message) []message {
	c.t.Helper()
	got := c.awaitPositions(want)
	expectSame(c.t, c.String(), got, want)
	if concurrent := c.client.rocketMQ && (c.mode == "" || c.mode == "broadcast"); !concurrent {
		expectInOrder(c.t, c.String(), got)
	}
	return slices.SortedFunc(slices.Values(got), byPosition)
}

// owned returns the consumer's present partitions, sorted.
func (c consumer) owned() []int {
	events := c.eventsOf(c.name, "assigned")
	if len(events) == 0 {
		return nil
	}
	return slices.Sorted(slices.Values(events[len(events)-1].Partitions))
}

// awaitBalance waits until the members hold equal shares of their topic, and each partition has one owner.
func awaitBalance(members ...consumer) {
	members[0].t.Helper()
	members[0].await(fmt.Sprint("a balance among ", members), func() error {
		var all []int
		for _, member := range members {
			owned := member.owned()
			if len(owned) != partitions/len(members) {
				return fmt.Errorf("%s owns %v", member.name, owned)
			}
			all = append(all, owned...)
		}
		slices.Sort(all)
		return equal(all, []int{0, 1, 2, 3})
	})
}
