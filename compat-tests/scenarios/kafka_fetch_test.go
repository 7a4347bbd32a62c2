package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// describeTopic asks a new client, which has no cached metadata.
func describeTopic(t *testing.T, addr, topic string) kadm.TopicDetail {
	t.Helper()
	admin := kafkatest.Admin(t, addr)
	defer admin.Close()
	topics, err := admin.ListTopicsWithInternal(scenario.Context(t), topic)
	require.NoError(t, err)
	return topics[topic]
}

func TestKafkaLongPoll(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn, request := kafkatest.Dial(t, addr), kafkatest.FetchRequest(topic, 0)

	request.MaxWaitMillis = 200
	asked := time.Now()
	empty := conn.Fetch(request)
	require.Greater(t, time.Since(asked), 150*time.Millisecond, "an empty fetch must be held")
	require.Zero(t, empty.ErrorCode)
	require.Equal(t, []byte{}, empty.RecordBatches, "librdkafka cannot parse null records")

	// This wait outlasts the scenario's patience, so only the record can end it.
	request.MaxWaitMillis = int32(2 * scenario.Patience.Milliseconds())
	conn.Send(request)
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "wake up"))
	woken := conn.Receive(request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	require.Equal(t, []int64{0}, kafkatest.BatchOffsets(woken.RecordBatches))
	require.EqualValues(t, 1, woken.HighWatermark)
}

func TestKafkaFetchLimits(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn := kafkatest.Dial(t, addr)
	batch := kafkatest.Seal(kafkatest.Batch(strings.Repeat("a", 500), strings.Repeat("b", 500)))
	for i := range int64(3) {
		requireOffset(t, 2*i, conn, topic, batch)
	}
	size := int32(len(batch))
	for _, test := range []struct {
		name                       string
		offset                     int64
		maxBytes, partitionMaximum int32
		want                       []int64
		err                        error
	}{
		{"everything", 0, 3 * size, 3 * size, []int64{0, 2, 4}, nil},
		{"from inside a batch", 3, 3 * size, 3 * size, []int64{2, 4}, nil},
		{"the request's limit", 0, 3*size - 1, 3 * size, []int64{0, 2}, nil},
		{"the partition's limit", 0, 3 * size, 2 * size, []int64{0, 2}, nil},
		{"a first batch above both limits", 0, 1, 1, []int64{0}, nil},
		{"at the end", 6, size, size, nil, nil},
		{"past the end", 7, size, size, nil, kerr.OffsetOutOfRange},
	} {
		request := kafkatest.FetchRequest(topic, test.offset)
		request.MaxBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = test.maxBytes, test.partitionMaximum
		result := conn.Fetch(request)
		require.Equal(t, test.err, kerr.ErrorForCode(result.ErrorCode), test.name)
		require.Equal(t, test.want, kafkatest.BatchOffsets(result.RecordBatches), test.name)
	}
}

func TestKafkaFetchOfUnknownTopic(t *testing.T) {
	conn := kafkatest.Dial(t, kafkaBroker(t))
	request := kafkatest.FetchRequest(scenario.Name("missing"), 0)
	require.Equal(t, kerr.UnknownTopicOrPartition.Code, conn.Fetch(request).ErrorCode)
	request.Version, request.Topics[0].TopicID = 13, [16]byte{1, 2, 3}
	require.Equal(t, kerr.UnknownTopicID.Code, conn.Fetch(request).ErrorCode)
}

func TestKafkaListOffsets(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	base := time.Now().Add(-time.Minute).UnixMilli()
	// Two batches, whose timestamps do not rise with their offsets.
	for _, delays := range [][]int64{{10, 40, 20}, {30, 60, 50}} {
		var records []*kgo.Record
		for _, delay := range delays {
			records = append(records, &kgo.Record{Topic: topic, Value: []byte(compressible("")), Timestamp: time.UnixMilli(base + delay)})
		}
		kafkatest.Produce(t, addr, records)
	}
	conn := kafkatest.Dial(t, addr)
	const latest, earliest, largestTimestamp = -1, -2, -3
	for asked, want := range map[int64][2]int64{
		earliest: {0, -1}, latest: {6, -1}, largestTimestamp: {4, base + 60},
		base: {0, base + 10}, base + 20: {1, base + 40}, base + 41: {4, base + 60}, base + 61: {-1, -1},
	} {
		result := listOffset(conn, 7, topic, asked)
		require.Zero(t, result.ErrorCode)
		require.Equal(t, want, [2]int64{result.Offset, result.Timestamp}, "offset and timestamp for %d", asked)
	}
}

func listOffset(conn *kafkatest.Conn, version int16, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.Version = version
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	return kafkatest.Call[*kmsg.ListOffsetsResponse](conn, request).Topics[0].Partitions[0]
}

