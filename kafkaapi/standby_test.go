package kafkaapi

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

// holdWithRocketMQ adds a RocketMQ member to the group "g".
func (s *testServer) holdWithRocketMQ() (leave func()) {
	s.broker.EnterGroup("g", broker.Member{
		Party: broker.Party{Wire: broker.RocketMQ}, ID: "r", ClientID: "r", Host: "10.0.0.1", SessionTimeout: time.Minute,
	})
	return func() { s.broker.ExitGroup("g", broker.RocketMQ, "r") }
}

// wantStandby syncs, and checks for version 0, no topics and null user data.
func (m *wireMember) wantStandby() {
	m.t.Helper()
	if got := m.sync(nil).MemberAssignment; !bytes.Equal(got, []byte{0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFF}) {
		m.t.Fatalf("the assignment is %x, want a well-formed empty one", got)
	}
}

func (c *testConn) wantDescription(want string) {
	c.t.Helper()
	described := c.describeGroup(5, "g")
	got := described.State + " " + described.Protocol
	for _, member := range described.Members {
		got += fmt.Sprintf(", %s%s", member.ClientID, member.ClientHost)
	}
	if got != want {
		c.t.Fatalf("the group is %q, want %q", got, want)
	}
}

func TestAKafkaMemberStandsByUntilRocketMQHasLeft(t *testing.T) {
	for _, version := range []int16{0, 3} {
		server := startServer(t, broker.Options{})
		orders, leave := server.addTopic("orders", 1), server.holdWithRocketMQ()
		m := server.member("g", version, "orders")
		if joined := m.join(nil); joined.LeaderID == m.id || len(joined.Members) > 0 {
			t.Fatalf("a standby was asked to assign: %+v", joined)
		}
		m.wantStandby()
		m.wantDescription("Stable rocketmq, test-client/127.0.0.1[standby], r/10.0.0.1")
		expectCode(t, "Heartbeat", m.heartbeat(), nil)
		m.version = 3
		m.commit(orders, 1, kerr.RebalanceInProgress)

		leave()
		m.awaitRebalance()
		m.commit(orders, 1, kerr.RebalanceInProgress)
		m.lead().commit(orders, 1, nil)
		server.holdWithRocketMQ()
		m.wantDescription("Stable range, test-client/127.0.0.1, r/10.0.0.1[standby]")
	}
}

func TestAStreamsMemberIsToldToRetry(t *testing.T) {
	server := startServer(t, broker.Options{})
	leave, m := server.holdWithRocketMQ(), server.member("g", 3)
	request := m.joinRequest()
	request.Protocols[0].Name = "stream"
	expectCode(t, "JoinGroup", call[*kmsg.JoinGroupResponse](m.testConn, request).ErrorCode, kerr.CoordinatorLoadInProgress)
	m.wantDescription("Stable rocketmq, test-client/127.0.0.1[standby], r/10.0.0.1")
	leave()
	expectCode(t, "JoinGroup", call[*kmsg.JoinGroupResponse](m.testConn, request).ErrorCode, nil)
}

func TestAMemberWithAnotherFilterStandsBy(t *testing.T) {
	server := startServer(t, broker.Options{})
	member := func(clientID string) *wireMember {
		m := server.member("g", 3, "orders")
		m.clientID = clientID
		return m
	}
	member("[twinmq:orders tag=A").join(kerr.InvalidConfig)
	first, other := member("first [twinmq:orders tag=A]").lead(), member("[twinmq:orders tag=B]")
	other.send(other.joinRequest())
	first.awaitRebalance()
	if members := first.join(nil).Members; len(members) != 1 {
		t.Fatalf("the leader assigns to %+v, want only itself", members)
	}
	other.awaitJoin(nil)
	first.sync(nil, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: []byte("not for a standby")})
	other.wantStandby()
	first.leave(nil)
	other.awaitRebalance()
	if joined := other.join(nil); joined.LeaderID != other.id {
		t.Fatalf("the standby did not take over: %+v", joined)
	}
}

func TestKafkasToolsLeaveAloneAGroupThatRocketMQHolds(t *testing.T) {
	server := startServer(t, broker.Options{})
	orders, leave, tool := server.addTopic("orders", 1), server.holdWithRocketMQ(), server.member("g", 9)
	try := func(state string, reset, deletion *kerr.Error) {
		t.Helper()
		if listed := call[*kmsg.ListGroupsResponse](tool.testConn, &kmsg.ListGroupsRequest{Version: 4}).Groups; listed[0].GroupState != state {
			t.Errorf("the groups are %+v, want one that is %s", listed, state)
		}
		tool.commit(orders, 1, reset)
		expectCode(t, "OffsetDelete", call[*kmsg.OffsetDeleteResponse](tool.testConn, &kmsg.OffsetDeleteRequest{Group: "g"}).ErrorCode, deletion)
		deleted := call[*kmsg.DeleteGroupsResponse](tool.testConn, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}})
		expectCode(t, "DeleteGroups", deleted.Groups[0].ErrorCode, deletion)
	}
	try("Stable", kerr.UnknownMemberID, kerr.NonEmptyGroup)
	leave()
	try("Empty", nil, nil)
}
