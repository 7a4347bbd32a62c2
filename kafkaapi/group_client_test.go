package kafkaapi

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/internal/broker"
)

// partitionOwners follows the assignments of franz-go clients, and fails if two own one partition.
type partitionOwners struct {
	t       *testing.T
	mutex   sync.Mutex
	owners  map[int32]string
	changed chan struct{}
}

func (p *partitionOwners) track(name string, gained bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		for _, partition := range partitions["orders"] {
			if owner := p.owners[partition]; owner != "" && owner != name {
				p.t.Errorf("%s and %s both own partition %d", owner, name, partition)
			}
			delete(p.owners, partition)
			if gained {
				p.owners[partition] = name
			}
		}
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}

func (p *partitionOwners) count(name string) (count int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, owner := range p.owners {
		if owner == name {
			count++
		}
	}
	return count
}

func (p *partitionOwners) await(name string, want int) {
	p.t.Helper()
	for deadline := time.After(testPatience); p.count(name) != want; {
		select {
		case <-p.changed:
		case <-deadline:
			p.t.Fatalf("%s owns %d partitions, want %d", name, p.count(name), want)
		}
	}
}

func TestFranzGoMembersShareAndHandBackPartitions(t *testing.T) {
	for name, balancer := range map[string]kgo.GroupBalancer{
		"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer(),
	} {
		t.Run(name, func(t *testing.T) {
			server := startServer(t, broker.Options{})
			server.addTopic("orders", 4)
			owners := &partitionOwners{t: t, owners: map[int32]string{}, changed: make(chan struct{}, 1)}
			start := func(name string) *kgo.Client {
				client, err := kgo.NewClient(
					kgo.SeedBrokers(server.addr), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("orders"),
					kgo.Balancers(balancer), kgo.HeartbeatInterval(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
					kgo.OnPartitionsAssigned(owners.track(name, true)), kgo.OnPartitionsRevoked(owners.track(name, false)),
				)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(client.Close)
				return client
			}
			start("first")
			owners.await("first", 4)
			second := start("second")
			owners.await("second", 2)
			owners.await("first", 2)
			second.LeaveGroup()
			owners.await("first", 4)
		})
	}
}
