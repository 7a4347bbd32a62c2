package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

var (
	rocketmqTopicName = regexp.MustCompile(`^[A-Za-z0-9%|_-]+$`)

	errNoOffset = errors.New("no offset is stored")
)

// queue is one of a topic's queues on one broker.
type queue struct {
	broker, addr string
	id           int32
}

// rocketmqClient holds a connection to the name server and to each broker that it has named.
type rocketmqClient struct {
	target Target

	mutex       sync.Mutex
	connections map[string]*rocketmqwire.Client
}

func newRocketMQClient(target Target) *rocketmqClient {
	return &rocketmqClient{target: target, connections: map[string]*rocketmqwire.Client{}}
}

func (c *rocketmqClient) close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, connection := range c.connections {
		connection.Close()
	}
}

func (c *rocketmqClient) connect(ctx context.Context, addr string) (*rocketmqwire.Client, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if connection, known := c.connections[addr]; known {
		select {
		case <-connection.Done():
		default:
			return connection, nil
		}
	}
	connection, err := rocketmqwire.Dial(ctx, addr, nil)
	if err == nil {
		c.connections[addr] = connection
	}
	return connection, err
}

// call makes one attempt, and returns the reply whatever its code.
func (c *rocketmqClient) call(ctx context.Context, addr string, request *rocketmq.Command) (*rocketmq.Command, error) {
	connection, err := c.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	return connection.Call(ctx, request)
}

// query is call for a request that is safe to repeat, which so survives a restart of its broker.
// hold is how long the request allows the broker to wait.
func (c *rocketmqClient) query(ctx context.Context, addr string, request *rocketmq.Command, hold time.Duration) (*rocketmq.Command, error) {
	limited, cancel := context.WithTimeout(ctx, c.target.Timeout+hold)
	defer cancel()
	for {
		reply, err := c.call(limited, addr, request)
		if err == nil && reply.Code != rocketmq.ReplyUnavailable {
			return reply, nil
		}
		if pause(limited, retryPause) == nil {
			continue
		}
		if err == nil {
			return reply, nil
		}
		return nil, c.silent(ctx, addr, err)
	}
}

// require is query for a request that must succeed.
func (c *rocketmqClient) require(ctx context.Context, addr string, request *rocketmq.Command) (*rocketmq.Command, error) {
	reply, err := c.query(ctx, addr, request, 0)
	if err != nil {
		return nil, err
	}
	return reply, refusal(reply)
}

func (c *rocketmqClient) silent(ctx context.Context, addr string, cause error) error {
	target := c.target
	if addr != target.Addr {
		target.Addr = addr + ", which its name server advertises"
	}
	return target.silent(ctx, cause)
}

// refusal turns a reply into an error, unless its code is ReplyOK or one of accepted.
func refusal(reply *rocketmq.Command, accepted ...rocketmq.Code) error {
	switch {
	case reply.Code == rocketmq.ReplyOK || slices.Contains(accepted, reply.Code):
		return nil
	case reply.Code == rocketmq.ReplyNoTopic:
		return ErrUnknownTopic
	}
	return fmt.Errorf("%s (RocketMQ code %d)", cmp.Or(reply.Remark, "refused"), reply.Code)
}

// queues returns those of a topic's queues that have the permission, in the order in which
// RocketMQ's clients share them out. There is at least one.
func (c *rocketmqClient) queues(ctx context.Context, topic string, permission int) ([]queue, error) {
	if !rocketmqTopicName.MatchString(topic) {
		return nil, errors.New("not a legal RocketMQ topic name: use letters, digits, '_', '-', '|' and '%', which stands for Kafka's '.'")
	}
	reply, err := c.require(ctx, c.target.Addr, rocketmq.NewRequest(rocketmq.RequestRoute).Add("topic", topic))
	if err != nil {
		if reply != nil && reply.Code == rocketmq.ReplyUnsupported {
			return nil, fmt.Errorf("%s is not a name server but, it seems, a broker's own port: %w", c.target.Addr, err)
		}
		return nil, err
	}
	var route rocketmq.Route
	if err := rocketmq.UnmarshalBody(reply.Body, &route); err != nil {
		return nil, err
	}
	slices.SortFunc(route.Queues, func(a, b rocketmq.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	var queues []queue
	for _, data := range route.Queues {
		count, addr := data.ReadQueues, route.Master(data.BrokerName)
		if permission == rocketmq.PermissionWrite {
			count = data.WriteQueues
		}
		if addr == "" || data.Permission&permission == 0 {
			continue
		}
		for id := range int32(count) {
			queues = append(queues, queue{broker: data.BrokerName, addr: addr, id: id})
		}
	}
	if len(queues) == 0 {
		return nil, errors.New("no master has a queue of it with the needed permission")
	}
	return queues, nil
}

// selectPartition returns the queue of that number on each broker that has one.
func selectPartition(queues []queue, partition int32) ([]queue, error) {
	if partition == AnyPartition {
		return queues, nil
	}
	last := slices.MaxFunc(queues, func(a, b queue) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(queues, func(each queue) bool { return each.id != partition }), checkPartition(partition, int(last.id)+1)
}

func (c *rocketmqClient) aboutQueue(code rocketmq.Code, about queue) *rocketmq.Command {
	return rocketmq.NewRequest(code).Add("topic", c.target.Topic).AddInt("queueId", int64(about.id))
}

// offset asks for one of a queue's offsets.
func (c *rocketmqClient) offset(ctx context.Context, about queue, request *rocketmq.Command) (int64, error) {
	reply, err := c.require(ctx, about.addr, request)
	if reply != nil && reply.Code == rocketmq.ReplyNotFound {
		return 0, errNoOffset
	}
	if err != nil {
		return 0, err
	}
	fields := reply.Read()
	offset := fields.Int64("offset")
	return offset, fields.Err()
}
