package client

import (
	"context"
	"slices"

	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/sdk"
)

// groupMember is this process's part in a RocketMQ consumer group.
type groupMember struct {
	client *rocketmqClient
	group  string
	joined *remote.Member
}

func (c *rocketmqClient) joinGroup(subscription Subscription) *groupMember {
	expression, kind := subscription.expression()
	member := &remote.Member{Consumer: &rocketmq.ConsumerData{
		Group: subscription.Group, ConsumeType: "CONSUME_ACTIVELY", MessageModel: "CLUSTERING", ConsumeFrom: "CONSUME_FROM_FIRST_OFFSET",
		Subscriptions: []rocketmq.Subscription{{Topic: c.target.Topic, Expression: expression, ExpressionType: kind}},
	}}
	c.Join(member)
	return &groupMember{client: c, group: subscription.Group, joined: member}
}

// share renews the membership on every broker of the topic, and returns this member's queues.
func (m *groupMember) share(ctx context.Context, queues []sdk.MessageQueue) ([]sdk.MessageQueue, error) {
	for _, each := range queues {
		if each.QueueID > 0 {
			continue // once for each broker
		}
		if err := m.client.persistAtMaster(ctx, each, 0, m.client.HeartbeatTo); err != nil {
			return nil, err
		}
	}
	reply, err := m.client.query(ctx, queues[0], rocketmq.NewRequest(rocketmq.RequestMembers).Add("consumerGroup", m.group), 0)
	if err != nil {
		return nil, err
	}
	var members rocketmq.Members
	if err := rocketmq.UnmarshalBody(reply.Body, &members); err != nil {
		return nil, err
	}
	slices.Sort(members.ClientIDs)
	return sdk.AllocateAverage()(m.client.ClientID(), members.ClientIDs, queues), nil
}

// committed returns the group's offset, or errNoOffset.
func (m *groupMember) committed(ctx context.Context, in sdk.MessageQueue) (int64, error) {
	request := m.client.aboutQueue(rocketmq.RequestGetOffset, in).Add("consumerGroup", m.group).Add("setZeroIfNotFound", "false")
	return m.client.offset(ctx, in, request)
}

// commit outlives ctx, because the messages before offset have been delivered.
func (m *groupMember) commit(ctx context.Context, in sdk.MessageQueue, offset int64) error {
	request := m.client.aboutQueue(rocketmq.RequestCommitOffset, in).Add("consumerGroup", m.group).AddInt("commitOffset", offset)
	_, err := m.client.query(context.WithoutCancel(ctx), in, request, 0)
	return err
}

// leave waits for the brokers, so that a member started next is given all the queues.
func (m *groupMember) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startupGrace)
	defer cancel()
	m.client.Leave(ctx, m.joined)
}
