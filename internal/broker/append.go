package broker

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/compression"
	"github.com/twinmq/twinmq/internal/filter"
	"github.com/twinmq/twinmq/internal/promise"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/store"
)

const noTimestamp = -1

// Receipt says where messages went. The reply waits for Committed, also beside an error.
type Receipt struct {
	Offset int64
	// AppendTime is -1 unless the topic stamps its messages.
	AppendTime int64
	Committed  *promise.Promise
}

// Append stores one Kafka record batch, as it came. It may change records, and keeps them until
// they are written if their owner is not nil.
func (b *Broker) Append(topic *Topic, partition int, records []byte, owner *buffer.Buffer) (Receipt, error) {
	queue, err := topic.permitted(partition, PermissionWrite)
	if err != nil {
		return Receipt{}, err
	}
	batch := store.Batch{Owner: owner}
	if batch.Records, err = checkFraming(topic, records); err != nil {
		return Receipt{}, err
	}
	if batch.TagMask, err = b.checkRecords(topic, batch.Records); err != nil {
		return Receipt{}, err
	}
	return b.sequence(queue, &batch)
}

// sequence gives a checked batch its offsets, unless it repeats one that has them.
func (b *Broker) sequence(queue *Queue, batch *store.Batch) (receipt Receipt, err error) {
	receipt.AppendTime = noTimestamp
	if batch.Records.Attributes()&kafka.LogAppendTime != 0 {
		receipt.AppendTime = batch.Records.MaxTimestamp()
	}
	receipt.Committed, err = b.sequencer.Decide(func(d *sequencer.Decision) error {
		decided := b.state.Queues[queue.name.ID]
		if decided == nil {
			return queue.deleted()
		}
		if sender := batch.Records.Producer(); sender.ID >= 0 {
			original, err := decided.Admit(sender, batch.Records.Span())
			if original != nil {
				receipt.Offset, receipt.AppendTime = original.Offset, original.AppendTime
			}
			if original != nil || err != nil {
				return err
			}
		}
		if err := d.Reserve(len(batch.Records) + len(batch.Envelope)); err != nil {
			return err
		}
		receipt.Offset = decided.Next
		d.EmitBatch(decided.ID, decided.Next, batch)
		return nil
	})
	return receipt, err
}

// checkFraming checks all that the header alone can show.
func checkFraming(topic *Topic, records []byte) (kafka.Batch, error) {
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: the request holds no record batch for this partition", ErrInvalidRecord)
	}
	batch, rest, err := kafka.CutBatch(records)
	if errors.Is(err, kafka.ErrOldFormat) {
		return nil, fmt.Errorf("%w: %w", ErrInvalidRecord, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorruptBatch, err)
	}
	switch attributes, sender := batch.Attributes(), batch.Producer(); {
	case len(rest) > 0:
		return nil, fmt.Errorf("%w: a request holds one batch for each partition, and %d bytes follow this one", ErrInvalidRecord, len(rest))
	case int64(len(batch)) > topic.effective.maxBatchSize:
		return nil, fmt.Errorf("%w: the batch has %d bytes, and %s of topic %s is %d",
			ErrTooLarge, len(batch), maxMessageBytes, topic.Name, topic.effective.maxBatchSize)
	case attributes&kafka.Control != 0:
		return nil, fmt.Errorf("%w: only the broker writes control batches", ErrInvalidRecord)
	case attributes&kafka.Transactional != 0:
		return nil, fmt.Errorf("%w: Kafka transactions", ErrUnsupported)
	case attributes.Codec() > int(compression.Zstd):
		return nil, fmt.Errorf("%w: compression codec %d is unknown", ErrInvalidRecord, attributes.Codec())
	case attributes&kafka.LogAppendTime != 0 && !topic.effective.logAppendTime:
		return nil, fmt.Errorf("%w: only the broker marks a batch as LogAppendTime", ErrInvalidTimestamp)
	case batch.RecordCount() <= 0 || batch.RecordCount() != batch.Span():
		return nil, fmt.Errorf("%w: the batch claims %d records and %d offsets", ErrInvalidRecord, batch.RecordCount(), batch.Span())
	case sender.ID >= 0 && (sender.Sequence < 0 || sender.Epoch < 0):
		return nil, fmt.Errorf("%w: producer %d sent sequence %d in epoch %d", ErrInvalidRecord, sender.ID, sender.Sequence, sender.Epoch)
	}
	return batch, nil
}

