package kafkaapi

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

// listOffset asks about partition 0.
func (c *testConn) listOffset(version int16, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return call[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{Version: version, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}).Topics[0].Partitions[0]
}

func TestListOffsets(t *testing.T) {
	server := startServer(t, broker.Options{})
	topic, conn := server.addTopic("orders", 1), server.dial()
	server.store(conn, topic, 0, testBatch{values: []string{"a", "b", "c"}, timestamps: []int64{100, 300, 200}}.encode())
	server.store(conn, topic, 0, testBatch{values: []string{"d", "e", "f"}, timestamps: []int64{150, 900, 400}}.encode())

	for _, test := range []struct {
		since                    int16
		asked, offset, timestamp int64
	}{
		{1, latestOffset, 6, -1},
		{1, earliestOffset, 0, -1},
		{1, 0, 0, 100},
		{1, 150, 1, 300},
		{1, 301, 4, 900},
		{1, 901, -1, -1},
		{7, maxTimestampOffset, 4, 900},
		{8, earliestLocalOffset, 0, -1},
		{9, latestTieredOffset, -1, -1},
		{11, earliestPendingUploadOffset, -1, -1},
		{12, -7, -1, -1},
	} {
		for _, version := range server.versionsOf(kmsg.ListOffsets) {
			got, want := conn.listOffset(version, "orders", test.asked), kmsg.NewListOffsetsResponseTopicPartition()
			if version < test.since {
				want.ErrorCode = kerr.UnsupportedVersion.Code
			} else if want.Offset, want.Timestamp = test.offset, test.timestamp; version >= 4 && test.offset >= 0 {
				want.LeaderEpoch = server.broker.Term()
			}
			if got.ErrorCode != want.ErrorCode || got.Offset != want.Offset || got.Timestamp != want.Timestamp || got.LeaderEpoch != want.LeaderEpoch {
				t.Errorf("version %d, timestamp %d: got %+v, want %+v", version, test.asked, got, want)
			}
		}
	}
	expectCode(t, "unknown topic", conn.listOffset(11, "missing", latestOffset).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestListOffsetsOfAnEmptyPartition(t *testing.T) {
	server := startServer(t, broker.Options{})
	server.addTopic("empty", 1)
	conn := server.dial()
	for asked, want := range map[int64]int64{latestOffset: 0, earliestOffset: 0, maxTimestampOffset: -1, 0: -1} {
		if got := conn.listOffset(11, "empty", asked); got.ErrorCode != 0 || got.Offset != want {
			t.Errorf("timestamp %d: got %+v, want offset %d", asked, got, want)
		}
	}
}
