//go:build compat

package foreign

import (
	"slices"
	"testing"
)

// filteredOrders has, in each queue, a match at either end of a long run of others.
func filteredOrders(p producer, topic string) (matches []message) {
	order := func(partition int, tag, region, amount string) message {
		return message{
			Topic: topic, Partition: partition, Value: []byte("an order"),
			Headers: []header{text("amount", amount), text("region", region)}, RocketMQ: native{Tag: tag},
		}
	}
	for partition := range partitions {
		matches = append(matches, p.send(order(partition, "Paid", "eu-west", "101"))...)
		others := []message{order(partition, "Unpaid", "eu-west", "100"), order(partition, "", "us", "101"), order(partition, "paid", "eu", "101.5")}
		p.sendAs("batch", slices.Repeat(others, 1+900*(partition%2))...)
		matches = append(matches, p.send(order(partition, "Paid", "eu", "500"))...)
	}
	return matches
}

// Every consumer lives through the kill, and pulls before its next heartbeat has restored its filter.
func TestRocketMQFiltersAcrossAKill(t *testing.T) {
	forEach(t, rocketMQClients, func(t *testing.T, c client) {
		target, restart := restartable(t, c)
		d := c.rebalancingOften().start(t, target)
		topic := d.createTopic(unique("filtered"))
		p := d.openProducer("none")
		matches := filteredOrders(p, topic)

		var consumers []consumer
		for _, mode := range []string{"", "pull"} {
			consumers = append(consumers,
				d.openConsumer(subscription{topic: topic, mode: mode, tags: "Paid || Sent"}),
				d.openConsumer(subscription{topic: topic, mode: mode, sql: "region STARTSWITH 'eu' AND amount BETWEEN 101 AND 500"}))
		}
		for _, each := range consumers {
			each.expect(matches)
			d.awaitCommitted(each.group, matches)
		}

		restart()

		d.awaitCommitted(consumers[0].group, matches)
		matches = append(matches, filteredOrders(p, topic)...)
		for _, each := range consumers {
			// A consumer that had to rejoin may read again what it read since the kill.
			got := slices.SortedFunc(slices.Values(each.awaitPositions(matches)), byPosition)
			expectSame(t, each.String(), slices.CompactFunc(got, func(a, b message) bool { return byPosition(a, b) == 0 }), matches)
		}

		cause := "column 10"
		if target.Stock {
			cause = "cannot be compared"
		}
		for _, mode := range []string{"", "pull"} {
			d.refused("openConsumer", fields{"name": unique("consumer"), "topic": topic, "group": unique("group"), "mode": mode, "sql": "amount > 'x'"}, cause)
		}
	})
}