func endOfEpoch(t *testing.T, addr, topic string, epoch int32) int64 {
	t.Helper()
	var request kadm.OffsetForLeaderEpochRequest
	request.Add(topic, 0, epoch)
	ends, err := kafkatest.Admin(t, addr).OffsetForLeaderEpoch(scenario.Context(t), request)
	require.NoError(t, errors.Join(err, ends[topic][0].Err))
	return ends[topic][0].EndOffset
}

func TestKafkaLeaderEpochsAgree(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "a", "b"))
	epoch := describeTopic(t, addr, topic).Partitions[0].LeaderEpoch
	require.Equal(t, epoch, kafkatest.ReadAll(t, addr, topic, 0)[0].LeaderEpoch)
	require.EqualValues(t, 2, endOfEpoch(t, addr, topic, epoch))

	request := kafkatest.FetchRequest(topic, 0)
	request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch + 1
	require.Equal(t, kerr.UnknownLeaderEpoch.Code, kafkatest.Dial(t, addr).Fetch(request).ErrorCode)
}

func TestKafkaLeaderEpochRisesAfterKill(t *testing.T) {
	broker := twinMQ(t)
	addr := broker.KafkaAddr
	topic := kafkatest.NewTopic(t, addr, 1)
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "a", "b"))
	before := describeTopic(t, addr, topic)
	broker.Kill()
	broker.Start()
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "c"))
	after := describeTopic(t, addr, topic)

	require.Equal(t, before.ID, after.ID)
	require.Greater(t, after.Partitions[0].LeaderEpoch, before.Partitions[0].LeaderEpoch)
	require.EqualValues(t, 2, endOfEpoch(t, addr, topic, before.Partitions[0].LeaderEpoch))
	require.EqualValues(t, 3, endOfEpoch(t, addr, topic, after.Partitions[0].LeaderEpoch))
}

func TestKafkaEveryVersionOfTheDataPath(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn, id := kafkatest.Dial(t, addr), describeTopic(t, addr, topic).ID
	var offsets []int64
	for version := int16(3); version <= 13; version++ {
		request := kafkatest.ProduceRequest(topic, kafkatest.Seal(kafkatest.Batch(fmt.Sprint(version))))
		request.Version, request.Topics[0].TopicID = version, id
		result := kafkatest.Call[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0]
		require.Zero(t, result.ErrorCode, "Produce v%d", version)
		require.EqualValues(t, len(offsets), result.BaseOffset, "Produce v%d", version)
		offsets = append(offsets, result.BaseOffset)
	}
	for version := int16(4); version <= 18; version++ {
		request := kafkatest.FetchRequest(topic, 0)
		request.Version, request.Topics[0].TopicID = version, id
		require.Equal(t, offsets, kafkatest.BatchOffsets(conn.Fetch(request).RecordBatches), "Fetch v%d", version)
	}
	for version := int16(1); version <= 10; version++ {
		require.EqualValues(t, len(offsets), listOffset(conn, version, topic, -1).Offset, "ListOffsets v%d", version)
	}
	for version := int16(0); version <= 13; version++ {
		request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		metadata := kafkatest.Call[*kmsg.MetadataResponse](conn, request)
		require.Equal(t, addr, fmt.Sprintf("%s:%d", metadata.Brokers[0].Host, metadata.Brokers[0].Port), "Metadata v%d", version)
		require.Equal(t, metadata.Brokers[0].NodeID, metadata.Topics[0].Partitions[0].Leader, "Metadata v%d", version)
	}
}

// Old librdkafka silently drops a feature unless these exact versions are inside the advertised ranges.
func TestKafkaAdvertisesOldVersions(t *testing.T) {
	response := kafkatest.Call[*kmsg.ApiVersionsResponse](kafkatest.Dial(t, kafkaBroker(t)), kmsg.NewPtrApiVersionsRequest())
	oldest := map[kmsg.Key]int16{}
	for _, api := range response.ApiKeys {
		oldest[kmsg.Key(api.ApiKey)] = api.MinVersion
	}
	for key, version := range map[kmsg.Key]int16{
		kmsg.Produce: 0, kmsg.Fetch: 4, kmsg.ListOffsets: 1, kmsg.FindCoordinator: 0, kmsg.OffsetCommit: 2, kmsg.OffsetFetch: 1,
		kmsg.JoinGroup: 0, kmsg.SyncGroup: 0, kmsg.Heartbeat: 0, kmsg.LeaveGroup: 0, kmsg.InitProducerID: 0,
		kmsg.OffsetForLeaderEpoch: 2, kmsg.DescribeConfigs: 1,
	} {
		require.Contains(t, oldest, key)
		require.LessOrEqual(t, oldest[key], version, key.Name())
	}
}
