//go:build compat

package foreign

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
)

// Each Kafka client takes a group over from a Java RocketMQ consumer, and hands it back to another kind.
func TestRollingChangeOfWire(t *testing.T) {
	t.Parallel()
	for i, each := range []struct {
		before, after string // RocketMQ's modes
		kill          bool
	}{{"", "assign", true}, {"pull", "assign", false}, {"assign", "orderly", false}, {"orderly", "", false}} {
		kafka, rocketMQ := kafkaClients[i], rocketMQClients[(i+1)%2].rebalancingOnNotice()
		t.Run(kafka.name+" and "+rocketMQ.name, func(t *testing.T) {
			harness.SkipOnStock(t)
			t.Parallel()
			broker := harness.StartTwinMQ(t)
			kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", partitions)
			r, k := rocketMQ.start(t, broker.Target), kafka.start(t, broker.Target)
			r.awaitRoute("orders")
			s := subscription{topic: "orders", group: "ship"}
			h := &handover{broker: broker, subscription: s, producer: r.openProducer("none"), kill: each.kill}
			before, after := s, s
			before.mode, after.mode = each.before, each.after
			h.holder = r.openConsumer(before)
			h.awaitMembers(1, 0)
			h.to(k.openConsumer(s))
			h.to(r.openConsumer(after))
			h.holder.expectOnly(h.settle())
		})
	}
}

// A handover follows one group from holder to holder.
type handover struct {
	subscription
	broker   *harness.TwinMQ
	producer producer
	kill     bool

	holder consumer
	// open is all that was sent and is not known to have been committed before the holder took over.
	open []message
}

// awaitMembers asks on the Kafka wire, whose description has the members of both.
func (h *handover) awaitMembers(active, standbys int) {
	t := h.producer.t
	t.Helper()
	admin := kafkatest.Admin(t, h.broker.KafkaAddr)
	h.holder.await("the group's members", func() error {
		described, err := admin.DescribeGroups(t.Context(), h.group)
		if err != nil {
			return err
		}
		group, marked := described[h.group], 0
		for _, member := range group.Members {
			if strings.HasSuffix(member.ClientHost, "[standby]") {
				marked++
			}
		}
		return equal(fmt.Sprint(group.State, len(group.Members)-marked, marked), fmt.Sprint("Stable", active, standbys))
	})
}

// settle has the holder read and commit one more wave, and returns all that it may have read.
func (h *handover) settle() []message {
	h.producer.t.Helper()
	sent := h.producer.send(wave(h.topic, unique("steady"))...)
	h.open = append(h.open, sent...)
	h.holder.awaitPositions(sent)
	h.producer.awaitCommitted(h.group, sent)
	return h.open
}

// to closes the holder while messages arrive, once the standby has sat through a wave.
func (h *handover) to(standby consumer) {
	t := h.producer.t
	t.Helper()
	h.awaitMembers(1, 1)
	h.settle()
	if h.kill {
		h.broker.Kill()
		h.broker.Start()
		h.awaitMembers(1, 1)
		h.settle()
	}
	h.holder.expectOnly(h.open)
	if early := standby.received(); len(early) > 0 {
		t.Fatalf("%s read %s on standby", standby, early[0].describe())
	}

	during := h.producer.send(wave(h.topic, unique("during"))...)
	h.holder.close()
	later := h.producer.send(wave(h.topic, unique("later"))...)
	read := h.holder.received()
	standby.awaitPositions(slices.Concat(later, only(during, func(m message) bool { return !hasPosition(read, m) })))
	h.holder, h.open = standby, slices.Concat(during, later)
}

// expectOnly fails if the consumer has received a message from any other position.
func (c consumer) expectOnly(allowed []message) {
	c.t.Helper()
	for _, m := range c.received() {
		if !hasPosition(allowed, m) {
			c.t.Fatalf("%s read %s, which was committed before it took over", c, m.describe())
		}
	}
}

func hasPosition(messages []message, wanted message) bool {
	return slices.ContainsFunc(messages, func(m message) bool { return byPosition(m, wanted) == 0 })
}
