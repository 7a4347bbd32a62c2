//go:build compat

package foreign

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestKafkaCooperativeMembers(t *testing.T) {
	assignors := map[string]string{
		javaKafka.name:      "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
		confluentKafka.name: "cooperative-sticky",
	}
	forEach(t, []client{javaKafka, confluentKafka}, func(t *testing.T, c client) {
		d := c.start(t, c.broker(t))
		first := joinAndLeave(d, subscription{settings: map[string]string{"partition.assignment.strategy": assignors[c.name]}})
		for _, event := range d.eventsOf(first.name, "assigned") {
			if len(event.Partitions) < partitions/2 {
				t.Errorf("the member that stayed was left with %v", event.Partitions)
			}
		}
	})
}

func TestKafkaStaticMembers(t *testing.T) {
	t.Parallel()
	d := javaKafka.start(t, javaKafka.broker(t))
	topic, group := d.createTopic(unique("static")), unique("group")
	join := func(instance string) consumer {
		return d.openConsumer(subscription{topic: topic, group: group, settings: map[string]string{"group.instance.id": instance}})
	}
	p := d.openProducer("none")
	leader := join("leader")
	awaitBalance(leader)
	steady := join("steady")
	awaitBalance(leader, steady)
	share, rebalances := leader.owned(), len(d.eventsOf(steady.name, "assigned"))

	// A restarted member gets its partitions back, with what came meanwhile.
	leader.close()
	sent := p.send(wave(topic, "while away")...)
	returned := join("leader")
	returned.expect(inPartitions(sent, share))
	steadyShare := steady.expect(inPartitions(sent, steady.owned()))
	d.awaitCommitted(group, sent)

	// A second holder of the instance id fences the first.
	d.mayFail[returned.name] = true
	usurper := join("leader")
	awaitBalance(usurper, steady)
	d.await("the fencing", func() error {
		failures := d.eventsOf(returned.name, "failed")
		if len(failures) == 0 {
			return errors.New("the older member still runs")
		}
		if !strings.Contains(failures[0].Error, "FencedInstanceIdException") {
			t.Fatalf("the older member ended with %s", failures[0].Error)
		}
		return nil
	})
	if now := len(d.eventsOf(steady.name, "assigned")); now != rebalances {
		t.Errorf("the steady member saw %d changes of assignment", now-rebalances)
	}

	// Only an administrator ends a static membership before its session does.
	usurper.close()
	d.call("removeMember", fields{"group": group, "instance": "leader"}, nil)
	awaitBalance(steady)
	later := p.send(wave(topic, "later")...)
	steady.expect(slices.Concat(steadyShare, later))
}
