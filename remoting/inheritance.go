package remoting

import "time"

// A push consumer's pulls leave its subscription to its heartbeats, which it sends to slaves too, but only
// every 30 s. So what a node has heard outlasts a change of its role until the next ones are due.

type groupTopic struct{ group, topic string }

type inherited struct {
	subscription
	// disputed is set if the members' filters differ, so that none can stand in for another's.
	disputed bool
	until    time.Time
}

// bequest returns the subscriptions for the members of the node's next role.
func (m *members) bequest() map[groupTopic]inherited {
	m.mu.RLock()
	defer m.mu.RUnlock()
	now, all := m.clock.Now(), map[groupTopic]inherited{}
	for key, earlier := range m.inheritance {
		if now.Before(earlier.until) {
			all[key] = earlier
		}
	}
	for group, clients := range m.byGroup {
		for _, c := range clients {
			for topic, subscribed := range c.groups[group] {
				key := groupTopic{group, topic}
				kept, found := all[key]
				kept.disputed = kept.disputed || found && !kept.sameFilter(subscribed.Subscription)
				if !found || subscribed.Version > kept.Version {
					kept.subscription = subscribed
				}
				kept.until = now.Add(reconnectGrace)
				all[key] = kept
			}
		}
	}
	return all
}
