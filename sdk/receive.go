package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// ErrLeaseLost means that a [Lease] can no longer be acknowledged or extended: that has been done already,
// or its time ran out and the message was delivered again or became a dead letter.
var ErrLeaseLost = errors.New("the lease is lost")

// Inbox says what [Client.Receive] takes. Only Group and Topic are required.
type Inbox struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Group's receivers share the topic message by message. All must have the same filter. A new group starts at the
	// oldest message. Do not use the group of a running [Client.Consume] of that topic.
	Group string
	Topic string
	// Tags and SQL are those of [Subscription].
	Tags, SQL string
	// Ordered holds a message back while an earlier one of its queue and sharding key, if it has one,
	// is leased. Handle those of one call in
	// turn, and stop at the first that fails.
	Ordered bool
	// Max is the most messages that one call returns. The default is 1, and Apache RocketMQ allows 32.
	Max int
	// Invisibility is how long the others cannot get a message, up to 12 hours. The default is a minute.
	Invisibility time.Duration
}

// Lease is a received message. Unless it is acknowledged in time it is delivered again, and after the group's
// retries it becomes a dead letter. A Lease is not safe for concurrent use.
type Lease struct {
	Delivery
	cluster    *remote.Cluster
	group      string
	topic      string
	checkpoint rocketmq.Checkpoint
}

const (
	popHold = 15 * time.Second
	// With several brokers, each is waited at in turn.
	sharedPopHold = 250 * time.Millisecond
)

// Receive waits until it can lease at least one message. Any number of callers may share a queue, and nothing
// is rebalanced. It waits out brokers that are unavailable. If ctx is cancelled just as messages are leased,
// they come again after their Invisibility.
func (c *Client) Receive(ctx context.Context, inbox Inbox) ([]*Lease, error) {
	filter, err := newMessageFilter(inbox.Tags, inbox.SQL)
	if err != nil {
		return nil, err
	}
	if err := inbox.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidSubscription, err)
	}
	header := rocketmq.PopHeader{
		Group: inbox.Group, Topic: inbox.Topic, QueueID: -1, MaxMessages: int32(min(cmp.Or(inbox.Max, 1), countless)), FromOldest: true, Ordered: inbox.Ordered,
		InvisibleMillis: cmp.Or(inbox.Invisibility, time.Minute).Milliseconds(), ExpressionType: filter.expressionType, Expression: filter.expression,
	}
	for turn, failures := rand.IntN(countless), 0; ; turn++ {
		leases, err := c.pop(ctx, header, turn)
		switch {
		case len(leases) > 0:
			return leases, nil
		case ctx.Err() != nil:
			return nil, errors.Join(ctx.Err(), err)
		case errors.Is(err, ErrUnavailable):
			failures++
			c.cluster.RefreshSoon()
			if ended := remote.Sleep(ctx, remote.Backoff(failures)); ended != nil {
				return nil, errors.Join(ended, err)
			}
		case remote.HasCode(err, rocketmq.ReplyBadFilter) || remote.HasCode(err, rocketmq.ReplyBadParameter):
			return nil, fmt.Errorf("%w: %w", ErrInvalidSubscription, err)
		case err != nil:
			return nil, err
		default:
			failures = 0
		}
	}
}

func (i *Inbox) check() error {
	if i.Max < 0 || i.Invisibility != 0 && i.Invisibility < time.Millisecond {
		return errors.New("neither Max may be negative, nor Invisibility under a millisecond")
	}
	return cmp.Or(checkGroupName(i.Group), checkName("topic", i.Topic))
}

// pop asks one of the topic's brokers once.
func (c *Client) pop(ctx context.Context, header rocketmq.PopHeader, turn int) ([]*Lease, error) {
	route, err := c.cluster.Route(ctx, header.Topic)
	if err != nil {
		return nil, err
	}
	var readable []string
	for _, queues := range route.Queues {
		if queues.Permission&rocketmq.PermissionRead != 0 {
			readable = append(readable, queues.BrokerName)
		}
	}
	if len(readable) == 0 {
		return nil, fmt.Errorf("%w: the topic %s may not be read", ErrNoPermission, header.Topic)
	}
	brokerName, hold := readable[turn%len(readable)], popHold
	if len(readable) > 1 {
		hold = sharedPopHold
	}
	// A request that outlives its caller would lease messages to nobody.
	if deadline, bounded := ctx.Deadline(); bounded {
		hold = max(min(hold, time.Until(deadline)), time.Millisecond)
	}
	address := c.cluster.Address(brokerName, rocketmq.MasterID)
	if address == "" {
		return nil, fmt.Errorf("%w: the broker %s has no master", ErrUnavailable, brokerName)
	}
	request := rocketmq.NewRequest(rocketmq.RequestPop)
	header.HoldMillis = hold.Milliseconds()
	header.Encode(request, time.Now().UnixMilli())
	reply, err := c.cluster.CallHeld(ctx, address, request, hold)
	switch {
	case err != nil:
		return nil, err
	case reply.Code == rocketmq.ReplyPollingTimeout || reply.Code == rocketmq.ReplyNothingNew:
		return nil, nil
	case reply.Code == rocketmq.ReplyPollingFull:
		return nil, fmt.Errorf("%w: %s holds too many requests", ErrUnavailable, brokerName)
	case reply.Code != rocketmq.ReplyOK:
		return nil, remote.Refused(reply)
	}
	return c.leasesOf(reply, &header, brokerName)
}

