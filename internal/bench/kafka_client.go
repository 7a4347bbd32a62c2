package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaClient sends through franz-go, idempotent and with acks=all, to the partitions in turn.
// Each sender is a client of its own.
type KafkaClient struct {
	Linger time.Duration
	// BatchBytes bounds a batch before compression.
	BatchBytes int
	// Compression is none, gzip, snappy, lz4 or zstd.
	Compression string
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

const (
	// batchOverhead covers the headers of a batch and of its first record.
	batchOverhead = 128
	// maxBufferedBytes bounds the payloads that all clients hold at once.
	maxBufferedBytes = 4 << 30
)

func (KafkaClient) name() string { return "kafka" }

func (w KafkaClient) validate(o Options) error {
	if _, known := codecs[w.Compression]; !known {
		return fmt.Errorf("--compression is %q; it must be none, gzip, snappy, lz4 or zstd", w.Compression)
	}
	err := cmp.Or(
		between("--in-flight", o.InFlight, 1, 1_000_000),
		between("--linger", w.Linger, 0, time.Minute),
		between("--batch-bytes", w.BatchBytes, 512, 16<<20))
	if err != nil {
		return err
	}
	if o.Size+batchOverhead > w.BatchBytes {
		return fmt.Errorf("--size %d needs --batch-bytes of at least %d", o.Size, o.Size+batchOverhead)
	}
	if min(int64(o.Senders)*int64(o.InFlight), int64(o.Messages))*int64(o.Size) > maxBufferedBytes {
		return fmt.Errorf("--senders times --in-flight times --size must not exceed %d GiB", maxBufferedBytes>>30)
	}
	return nil
}

func (w KafkaClient) openTopic(options Options, name string) (topic, error) {
	shared, err := openKafkaTopic(options, name)
	return kafkaClientTopic{shared, w}, err
}

type kafkaClientTopic struct {
	*kafkaTopic
	workload KafkaClient
}

func (t kafkaClientTopic) connect(ctx context.Context) (senders []sender, err error) {
	for range t.options.Senders {
		p := &kafkaProducer{topic: t.name}
		p.client, err = t.newClient(
			kgo.RequiredAcks(kgo.AllISRAcks()),
			kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerLinger(t.workload.Linger),
			kgo.ProducerBatchMaxBytes(int32(t.workload.BatchBytes)),
			kgo.ProducerBatchCompression(codecs[t.workload.Compression]),
			// The slots are the bound. This one must not bind: the client counts a record until its callback returns.
			kgo.MaxBufferedRecords(2*t.options.InFlight+1))
		if err != nil {
			return senders, err
		}
		senders = append(senders, p)
		if _, _, err := p.client.ProducerID(ctx); err != nil {
			return senders, fmt.Errorf("get a producer id: %w", err)
		}
	}
	return senders, nil
}

// kafkaProducer is a sender. It reuses its records, so that it allocates nothing per message.
type kafkaProducer struct {
	client *kgo.Client
	topic  string
}

// recordSlot belongs to the client from Produce until done is called.
type recordSlot struct {
	record kgo.Record
	sentAt time.Duration
	done   func(*kgo.Record, error)
}

func (p *kafkaProducer) close() { p.client.Close() }

func (p *kafkaProducer) send(ctx context.Context, r *round) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	free := make(chan *recordSlot, r.InFlight)
	newSlot := func() *recordSlot {
		slot := &recordSlot{record: kgo.Record{Value: make([]byte, r.Size)}}
		slot.done = func(record *kgo.Record, err error) {
			if err != nil {
				fail(fmt.Errorf("produce to partition %d: %w", record.Partition, err))
				return
			}
			r.acknowledge(slot.sentAt)
			free <- slot
		}
		return slot
	}

	for slots := 0; ; {
		var slot *recordSlot
		if len(free) == 0 && slots < r.InFlight {
			slot, slots = newSlot(), slots+1
		} else {
			select {
			case slot = <-free:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		index, sentAt, ok := r.claim(ctx)
		if !ok {
			break
		}
		slot.sentAt = sentAt
		slot.record = kgo.Record{
			Topic: p.topic, Partition: int32(index % r.Partitions), Value: slot.record.Value, Timestamp: r.epoch.Add(sentAt),
		}
		r.payloads.fill(slot.record.Value, r.number, index)
		p.client.Produce(ctx, &slot.record, slot.done)
	}
	_ = p.client.Flush(ctx) // fails only when ctx ends
	return context.Cause(ctx)
}
