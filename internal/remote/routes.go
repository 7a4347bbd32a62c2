package remote

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// idleRefreshes is how many periodic refreshes a route outlives its last use.
	idleRefreshes = 10
	// maxQueues bounds what a route can make the client allocate for one broker.
	maxQueues = 1 << 16
)

// Route is where a topic's queues are. It never changes: a different route is a different pointer.
type Route struct {
	rocketmq.Route
	// Both are sorted by broker name and queue id, as Java's are. Writable has only brokers with a master.
	Readable, Writable []rocketmq.MessageQueue
}

type cachedRoute struct {
	route *Route
	idle  atomic.Int32
}

// Route returns a topic's last known route, and asks a name server only if there is none. A route is
// kept when a refresh fails or finds none, since that is also what a broker's restart looks like.
func (c *Cluster) Route(ctx context.Context, topic string) (*Route, error) {
	if route := c.KnownRoute(topic); route != nil {
		return route, nil
	}
	return c.Refresh(ctx, topic)
}

// KnownRoute returns a topic's last known route, or nil.
func (c *Cluster) KnownRoute(topic string) *Route {
	c.mu.RLock()
	defer c.mu.RUnlock()
	cached := c.routes[topic]
	if cached == nil {
		return nil
	}
	if cached.idle.Load() != 0 {
		cached.idle.Store(0)
	}
	return cached.route
}

// Refresh asks a name server for a topic's route. Without one the error is ErrNoTopic.
func (c *Cluster) Refresh(ctx context.Context, topic string) (*Route, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, ErrClosed
	}
	lookup := c.lookups[topic]
	if lookup == nil {
		lookup = &flight[*Route]{done: make(chan struct{})}
		c.lookups[topic] = lookup
		c.goroutines.Go(func() { c.lookUp(topic, lookup) })
	}
	c.mu.Unlock()
	return lookup.wait(ctx)
}

func (c *Cluster) lookUp(topic string, lookup *flight[*Route]) {
	changed := false
	route, err := c.fetchRoute(topic)
	// A node that is cut off from its group goes on answering, and knows no master. Another may.
	for others := len(c.config.NameServers) - 1; others > 0 && err == nil && route.lacksMaster(); others-- {
		c.nameServer.Store((c.nameServer.Load() + 1) % int32(len(c.config.NameServers)))
		if other, err := c.fetchRoute(topic); err == nil && !other.lacksMaster() {
			route = other
		}
	}
	c.mu.Lock()
	delete(c.lookups, topic)
	switch {
	case c.closed:
		lookup.err = ErrClosed
	case err != nil:
		lookup.err = fmt.Errorf("the route of topic %s: %w", topic, err)
	default:
		if c.routes[topic] == nil {
			c.routes[topic] = new(cachedRoute)
		}
		cached := c.routes[topic]
		if changed = !reflect.DeepEqual(cached.route, route); changed {
			cached.route = route
		}
		for _, broker := range route.Brokers {
			c.brokers[broker.Name] = broker
		}
		lookup.value = cached.route
	}
	c.mu.Unlock()
	close(lookup.done)
	if changed {
		c.notify()
	}
}

func (c *Cluster) fetchRoute(topic string) (*Route, error) {
	route := new(Route)
	if err := c.askNameServer(c.ctx, rocketmq.NewRequest(rocketmq.RequestRoute).Add("topic", topic), &route.Route); err != nil {
		return nil, err
	}
	route.listQueues(topic)
	return route, nil
}

func (r *Route) lacksMaster() bool {
	return slices.ContainsFunc(r.Brokers, func(broker rocketmq.BrokerData) bool { return broker.Addresses[rocketmq.MasterID] == "" })
}

func (c *Cluster) askNameServer(ctx context.Context, request *rocketmq.Command, body any) error {
	reply, err := c.CallNameServer(ctx, request)
	if err != nil {
		return err
	}
	if err := Refused(reply); err != nil {
		return err
	}
	return rocketmq.UnmarshalBody(reply.Body, body)
}

func (r *Route) listQueues(topic string) {
	slices.SortFunc(r.Brokers, func(a, b rocketmq.BrokerData) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(r.Queues, func(a, b rocketmq.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	list := func(queues []rocketmq.MessageQueue, brokerName string, count int) []rocketmq.MessageQueue {
		for id := range min(count, maxQueues) {
			queues = append(queues, rocketmq.MessageQueue{Topic: topic, BrokerName: brokerName, QueueID: int32(id)})
		}
		return queues
	}
	for _, data := range r.Queues {
		if data.Permission&rocketmq.PermissionRead != 0 {
			r.Readable = list(r.Readable, data.BrokerName, data.ReadQueues)
		}
		if data.Permission&rocketmq.PermissionWrite != 0 && r.Master(data.BrokerName) != "" {
			r.Writable = list(r.Writable, data.BrokerName, data.WriteQueues)
		}
	}
}

// Address returns where a member of a broker group was last seen, or "".
func (c *Cluster) Address(brokerName string, id int64) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.brokers[brokerName].Addresses[id]
}

// topicsInUse lists the topics of members and recent callers. With age, it forgets the idle ones.
func (c *Cluster) topicsInUse(age bool) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var topics []string
	for _, member := range c.members {
		topics = append(topics, member.topics()...)
	}
	for topic, cached := range c.routes {
		switch {
		case slices.Contains(topics, topic):
		case age && cached.idle.Add(1) > idleRefreshes:
			delete(c.routes, topic)
		default:
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