// checkRecords reads every record, so that no consumer ever meets one it cannot. It makes the
// header's timestamp true, and returns the batch's tag mask.
func (b *Broker) checkRecords(topic *Topic, batch kafka.Batch) (tagMask uint64, err error) {
	payload, inflated, err := inflate(batch)
	if errors.Is(err, compression.ErrTooLarge) {
		return 0, fmt.Errorf("%w: the batch cannot be stored: %w", ErrTooLarge, err)
	} else if err != nil {
		return 0, fmt.Errorf("%w: the batch does not inflate: %w", ErrInvalidRecord, err)
	}
	if inflated != nil {
		defer inflated.Release()
	}
	earliest, latest := int64(math.MaxInt64), int64(noTimestamp)
	var record kafka.Record
	for index := range batch.RecordCount() {
		if payload, err = record.Cut(payload); err == nil && record.OffsetDelta != index {
			err = fmt.Errorf("its offset delta is %d", record.OffsetDelta)
		}
		if err == nil && record.Headers.Len() > 0 {
			var marks mapping.Marks
			err = marks.Read(record.Headers)
			tagMask |= filter.TagMask(marks.Tag)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: record %d of the batch: %w", ErrInvalidRecord, index, err)
		}
		if timestamp := batch.Timestamp(&record); timestamp != noTimestamp {
			earliest, latest = min(earliest, timestamp), max(latest, timestamp)
		}
	}
	if len(payload) > 0 {
		return 0, fmt.Errorf("%w: %d bytes follow the batch's last record", ErrInvalidRecord, len(payload))
	}
	return tagMask, b.stamp(topic, batch, earliest, latest)
}

// inflate returns a batch's uncompressed records, and the buffer to release if it needed one.
func inflate(batch kafka.Batch) (payload []byte, inflated *buffer.Buffer, err error) {
	codec := compression.Codec(batch.Attributes().Codec())
	if codec == compression.None {
		return batch.Payload(), nil, nil
	}
	if inflated, err = compression.Inflate(codec, batch.Payload()); err != nil {
		return nil, nil, err
	}
	return inflated.Bytes, inflated, nil
}

func (b *Broker) stamp(topic *Topic, batch kafka.Batch, earliest, latest int64) error {
	now, limits := b.now(), &topic.effective
	switch {
	case limits.logAppendTime:
		stampAppendTime(batch, now)
	case latest > now && latest-now > limits.maxMillisAfter:
		return fmt.Errorf("%w: %d is more than message.timestamp.after.max.ms (%d) after the broker's time %d",
			ErrInvalidTimestamp, latest, limits.maxMillisAfter, now)
	case earliest < now-limits.maxMillisBefore:
		return fmt.Errorf("%w: %d is more than message.timestamp.before.max.ms (%d) before the broker's time %d",
			ErrInvalidTimestamp, earliest, limits.maxMillisBefore, now)
	case batch.MaxTimestamp() != latest:
		// Some clients leave this field unset, and look-ups by time rely on it.
		header := batch.Header()
		header.MaxTimestamp = latest
		batch.Seal(header)
	}
	return nil
}

func stampAppendTime(batch kafka.Batch, now int64) {
	header := batch.Header()
	header.Attributes, header.MaxTimestamp = header.Attributes|kafka.LogAppendTime, now
	batch.Seal(header)
}

// NewProducerID returns an id for an idempotent producer that no other has had.
func (b *Broker) NewProducerID(ctx context.Context) (id int64, err error) {
	err = b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		d.HandsOutIdentity()
		id = b.state.NewProducerID(d)
		return nil
	})
	return id, err
}
