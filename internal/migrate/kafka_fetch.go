package migrate

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/protocol/kafka"
)

const (
	fetchWait = 500 * time.Millisecond
	// A fetch takes up to fetchBytes from one of the source's brokers, and pageBytes of that from one partition.
	fetchBytes, pageBytes = 16 << 20, 2 << 20
)

// follow keeps one fetch open to each of the source's brokers that leads a feed's partition.
func (k *kafkaSource) follow(ctx context.Context, l *link) {
	var fetchers sync.WaitGroup
	defer fetchers.Wait()
	started := map[int32]bool{}
	for ; ctx.Err() == nil; l.pause(ctx, retryPause/2, l.feedsChanged) {
		var unled []*feed
		for _, each := range l.currentFeeds() {
			if _, known := k.knownLeader(each.at); !known {
				unled = append(unled, each)
			}
		}
		var err error
		if names, _ := byTopic(addressesOf(unled)); len(names) > 0 {
			_, err = k.metadata(ctx, names)
		}
		for _, each := range unled {
			if _, known := k.knownLeader(each.at); !known {
				each.fail(cmp.Or(err, errNoLeader))
			}
		}
		for _, each := range l.currentFeeds() {
			if leader, known := k.knownLeader(each.at); known && !started[leader.node] {
				started[leader.node] = true
				fetchers.Go(func() { (&kafkaFetcher{kafkaSource: k, link: l, node: leader.node}).run(ctx) })
			}
		}
	}
}

// kafkaFetcher copies from one broker.
type kafkaFetcher struct {
	*kafkaSource
	link *link
	node int32
	// The next request begins after lastServed, since a full reply favours its first partitions.
	lastServed *feed
}

func (f *kafkaFetcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		feeds, request := f.request()
		if len(feeds) == 0 {
			f.link.pause(ctx, retryPause/5, nil)
			continue
		}
		response, err := ask[*kmsg.FetchResponse](ctx, f.kafkaSource, f.client.Broker(int(f.node)), request)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			for at, asked := range feeds {
				f.forgetLeader(at)
				asked.fail(err)
			}
			continue
		}
		for _, topic := range response.Topics {
			for index := range topic.Partitions {
				partition := &topic.Partitions[index]
				asked, found := feeds[partitionOf(topic.Topic, partition.Partition)]
				if found && f.link.throttle.admit(ctx, len(partition.RecordBatches)) == nil {
					f.take(ctx, asked, partition)
				}
			}
		}
	}
}

type askedFeed struct {
	*feed
	from        int64
	leaderEpoch int32
}

func (f *kafkaFetcher) request() (map[address]askedFeed, *kmsg.FetchRequest) {
	request, asked, all := kmsg.NewPtrFetchRequest(), map[address]askedFeed{}, f.link.currentFeeds()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, f.link.throttle.pageSize(fetchBytes)
	var queues []address
	first := slices.Index(all, f.lastServed) + 1
	for index := range all {
		each := all[(first+index)%len(all)]
		if leader, known := f.knownLeader(each.at); known && leader.node == f.node {
			if from, due := each.position(); due {
				asked[each.at], queues = askedFeed{each, from, leader.epoch}, append(queues, each.at)
			}
		}
	}
	names, partitions := byTopic(queues)
	for _, name := range names {
		topic := kmsg.FetchRequestTopic{Topic: name}
		for _, index := range partitions[name] {
			each, partition := asked[partitionOf(name, index)], kmsg.NewFetchRequestTopicPartition()
			partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = index, each.from, min(request.MaxBytes, pageBytes)
			// Followers serve fetches too. Without the leader's epoch, a former leader that lags would seem to have lost offsets.
			partition.CurrentLeaderEpoch, partition.LastFetchedEpoch = each.leaderEpoch, each.epochBefore(each.from)
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	return asked, request
}

func (f *kafkaFetcher) take(ctx context.Context, asked askedFeed, partition *kmsg.FetchResponseTopicPartition) {
	err, diverges := kerr.ErrorForCode(partition.ErrorCode), partition.DivergingEpoch.EndOffset
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange):
		asked.forgetEpoch()
		bounds, err := f.bounds(ctx, []address{asked.at})
		if err != nil {
			asked.fail(err)
			return
		}
		asked.outOfRange(asked.from, bounds[asked.at])
	case err != nil:
		f.forgetLeader(asked.at)
		asked.fail(err)
	case diverges >= 0 && diverges < asked.from:
		asked.halt(asked.from, diverges)
	case diverges >= 0 && partition.DivergingEpoch.Epoch < asked.epochBefore(asked.from) && !asked.compacts():
		// An earlier epoch fills these offsets there, so at least the last one that was copied is gone. A compacted
		// topic may only have lost that epoch's batches to its cleaner.
		asked.halt(asked.from, asked.from-1)
	case diverges >= 0:
		asked.forgetEpoch()
	default:
		page, err := cutPage(asked.from, partition, f.link.core.OwnsProducerID)
		if err != nil {
			asked.fail(err)
			return
		}
		if len(page.Batches) > 0 {
			f.lastServed = asked.feed
		}
		asked.deliver(page)
	}
}

// cutPage takes the whole batches of a reply. A bad one ends the page, and is an error once it comes first.
func cutPage(from int64, partition *kmsg.FetchResponseTopicPartition, isForwarded func(producerID int64) bool) (*fetched, error) {
	const lengthEnd = 12
	page := &fetched{SourcePage: broker.SourcePage{From: from, Next: from, Start: max(partition.LogStartOffset, 0), End: partition.HighWatermark}}
	for rest := partition.RecordBatches; len(rest) >= lengthEnd && int64(len(rest)-lengthEnd) >= int64(binary.BigEndian.Uint32(rest[8:])); {
		batch, after, err := kafka.CutBatch(rest)
		var end int64
		if err == nil {
			end = batch.BaseOffset() + int64(batch.Span())
			if batch.Span() <= 0 || end <= batch.BaseOffset() || len(page.Batches) > 0 && batch.BaseOffset() < page.Next {
				err = fmt.Errorf("it covers the offsets %d to %d", batch.BaseOffset(), end-1)
			}
		}
		if errors.Is(err, kafka.ErrOldFormat) {
			err = errors.New("it has the format of Kafka before 0.11; delete the records before the first newer one, or let them expire")
		}
		if err != nil && len(page.Batches) == 0 {
			return nil, fmt.Errorf("the source's batch at offset %d cannot be copied: %w", from, err)
		} else if err != nil {
			break
		}
		if rest = after; end <= from {
			continue
		}
		page.Batches, page.Next, page.newest = append(page.Batches, batch), end, time.UnixMilli(batch.MaxTimestamp())
		if batch.Attributes()&kafka.Control == 0 && !isForwarded(batch.Producer().ID) {
			page.direct = extend(page.direct, broker.Run{From: batch.BaseOffset(), To: end})
		}
	}
	return page, nil
}
