package scenarios

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// awaitStable waits until a group's members hold the given numbers of partitions.
func awaitStable(t *testing.T, admin *kadm.Client, group string, shares ...int) (described kadm.DescribedGroup) {
	t.Helper()
	scenario.Await(t, "the group", fmt.Sprint("Stable", shares), func() string {
		groups, err := admin.DescribeGroups(scenario.Context(t), group)
		if err != nil {
			return err.Error()
		}
		described = groups[group]
		var held []int
		for _, member := range described.Members {
			if assignment, ok := member.Assigned.AsConsumer(); ok && len(assignment.Topics) == 1 {
				held = append(held, len(assignment.Topics[0].Partitions))
			}
		}
		return fmt.Sprint(described.State, held)
	})
	return described
}

func TestKafkaStaticMemberReturnsWithoutRebalance(t *testing.T) {
	addr := kafkaBroker(t)
	topic, group, admin := kafkatest.NewTopic(t, addr, 2), scenario.Name("group"), kafkatest.Admin(t, addr)
	join := func(instance string) *kgo.Client {
		return franzMember(t, addr, group, topic, kgo.InstanceID(instance), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	}
	join("leader")
	awaitStable(t, admin, group, 2)
	follower := join("follower")
	awaitStable(t, admin, group, 1, 1)
	kafkatest.Produce(t, addr, []*kgo.Record{{Topic: topic, Partition: 0}, {Topic: topic, Partition: 1}})
	partition := kafkatest.Poll(t, follower, 1)[0].Partition
	oldID, oldGeneration := follower.GroupMetadata()
	follower.Close()

	returned := join("follower")
	require.Equal(t, partition, kafkatest.Poll(t, returned, 1)[0].Partition)
	newID, newGeneration := returned.GroupMetadata()
	require.Equal(t, oldGeneration, newGeneration)
	require.NotEqual(t, oldID, newID)

	heartbeat := &kmsg.HeartbeatRequest{Version: 4, Group: group, Generation: oldGeneration, MemberID: oldID, InstanceID: new("follower")}
	require.Equal(t, kerr.FencedInstanceID.Code, kafkatest.Call[*kmsg.HeartbeatResponse](kafkatest.Dial(t, addr), heartbeat).ErrorCode)

	returned.Close()
	left, err := admin.LeaveGroup(scenario.Context(t), kadm.LeaveGroup(group).InstanceIDs("follower"))
	require.NoError(t, errors.Join(err, left.Error()))
	require.Equal(t, "leader", *awaitStable(t, admin, group, 2).Members[0].InstanceID)
}

func TestKafkaGroupAdministration(t *testing.T) {
	addr := kafkaBroker(t)
	topic, group := kafkatest.NewTopic(t, addr, 2), scenario.Name("group")
	admin, ctx := kafkatest.Admin(t, addr), scenario.Context(t)
	member := franzMember(t, addr, group, topic, kgo.ClientID("billing"), kgo.DisableAutoCommit())
	described := awaitStable(t, admin, group, 2)
	require.Equal(t, "consumer", described.ProtocolType)
	require.Equal(t, "cooperative-sticky", described.Protocol)
	require.Equal(t, "billing", described.Members[0].ClientID)
	require.Contains(t, described.Members[0].ClientHost, "127.0.0.1")
	listed := func(states ...string) []string {
		groups, err := admin.ListGroups(ctx, states...)
		require.NoError(t, err)
		return groups.Groups()
	}
	require.Contains(t, listed("Stable"), group)
	require.NotContains(t, listed("Empty"), group)

	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, Partition: 0, At: 7, LeaderEpoch: -1, Metadata: "note"})
	offsets.Add(kadm.Offset{Topic: topic, Partition: 1, At: 9, LeaderEpoch: -1})
	deleteOffset := func() error {
		deleted, err := admin.DeleteOffsets(ctx, group, kadm.TopicsSet{topic: {1: {}}})
		return errors.Join(err, deleted.Error())
	}
	deleteGroup := func() error {
		deleted, err := admin.DeleteGroups(ctx, group)
		return errors.Join(err, deleted.Error())
	}
	require.ErrorIs(t, admin.CommitAllOffsets(ctx, group, offsets), kerr.UnknownMemberID)
	require.ErrorIs(t, deleteOffset(), kerr.GroupSubscribedToTopic)
	require.ErrorIs(t, deleteGroup(), kerr.NonEmptyGroup)

	member.Close()
	require.NoError(t, admin.CommitAllOffsets(ctx, group, offsets))
	require.Contains(t, listed("Empty"), group)
	require.NoError(t, deleteOffset())
	fetched, err := admin.FetchOffsets(ctx, group)
	require.NoError(t, err)
	require.Len(t, fetched[topic], 1)
	require.EqualValues(t, 7, fetched[topic][0].At)
	require.Equal(t, "note", fetched[topic][0].Metadata)

	require.NoError(t, deleteGroup())
	require.NotContains(t, listed(), group)
	require.EqualValues(t, -1, kafkatest.Committed(t, addr, group, topic, 0))
	require.ErrorIs(t, deleteGroup(), kerr.GroupIDNotFound)
}

func TestKafkaGroupOutlivesTheBroker(t *testing.T) {
	broker := twinMQ(t)
	addr := broker.KafkaAddr
	topic, group := kafkatest.NewTopic(t, addr, 1), scenario.Name("group")
	member := franzMember(t, addr, group, topic, kgo.DisableAutoCommit())
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "before"))
	require.NoError(t, member.CommitRecords(scenario.Context(t), kafkatest.Poll(t, member, 1)...))

	broker.Kill()
	broker.Start()
	awaitStable(t, kafkatest.Admin(t, addr), group, 1)
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "after"))
	// The member also reports that it lost its session, which is expected.
	var values []string
	for ctx := scenario.Context(t); len(values) == 0 && ctx.Err() == nil; {
		values = kafkatest.Values(member.PollFetches(ctx).Records())
	}
	require.Equal(t, []string{"after"}, values)
}
