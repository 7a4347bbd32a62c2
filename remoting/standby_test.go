package remoting

import (
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/rocketmqwire/wiretest"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// holdWithKafka makes a Kafka member the holder of "g", with an offset on queue 0 of "orders".
func (f *fixture) holdWithKafka(offset int64) (leave func()) {
	f.t.Helper()
	f.broker.EnterGroup("g", broker.Member{ID: "k", SessionTimeout: memberLifetime})
	if _, err := f.broker.CommitOffsets("g", []broker.GroupOffset{{Queue: f.broker.Topic("orders").Queues[0], Offset: offset}}); err != nil {
		f.t.Fatal(err)
	}
	return func() { f.broker.ExitGroup("g", broker.Kafka, "k") }
}

// commitLeaves commits an offset on queue 0 of "orders", and checks what the group then has.
func (f *fixture) commitLeaves(peer *wiretest.Peer, offset, want int64) {
	f.t.Helper()
	peer.Expect(rocketmq.ReplyOK, request(rocketmq.RequestCommitOffset, "consumerGroup", "g", "topic", "orders", "queueId", 0, "commitOffset", offset))
	if got, _, err := f.broker.Offset(f.t.Context(), "g", f.broker.Topic("orders").Queues[0]); err != nil || got.Offset != want {
		f.t.Fatalf("after a commit of %d the offset is %d (%v), want %d", offset, got.Offset, err, want)
	}
}

func TestAStandbyGetsNothingUntilItIsToldToTakeOver(t *testing.T) {
	f := startWithTopic(t)
	f.sendTagged("a", "b", "c")
	leave := f.holdWithKafka(2)
	f.Expect(rocketmq.ReplyOK, join(holderAlias, "g"))
	f.wantChange(holderAlias + "!")
	f.want(f.pull(pullFrom("orders", 0).Add("sysFlag", "5").Add("commitOffset", "1")), rocketmq.ReplyNothingNew, 0)
	f.commitLeaves(f.Peer, 3, 2)
	lock := wiretest.WithBody(request(rocketmq.RequestLockQueues),
		rocketmq.LockRequest{Group: "g", ClientID: "a", Queues: []rocketmq.MessageQueue{{Topic: "orders"}}})
	if granted := wiretest.Body[rocketmq.LockResult](f.Peer, lock).Granted; len(granted) > 0 {
		t.Errorf("a standby locked %v", granted)
	}
	if described := f.server.members.describe("g"); len(described) != 1 || !described[0].standby {
		t.Errorf("the group is described as %+v", described)
	}

	leave()
	f.wantChange(holderAlias)
	f.commitLeaves(f.Peer, 0, 2)
	f.want(f.pull(pullFrom("orders", 0)), rocketmq.ReplyNothingNew, 2)
	f.want(f.pull(pullFrom("orders", 2)), rocketmq.ReplyOK, 3, "c")
	f.commitLeaves(f.Peer, 0, 2)
	f.commitLeaves(f.Peer, 3, 3)
}

func TestAToolsResetCountsOnceTheHolderHasLeftAndAPausedMembersCommitDoesNot(t *testing.T) {
	f := startWithTopic(t)
	leave, paused := f.holdWithKafka(2), f.dial()
	paused.Expect(rocketmq.ReplyOK, join("paused", "g"))
	f.commitLeaves(paused, 0, 2)
	f.commitLeaves(f.Peer, 1, 2)
	leave()
	f.commitLeaves(paused, 0, 2)
	f.commitLeaves(f.Peer, 1, 1)
}

func TestAStandbyThatHasOnlyAskedForItsOffsetIsMovedOn(t *testing.T) {
	f := startWithTopic(t)
	f.sendTagged("a", "b")
	f.holdWithKafka(1)
	f.Expect(rocketmq.ReplyOK, join("a", "g"))
	f.Expect(rocketmq.ReplyOK, request(rocketmq.RequestGetOffset, "consumerGroup", "g", "topic", "orders", "queueId", 0))
	f.holdWithKafka(2)()
	f.want(f.decodePull(f.dial().Ask(pullFrom("orders", 1))), rocketmq.ReplyNothingNew, 2)
}

func TestBroadcastConsumersNeitherHoldNorStandBy(t *testing.T) {
	f := startWithTopic(t)
	f.sendTagged("a")
	f.Expect(rocketmq.ReplyOK, wiretest.WithBody(request(rocketmq.RequestHeartbeat),
		rocketmq.Heartbeat{ClientID: "a", Consumers: []rocketmq.ConsumerData{{Group: "g", MessageModel: broadcasting}}}))
	f.holdWithKafka(1)
	f.want(f.pull(pullFrom("orders", 0)), rocketmq.ReplyOK, 1, "a")
	if members := f.broker.Roster("g").Members; len(members) != 1 || members[0].Standby {
		t.Errorf("the members are %+v, want only Kafka's, as the holder", members)
	}
}

func TestAHeldPullYieldsNothingOnceKafkaHoldsTheGroup(t *testing.T) {
	f := startWithTopic(t)
	held := pullFrom("orders", 0).Add("sysFlag", "6").AddInt("suspendTimeoutMillis", holdTime.Milliseconds())
	replies, peer := make(chan *rocketmq.Command, 1), f.dial()
	go func() {
		reply, _ := peer.Call(t.Context(), held)
		replies <- reply
	}()
	wiretest.Eventually(t, "the pull waits", func() bool { return f.clock.holds.Load() == 1 })
	f.holdWithKafka(0)
	f.sendTagged("a")
	wiretest.Eventually(t, "the pull is answered", func() bool {
		f.clock.Advance(standbyHold)
		return len(replies) > 0
	})
	f.want(f.decodePull(<-replies), rocketmq.ReplyNothingNew, 0)
}

func TestAShutdownIsNotTheMembersLeaving(t *testing.T) {
	f := startWithTopic(t)
	member := f.dial()
	member.Expect(rocketmq.ReplyOK, join("a", "g"))
	f.server.Close()
	member.Close()
	wiretest.Eventually(t, "the close is handled", func() bool { return len(f.server.members.list("g")) == 0 })
	if holder, _ := f.broker.Holder("g"); holder != rocketMQParty {
		t.Error("RocketMQ no longer holds the group")
	}
}
