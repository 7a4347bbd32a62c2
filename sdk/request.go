package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const replyTopicSuffix = "_REPLY_TOPIC"

// Request sends a message and waits for the first reply that a consumer makes with [Client.Reply] or
// with another RocketMQ client. It waits until the context's deadline, or for the send timeout if there
// is none. The request is stored like any message, and stays after Request has returned.
func (c *Client) Request(ctx context.Context, message Message) (Message, error) {
	p := c.producer
	out, err := p.encode(ctx, &message)
	if err != nil {
		return Message{}, err
	}
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(p.timeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	correlationID, replies := p.ids.next(), make(chan Message, 1)
	c.requests.Store(correlationID, replies)
	defer c.requests.Delete(correlationID)
	out.add(property.Correlation, correlationID)
	out.add(property.ReplyTo, c.cluster.ClientID())
	out.add(property.TimeToLive, strconv.FormatInt(time.Until(deadline).Milliseconds(), 10))
	out.alone = true // Apache RocketMQ stamps no cluster, which a reply needs, on the messages of a batch
	if _, _, err := p.send(ctx, &message, &out); err != nil {
		return Message{}, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return Message{}, fmt.Errorf("waiting for a reply: %w", ctx.Err())
	case <-c.cluster.Done():
		return Message{}, ErrClosed
	}
}

// receiveReply serves a broker's push of a reply.
func (c *Client) receiveReply(_ string, push *rocketmq.Command) *rocketmq.Command {
	if push.Code != rocketmq.RequestPushReply {
		return nil
	}
	var header rocketmq.SendHeader
	var reply Message
	err := header.Decode(push)
	if err == nil {
		reply, err = messageOf(&rocketmq.Message{Topic: string(header.Topic), SysFlag: header.SysFlag, Body: push.Body, Properties: header.Properties})
	}
	if err != nil {
		c.logger.Warn("dropped an unreadable reply", "error", err)
		return &rocketmq.Command{Code: rocketmq.ReplySystemError, Remark: err.Error()}
	}
	reply.requester = nil
	correlationID, _ := header.Properties.Get(property.Correlation)
	if replies, waiting := c.requests.LoadAndDelete(string(correlationID)); waiting {
		replies.(chan Message) <- reply
	}
	return new(rocketmq.Command)
}

// Reply answers a received message that was sent with [Client.Request] or its like in another RocketMQ
// client. The reply needs no topic, and cannot be delayed. If the requester is no longer connected, the
// error is [ErrUnavailable].
func (c *Client) Reply(ctx context.Context, request, reply Message) error {
	to := request.requester
	switch {
	case to == nil:
		return fmt.Errorf("%w: the message %s is not a request", ErrInvalidMessage, request.ID)
	case to.cluster == "":
		return fmt.Errorf("%w: the request %s does not name its cluster", ErrInvalidMessage, request.ID)
	}
	reply.Topic = to.cluster + replyTopicSuffix
	out, err := c.producer.encode(ctx, &reply)
	if err != nil {
		return err
	}
	defer out.release()
	if out.deferred {
		return fmt.Errorf("%w: a reply cannot be delayed", ErrInvalidMessage)
	}
	c.producer.compressor.compress(&out)
	out.add("MSG_TYPE", "reply")
	out.add(property.Correlation, to.correlationID)
	out.add(property.ReplyTo, to.clientID)
	out.add(property.TimeToLive, to.timeToLive)
	header := rocketmq.SendHeader{
		ProducerGroup: []byte(c.producer.group), Topic: []byte(reply.Topic), DefaultTopic: []byte(rocketmq.DefaultTopic), DefaultTopicQueues: 1,
		SysFlag: out.sysFlag, BornTime: time.Now().UnixMilli(), Properties: out.properties.Bytes,
	}
	command := &rocketmq.Command{Code: rocketmq.RequestSendReplyCompact, Body: out.body}
	header.Encode(command)

	// Only a broker that the requester is connected to can push to it, and those have the request's topic.
	route, err := c.cluster.Route(ctx, request.Topic)
	if err != nil {
		return err
	}
	for _, broker := range route.Brokers {
		answer, failure := c.cluster.CallMaster(ctx, broker.Name, command)
		if failure == nil {
			failure = remote.Refused(answer)
		}
		if err = failure; !errors.Is(err, ErrUnavailable) {
			return err
		}
	}
	return fmt.Errorf("replying to %s: %w", to.clientID, cmp.Or(err, ErrUnavailable))
}
