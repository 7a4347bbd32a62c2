//go:build compat

package foreign

import (
	"slices"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// The producer and one consumer live through the kill. Another group is away, and resumes.
func TestResumeAfterKill(t *testing.T) {
	forEach(t, allClients, func(t *testing.T, c client) {
		target, restart := restartable(t, c)
		resumeAfter(t, c, target, func(producer) { restart() })
	})
}

func resumeAfter(t *testing.T, c client, target harness.Target, outage func(producer)) {
	d := c.rebalancingOften().start(t, target)
	topic := d.createTopic(unique("payments"))
	p := d.openProducer("none")

	consumed := p.send(wave(topic, "consumed")...)
	away := d.openConsumer(subscription{topic: topic})
	survivor := d.openConsumer(subscription{topic: topic})
	away.expect(consumed)
	d.awaitCommitted(away.group, consumed)
	away.close()
	backlog := p.send(wave(topic, "backlog")...)
	d.awaitCommitted(survivor.group, backlog)

	outage(p)

	d.awaitCommitted(away.group, consumed)
	later := p.send(wave(topic, "later")...)
	d.openConsumer(away.subscription).expect(slices.Concat(backlog, later))
	d.awaitCommitted(survivor.group, later)
	// The survivor may read new messages before it learns that it must rejoin, and then reads
	// them again. What it committed before the kill it must not.
	got := slices.SortedFunc(slices.Values(survivor.awaitPositions(later)), byPosition)
	got = slices.CompactFunc(got, func(a, b message) bool {
		return byPosition(a, b) == 0 && a.Offset >= ends(backlog)[a.Partition]
	})
	expectSame(t, survivor.String(), got, slices.Concat(consumed, backlog, later))
}

// restartable returns a broker and a way to kill and restart it. A real broker is shared and
// stays up, so there the scenario proves only its own expectations.
func restartable(t *testing.T, c client) (harness.Target, func()) {
	t.Helper()
	if harness.IsStock() {
		return c.broker(t), func() {}
	}
	broker := harness.StartTwinMQ(t)
	return broker.Target, func() {
		broker.Kill()
		broker.Start()
	}
}
