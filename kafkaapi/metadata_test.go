package kafkaapi

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

func newMetadata(version int16, allowCreation bool, names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: allowCreation}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func TestMetadataListsTheTopicsOfThisWire(t *testing.T) {
	server := startServer(t, broker.Options{})
	orders, conn := server.addTopic("orders", 2), server.dial()
	server.addTopic(".RETRY.billing", 1)
	server.addTopic("only|rocketmq", 1)
	for _, version := range server.versionsOf(kmsg.Metadata) {
		response := call[*kmsg.MetadataResponse](conn, newMetadata(version, false))
		if len(response.Topics) != 2 || *response.Topics[0].Topic != ".RETRY.billing" || *response.Topics[1].Topic != "orders" {
			t.Fatalf("version %d: got the topics %+v", version, response.Topics)
		}
		retries, topic := response.Topics[0], response.Topics[1]
		last := topic.Partitions[len(topic.Partitions)-1]
		for what, right := range map[string]bool{
			"partitions":    last.Partition == 1 && last.Leader == testNodeID && slices.Equal(last.ISR, []int32{testNodeID}),
			"internal flag": version < 1 || (retries.IsInternal && !topic.IsInternal),
			"controller":    version < 1 || response.ControllerID == testNodeID,
			"cluster id":    version < 2 || *response.ClusterID == server.broker.ClusterID(),
			"leader epoch":  version < 7 || last.LeaderEpoch == server.broker.Term(),
			"topic id":      version < 10 || topic.TopicID == orders.ID,
		} {
			if !right {
				t.Errorf("version %d: wrong %s in %+v", version, what, response)
			}
		}
		if version >= 1 {
			none := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
			if topics := call[*kmsg.MetadataResponse](conn, none).Topics; len(topics) != 0 {
				t.Errorf("version %d: an empty list got %d topics", version, len(topics))
			}
		}
	}
}

func TestMetadataByID(t *testing.T) {
	server := startServer(t, broker.Options{AutoCreateTopics: true})
	orders, hidden := server.addTopic("orders", 1), server.addTopic("only|rocketmq", 1)
	topics := call[*kmsg.MetadataResponse](server.dial(), &kmsg.MetadataRequest{
		Version: 12, AllowAutoTopicCreation: true, IncludeTopicAuthorizedOperations: true,
		Topics: []kmsg.MetadataRequestTopic{{TopicID: orders.ID, Topic: new("")}, {TopicID: orders.ID}, {TopicID: hidden.ID}},
	}).Topics
	const allTopicOperations = 3576
	if len(topics) != 2 || *topics[0].Topic != "orders" || topics[0].AuthorizedOperations != allTopicOperations {
		t.Fatalf("got %+v", topics)
	}
	expectCode(t, "hidden topic", topics[1].ErrorCode, kerr.UnknownTopicID)
	if topics[1].Topic != nil || topics[1].TopicID != hidden.ID {
		t.Errorf("the unknown id came back as %+v", topics[1])
	}
}

func TestMetadataCreatesTopics(t *testing.T) {
	for name, test := range map[string]struct {
		enabled bool
		request *kmsg.MetadataRequest
		want    *kerr.Error
	}{
		"allowed":             {true, newMetadata(12, true, "fresh"), nil},
		"before version 4":    {true, newMetadata(1, false, "fresh"), nil},
		"the client declines": {true, newMetadata(12, false, "fresh"), kerr.UnknownTopicOrPartition},
		"the broker declines": {false, newMetadata(12, true, "fresh"), kerr.UnknownTopicOrPartition},
		"illegal name":        {true, newMetadata(12, true, "only|rocketmq"), kerr.InvalidTopicException},
		"empty name":          {true, newMetadata(12, true, ""), kerr.InvalidTopicException},
	} {
		server := startServer(t, broker.Options{AutoCreateTopics: test.enabled, DefaultPartitions: 3})
		topic := call[*kmsg.MetadataResponse](server.dial(), test.request).Topics[0]
		expectCode(t, name, topic.ErrorCode, test.want)
		if created := len(server.broker.Topics()) == 1; created != (test.want == nil) || (created && len(topic.Partitions) != 3) {
			t.Errorf("%s: created=%v, with %d partitions", name, created, len(topic.Partitions))
		}
	}
}

func TestMetadataCreatesManyTopicsForRacingClients(t *testing.T) {
	server := startServer(t, broker.Options{AutoCreateTopics: true})
	var names []string
	for i := range maxSharingSync + 10 {
		names = append(names, fmt.Sprint("topic-", i))
	}
	request, conns := newMetadata(12, true, names...), []*testConn{server.dial(), server.dial()}
	for _, conn := range conns {
		conn.send(request)
	}
	for _, conn := range conns {
		topics := receive[*kmsg.MetadataResponse](conn, request).Topics
		for i, name := range names {
			if topics[i].ErrorCode != 0 || topics[i].TopicID != server.broker.Topic(name).ID {
				t.Fatalf("%s came back as %+v", name, topics[i])
			}
		}
	}
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	server := startServer(t, broker.Options{})
	for addr, want := range map[string]string{server.addr: server.addr, server.listen("kafka.example", 19092): "kafka.example:19092"} {
		conn := dialAddress(t, addr)
		node := call[*kmsg.MetadataResponse](conn, newMetadata(12, false)).Brokers[0]
		if got := fmt.Sprint(node.Host, ":", node.Port); got != want || node.NodeID != testNodeID {
			t.Errorf("Metadata gives node %d at %s, want %s", node.NodeID, got, want)
		}
		for _, version := range server.versionsOf(kmsg.DescribeCluster) {
			cluster := call[*kmsg.DescribeClusterResponse](conn, &kmsg.DescribeClusterRequest{Version: version, EndpointType: brokerEndpoint})
			got := fmt.Sprint(cluster.Brokers[0].Host, ":", cluster.Brokers[0].Port)
			if got != want || cluster.ControllerID != testNodeID || cluster.ClusterID != server.broker.ClusterID() {
				t.Errorf("DescribeCluster version %d gives %+v, want the address %s", version, cluster, want)
			}
		}
	}
	controllers := &kmsg.DescribeClusterRequest{Version: 1, EndpointType: controllerEndpoint}
	expectCode(t, "controllers", call[*kmsg.DescribeClusterResponse](server.dial(), controllers).ErrorCode, kerr.MismatchedEndpointType)
}
