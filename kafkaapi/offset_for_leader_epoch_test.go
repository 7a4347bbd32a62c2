package kafkaapi

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

func TestLeaderEpochsAcrossKills(t *testing.T) {
	// Four lives of the broker write no, two, no and three records.
	var server *testServer
	disk := memfs.New()
	for life, values := range [][]string{nil, {"a", "b"}, nil, {"c", "d", "e"}} {
		disk = disk.AfterKill()
		if server = startServer(t, broker.Options{FS: disk}); life == 0 {
			server.addTopic("orders", 1)
		}
		if values != nil {
			server.store(server.dial(), server.broker.Topic("orders"), 0, batchOf(values...))
		}
	}
	conn, term := server.dial(), server.broker.Term()
	if earliest, latest := conn.listOffset(11, "orders", earliestOffset), conn.listOffset(11, "orders", latestOffset); earliest.LeaderEpoch != term-2 || latest.LeaderEpoch != term {
		t.Errorf("in term %d the earliest offset is %+v and the latest %+v", term, earliest, latest)
	}

	for _, test := range []struct {
		current, asked, epoch int32
		end                   int64
		want                  *kerr.Error
	}{
		{term, term - 3, term - 3, 0, nil},
		{term, term - 2, term - 2, 2, nil},
		{noEpoch, term - 1, term - 1, 2, nil},
		{term, term, term, 5, nil},
		{term, term + 1, -1, -1, nil},
		{term, noEpoch, -1, -1, nil},
		{term - 1, term - 1, -1, -1, kerr.FencedLeaderEpoch},
		{term + 1, term, -1, -1, kerr.UnknownLeaderEpoch},
	} {
		for _, version := range server.versionsOf(kmsg.OffsetForLeaderEpoch) {
			got := call[*kmsg.OffsetForLeaderEpochResponse](conn, &kmsg.OffsetForLeaderEpochRequest{
				Version: version, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
					Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: test.current, LeaderEpoch: test.asked}},
				}},
			}).Topics[0].Partitions[0]
			if kerr.TypedErrorForCode(got.ErrorCode) != test.want || got.LeaderEpoch != test.epoch || got.EndOffset != test.end {
				t.Errorf("version %d: got %+v for %+v", version, got, test)
			}
		}
	}
}
