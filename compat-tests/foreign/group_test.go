//go:build compat

package foreign

import (
	"slices"
	"testing"
)

func TestGroup(t *testing.T) {
	forEach(t, slices.Concat(binaryHeaderClients, allClients), func(t *testing.T, c client) {
		joinAndLeave(c.rebalancingOnNotice().start(t, c.broker(t)), subscription{})
	})
}

// joinAndLeave has a second member join and leave a group. Each partition changes hands at its
// committed offset, so every message arrives once, at the member that owns its partition.
// It returns the member that stayed.
func joinAndLeave(d *driver, s subscription) consumer {
	d.t.Helper()
	s.topic, s.group = d.createTopic(unique("orders")), unique("group")
	p := d.openProducer("none")

	alone := p.send(wave(s.topic, "alone")...)
	first := d.openConsumer(s)
	first.expect(alone)
	d.awaitCommitted(s.group, alone)

	second := d.openConsumer(s)
	awaitBalance(first, second)
	shared := p.send(wave(s.topic, "shared")...)
	firstShare := inPartitions(shared, first.owned())
	first.expect(slices.Concat(alone, firstShare))
	second.expect(inPartitions(shared, second.owned()))
	d.awaitCommitted(s.group, shared)

	second.close()
	after := p.send(wave(s.topic, "after")...)
	first.expect(slices.Concat(alone, firstShare, after))
	d.awaitCommitted(s.group, after)
	return first
}