func (c *Client) leasesOf(reply *rocketmq.Command, header *rocketmq.PopHeader, brokerName string) (leases []*Lease, err error) {
	for rest := reply.Body; len(rest) > 0; {
		var stored rocketmq.Message
		if rest, err = stored.Decode(rest); err != nil {
			return nil, err
		}
		lease := &Lease{cluster: c.cluster, group: header.Group, topic: header.Topic}
		if lease.checkpoint, err = checkpointOf(reply, &stored, brokerName); err != nil {
			return nil, err
		}
		// A body that does not inflate is handed over as it is stored.
		_ = lease.fill(MessageQueue{Topic: header.Topic, BrokerName: brokerName, QueueID: int(stored.QueueID)}, &stored)
		leases = append(leases, lease)
	}
	return leases, nil
}

// checkpointOf builds what Apache's broker leaves to its client.
func checkpointOf(reply *rocketmq.Command, stored *rocketmq.Message, brokerName string) (rocketmq.Checkpoint, error) {
	if text, found := stored.Properties.Get(rocketmq.PropertyCheckpoint); found {
		return rocketmq.ParseCheckpoint(string(text))
	}
	fields := reply.Read()
	checkpoint := rocketmq.Checkpoint{
		StartOffset: stored.QueueOffset, PopTime: fields.Int64("popTime"), InvisibleMillis: fields.Int64("invisibleTime"), ReviveQueue: fields.Int64("reviveQid"),
		BrokerName: brokerName, QueueID: int64(stored.QueueID), Offset: stored.QueueOffset,
	}
	for item := range strings.SplitSeq(reply.Text("startOffsetInfo"), ";") {
		if number, found := strings.CutPrefix(item, fmt.Sprintf("0 %d ", stored.QueueID)); found {
			checkpoint.StartOffset, _ = strconv.ParseInt(number, 10, 64) // a wrong one only has the message come again
		}
	}
	return checkpoint, fields.Err()
}

// Ack finishes the message for its group. After [ErrUnavailable] it may have done so or not, and a second
// call then gives [ErrLeaseLost] if it has.
func (l *Lease) Ack(ctx context.Context) error {
	_, err := l.call(ctx, rocketmq.NewRequest(rocketmq.RequestAck))
	return err
}

// Extend keeps the message from the others for that long from now. That may be less than is left: to
// have a failed message come again after a pause, extend it by the pause and let go of it. With Ordered it also waits
// for the later ones that came with it, so extend those alike.
func (l *Lease) Extend(ctx context.Context, invisibility time.Duration) error {
	reply, err := l.call(ctx, rocketmq.NewRequest(rocketmq.RequestChangeInvisibility).AddInt("invisibleTime", invisibility.Milliseconds()))
	if err != nil {
		return err
	}
	fields, renewed := reply.Read(), &l.checkpoint
	renewed.StartOffset, renewed.PopTime = renewed.Offset, fields.Int64("popTime")
	renewed.InvisibleMillis, renewed.ReviveQueue = fields.Int64("invisibleTime"), fields.Int64("reviveQid")
	return fields.Err()
}

func (l *Lease) call(ctx context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
	topic := l.topic
	switch l.checkpoint.Retry {
	case 1:
		topic = retryTopicPrefix + l.group + "_" + topic
	case 2:
		topic = retryTopicPrefix + l.group + "+" + topic
	}
	request.Add("consumerGroup", l.group).Add("topic", topic).AddInt("queueId", l.checkpoint.QueueID).AddInt("offset", l.checkpoint.Offset)
	reply, err := l.cluster.CallMaster(ctx, l.checkpoint.BrokerName, request.Add("extraInfo", string(l.checkpoint.Append(nil))))
	if err == nil {
		err = remote.Refused(reply)
	}
	if errors.Is(err, ErrUnavailable) {
		l.cluster.RefreshSoon()
	} else if remote.HasCode(err, rocketmq.ReplyNoMessage) {
		err = fmt.Errorf("%w: %w", ErrLeaseLost, err)
	}
	return reply, err
}
