package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/sdk"
)

var (
	rocketmqTopicName = regexp.MustCompile(`^[A-Za-z0-9%|_-]+$`)

	errNoOffset = errors.New("no offset is stored")
	errNoMaster = fmt.Errorf("%w: the topic's broker has no master", remote.ErrUnavailable) // as in an election
)

// rocketmqClient sends its own requests over the SDK's connections. An sdk.Client would not do: it
// refuses empty and null values, sets its own timestamps, hides system properties, and waits without
// end for a broker that is down or for a message that passes a filter.
type rocketmqClient struct {
	*remote.Cluster
	target Target
}

func dialRocketMQ(ctx context.Context, target Target) (*rocketmqClient, error) {
	if !rocketmqTopicName.MatchString(target.Topic) {
		return nil, errors.New("not a legal RocketMQ topic name: use letters, digits, '_', '-', '|' and '%', which stands for Kafka's '.'")
	}
	client := &rocketmqClient{target: target}
	return client, client.persist(ctx, func(ctx context.Context) (err error) {
		client.Cluster, err = remote.Open(ctx, remote.Config{
			NameServers: []string{target.Addr}, ClientID: clientName + "@" + rand.Text(), ProducerGroup: clientName,
			Dial: target.Login.Dial, RequestTimeout: target.Timeout, RefreshInterval: 30 * time.Second,
			Logger: slog.New(slog.DiscardHandler), AccessKey: target.Login.User, SecretKey: target.Login.Password,
		})
		return err
	})
}

func (c *rocketmqClient) master(of sdk.MessageQueue) string {
	return c.Address(of.BrokerName, rocketmq.MasterID)
}

// repeat makes an attempt that is safe to repeat until a server answers, and so survives its restart.
// hold is how long the attempt allows that server to wait.
func (c *rocketmqClient) repeat(ctx context.Context, hold time.Duration, attempt func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, c.target.Timeout+hold)
	defer cancel()
	for {
		if err := attempt(limited); !errors.Is(err, remote.ErrUnavailable) || pause(limited, retryPause) != nil {
			return err
		}
	}
}

// persist repeats an attempt at the name server.
func (c *rocketmqClient) persist(ctx context.Context, attempt func(context.Context) error) error {
	return c.explain(ctx, c.target.Addr, c.repeat(ctx, 0, attempt))
}

// persistAtMaster makes each attempt at the queue's master of that moment, and so follows a failover.
func (c *rocketmqClient) persistAtMaster(ctx context.Context, of sdk.MessageQueue, hold time.Duration, attempt func(context.Context, string) error) error {
	addr := c.target.Addr
	err := c.repeat(ctx, hold, func(ctx context.Context) (err error) {
		if master := c.master(of); master == "" {
			err = errNoMaster
		} else {
			addr, err = master, attempt(ctx, master)
		}
		if errors.Is(err, remote.ErrUnavailable) {
			c.RefreshSoon() // the periodic refresh may come after the timeout
		}
		return err
	})
	return c.explain(ctx, addr, err)
}

// query persists in a request about a queue, until its reply is ReplyOK or one of accepted.
func (c *rocketmqClient) query(ctx context.Context, about sdk.MessageQueue, request *rocketmq.Command, hold time.Duration,
	accepted ...rocketmq.Code,
) (reply *rocketmq.Command, err error) {
	err = c.persistAtMaster(ctx, about, hold, func(ctx context.Context, addr string) (err error) {
		if reply, err = c.CallHeld(ctx, addr, request, hold); err != nil || slices.Contains(accepted, reply.Code) {
			return err
		}
		return remote.Refused(reply)
	})
	return reply, err
}

// explain tells a server's refusal from its silence.
func (c *rocketmqClient) explain(ctx context.Context, addr string, err error) error {
	_, refused := errors.AsType[*remote.Refusal](err)
	switch {
	case errors.Is(err, remote.ErrNoTopic):
		return ErrUnknownTopic
	case err == nil || refused:
		return err
	}
	target := c.target
	if addr != target.Addr {
		target.Addr = addr + ", which its name server advertises"
	}
	return target.silent(ctx, err)
}

// queues returns those of a topic's queues that have the permission and a master, in the order in which
// RocketMQ's clients share them out. There is at least one.
func (c *rocketmqClient) queues(ctx context.Context, topic string, permission int) (queues []sdk.MessageQueue, err error) {
	err = c.persist(ctx, func(ctx context.Context) error {
		route, err := c.Refresh(ctx, topic)
		if err != nil {
			return err
		}
		permitted := route.Readable
		if permission == rocketmq.PermissionWrite {
			permitted = route.Writable
		}
		for _, each := range permitted {
			if route.Master(each.BrokerName) != "" {
				queues = append(queues, sdk.MessageQueue{Topic: topic, BrokerName: each.BrokerName, QueueID: int(each.QueueID)})
			}
		}
		masterless := func(broker rocketmq.BrokerData) bool { return broker.Addresses[rocketmq.MasterID] == "" }
		if len(queues) == 0 && slices.ContainsFunc(route.Brokers, masterless) {
			return errNoMaster
		}
		return nil
	})
	switch {
	case remote.HasCode(err, rocketmq.ReplyUnsupported):
		return nil, fmt.Errorf("%s is not a name server but, it seems, a broker's own port: %w", c.target.Addr, err)
	case err == nil && len(queues) == 0:
		return nil, errors.New("no master has a queue of it with the needed permission")
	}
	return queues, err
}

// selectPartition returns the queue of that number on each broker that has one.
func selectPartition(queues []sdk.MessageQueue, partition int32) ([]sdk.MessageQueue, error) {
	if partition == AnyPartition {
		return queues, nil
	}
	last := slices.MaxFunc(queues, func(a, b sdk.MessageQueue) int { return cmp.Compare(a.QueueID, b.QueueID) })
	other := func(each sdk.MessageQueue) bool { return each.QueueID != int(partition) }
	return slices.DeleteFunc(queues, other), checkPartition(partition, last.QueueID+1)
}

func (c *rocketmqClient) aboutQueue(code rocketmq.Code, about sdk.MessageQueue) *rocketmq.Command {
	return rocketmq.NewRequest(code).Add("topic", c.target.Topic).AddInt("queueId", int64(about.QueueID))
}

// offset asks for one of a queue's offsets.
func (c *rocketmqClient) offset(ctx context.Context, about sdk.MessageQueue, request *rocketmq.Command) (int64, error) {
	reply, err := c.query(ctx, about, request, 0)
	if remote.HasCode(err, rocketmq.ReplyNotFound) {
		return 0, errNoOffset
	} else if err != nil {
		return 0, err
	}
	fields := reply.Read()
	offset := fields.Int64("offset")
	return offset, fields.Err()
}
