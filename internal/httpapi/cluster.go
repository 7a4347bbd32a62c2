package httpapi

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
)

func timeOf(millis int64) adminapi.Time { return adminapi.TimeOf(time.UnixMilli(millis)) }

func wireName(wire broker.Wire) string { return strings.ToLower(wire.String()) }

func (b *Backend) cluster(ctx context.Context, _ adminapi.Empty) (adminapi.Cluster, error) {
	traffic := b.Broker.Traffic()
	cluster := adminapi.Cluster{
		ID: b.Broker.ClusterID(), Name: b.ClusterName, Nodes: b.nodes(traffic.StartedAt),
		MessagesInPerSecond: traffic.In.Rate(time.Minute), MessagesOutPerSecond: traffic.Out.Rate(time.Minute),
	}
	for _, topic := range b.Broker.Topics() {
		cluster.Topics, cluster.Partitions = cluster.Topics+1, cluster.Partitions+len(topic.Queues)
	}
	groups, err := b.Broker.Groups(ctx)
	// An operator needs the nodes most when they have no leader.
	if err != nil && !errors.Is(err, broker.ErrNotLeader) {
		return cluster, err
	}
	deferred, err := b.Broker.Deferrals(ctx)
	cluster.Groups, cluster.Timers, cluster.Halves, cluster.ParkedHalves = len(groups), deferred.Timers, deferred.Halves+deferred.Parked, deferred.Parked
	if errors.Is(err, broker.ErrNotLeader) {
		err = nil
	}
	return cluster, err
}

func (b *Backend) nodes(startedAt int64) (nodes []adminapi.Node) {
	options := b.Broker.Options()
	self := adminapi.Node{
		ID: options.NodeID, BrokerName: b.BrokerName, Role: adminapi.NodeAlone, StartedAt: timeOf(startedAt), Flush: adminapi.FlushAsync,
		DiskUse: b.Broker.DiskUse(), Listeners: b.Listeners,
	}
	if options.SyncFlush {
		self.Flush = adminapi.FlushSync
	}
	if problem := b.Broker.Writable(); problem != nil {
		self.Problem = problem.Error()
	}
	view, grouped := b.Broker.Cluster()
	if !grouped {
		return []adminapi.Node{self}
	}
	for _, member := range view.Members {
		node := adminapi.Node{
			ID: member.Node, BrokerName: b.BrokerName, Role: adminapi.NodeLearner, Lag: int64(member.Lag), Rack: member.Rack,
			StartedAt: timeOf(member.StartedAt), Flush: adminapi.FlushSync, DiskUse: member.DiskUse, Problem: member.Problem,
			Listeners: adminapi.Listeners{Kafka: member.Kafka, Namesrv: member.Namesrv, Broker: member.Broker, GRPC: member.GRPC, HTTP: member.HTTP, Peer: member.Address},
		}
		if member.Node == view.Leader {
			node.Role = adminapi.NodeLeader
		} else if member.Voter {
			node.Role = adminapi.NodeFollower
		}
		switch {
		case member.Node == self.ID:
			node.Problem = self.Problem
		case !member.Running:
			node.Problem = "it cannot be reached"
		case view.Leader != 0 && !member.InSync:
			node.Problem = "it is catching up with its group"
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// listeners are this node's own: a follower does not relay the question.
func (b *Backend) listeners(context.Context, adminapi.Empty) (adminapi.Listeners, error) {
	return b.Listeners, nil
}

func (b *Backend) removeNode(ctx context.Context, named adminapi.Removal) (adminapi.Empty, error) {
	return adminapi.Empty{}, b.Broker.RemoveNode(ctx, named.Node)
}

func (b *Backend) transferLead(ctx context.Context, named adminapi.NodeName) (adminapi.Empty, error) {
	return adminapi.Empty{}, b.Broker.HandOver(ctx, named.Node)
}
