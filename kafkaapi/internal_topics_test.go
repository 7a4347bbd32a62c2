package kafkaapi

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

func TestAskingForAnInternalTopicCreatesIt(t *testing.T) {
	conn := startServer(t, broker.Options{DefaultPartitions: 3}).dial()
	for _, topic := range call[*kmsg.MetadataResponse](conn, newMetadata(12, false, ".RETRY.g", ".DLQ.g", ".CHECK.g")).Topics {
		if expectCode(t, *topic.Topic, topic.ErrorCode, nil); !topic.IsInternal || len(topic.Partitions) != 1 {
			t.Errorf("%s is %+v; want one internal partition", *topic.Topic, topic)
		}
	}
	for _, topic := range call[*kmsg.MetadataResponse](conn, newMetadata(12, true, "orders", ".RETRY.", ".dlq.g")).Topics {
		expectCode(t, *topic.Topic, topic.ErrorCode, kerr.UnknownTopicOrPartition)
	}
	illegal := call[*kmsg.MetadataResponse](conn, newMetadata(12, true, ".RETRY.no spaces")).Topics[0]
	expectCode(t, "an illegal group", illegal.ErrorCode, kerr.InvalidTopicException)
}

func TestOnlyKafkaGoIsNotToldThatATopicIsInternal(t *testing.T) {
	server := startServer(t, broker.Options{})
	for versions, want := range map[[2]int16]bool{{0, 8}: false, {2, 8}: true, {0, 1}: true, {0, 9}: true} {
		conn := server.dial()
		call[*kmsg.ApiVersionsResponse](conn, &kmsg.ApiVersionsRequest{Version: versions[0]})
		if got := call[*kmsg.MetadataResponse](conn, newMetadata(versions[1], false, ".RETRY.g")).Topics[0].IsInternal; got != want {
			t.Errorf("with ApiVersions and Metadata at %v, internal is %t", versions, got)
		}
	}
}

func TestAGroupStartsAnInternalTopicAtItsBeginning(t *testing.T) {
	server := startServer(t, broker.Options{})
	retries, m := server.addTopic(".RETRY.g", 2), server.member("g", 9)
	m.expectOffsets(retries, []int32{0, 2}, `0 0 -1 "" 0`, `2 -1 -1 "" 0`)
	m.expectOffsets(nil, nil)
	m.commit(retries, 5, nil)
	m.expectOffsets(retries, []int32{0, 1}, `0 5 -1 "" 0`, `1 0 -1 "" 0`)
}
