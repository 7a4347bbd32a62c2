package broker_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

func resealed(batch kafka.Batch, change func(*kafka.BatchHeader)) kafka.Batch {
	header := batch.Header()
	change(&header)
	batch.Seal(header)
	return batch
}

func gzipped(t *testing.T, batch kafka.Batch) kafka.Batch {
	compressed := bytes.NewBuffer(bytes.Clone(batch[:kafka.BatchHeaderSize]))
	writer := gzip.NewWriter(compressed)
	_, err := writer.Write(batch.Payload())
	must(t, errors.Join(err, writer.Close()))
	return resealed(compressed.Bytes(), func(header *kafka.BatchHeader) { header.Attributes |= 1 })
}

func TestBadBatchesAreRefusedWhole(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, nil)
	now := epoch.UnixMilli()
	good := func() kafka.Batch { return batchOf(kafka.NoProducer, now, recordsOf("a", "b")...) }
	withHeaders := func(pairs ...string) kafka.Batch {
		return batchOf(kafka.NoProducer, now, kafka.Record{}, kafka.Record{Headers: headersOf(pairs...)})
	}
	changed := func(at int, value byte) kafka.Batch {
		batch := good()
		batch[at] = value
		return batch
	}
	for _, bad := range []struct {
		batch kafka.Batch
		kind  error
		names string
	}{
		{nil, broker.ErrInvalidRecord, "no record batch"},
		{good()[:40], broker.ErrCorruptBatch, "too few"},
		{good()[:70], broker.ErrCorruptBatch, "claims"},
		{changed(67, 'z'), broker.ErrCorruptBatch, "CRC"},
		{changed(16, 1), broker.ErrInvalidRecord, "format 1"},
		{append(good(), good()...), broker.ErrInvalidRecord, "one batch"},
		{resealed(append(good(), 0), func(*kafka.BatchHeader) {}), broker.ErrInvalidRecord, "follow the batch's last record"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Span, h.RecordCount = 3, 3 }), broker.ErrInvalidRecord, "record 2"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Span = 9 }), broker.ErrInvalidRecord, "9 offsets"},
		{resealed(changed(64, 2), func(*kafka.BatchHeader) {}), broker.ErrInvalidRecord, "offset delta"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Attributes = kafka.Control }), broker.ErrInvalidRecord, "control"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Attributes = 5 }), broker.ErrInvalidRecord, "codec 5"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Attributes = 4 }), broker.ErrInvalidRecord, "inflate"},
		{resealed(good(), func(h *kafka.BatchHeader) { h.Producer.ID = 1 }), broker.ErrInvalidRecord, "sequence -1"},
		{batchOf(kafka.NoProducer, now+3_600_001, kafka.Record{}), broker.ErrInvalidTimestamp, "after.max.ms"},
		{batchOf(kafka.NoProducer, now, recordsOf(strings.Repeat("x", 1<<20))...), broker.ErrTooLarge, "max.message.bytes"},
		{withHeaders("TwinMQ-Tga", "a"), broker.ErrInvalidRecord, "TwinMQ-Tga"},
		{gzipped(t, withHeaders("twinmq-tag", "a", "TWINMQ-TAG", "b")), broker.ErrInvalidRecord, "TWINMQ-TAG"},
		{withHeaders("twinmq-id", "\xff"), broker.ErrInvalidRecord, "twinmq-id"},
	} {
		if _, err := n.store("orders", 0, bad.batch); !errors.Is(err, bad.kind) || !strings.Contains(err.Error(), bad.names) {
			t.Errorf("got %v, want %q that names %q", err, bad.kind, bad.names)
		}
	}
	equal(t, "the first good offset", n.produce("orders", "good"), 0)
}

func TestIdempotenceSurvivesRestarts(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, nil)
	expect := func(epoch int16, sequence int32, wantOffset int64, wantErr error) {
		t.Helper()
		offset, err := n.store("orders", 0, batchOf(kafka.Producer{ID: 9, Epoch: epoch, Sequence: sequence}, 0, recordsOf("a", "b")...))
		if !errors.Is(err, wantErr) || err == nil && offset != wantOffset {
			t.Fatalf("epoch %d sequence %d gives offset %d and %v, want %d and %v", epoch, sequence, offset, err, wantOffset, wantErr)
		}
	}
	// An unknown producer may start anywhere; this one wraps around.
	sequences := []int32{math.MaxInt32 - 4, math.MaxInt32 - 2, math.MaxInt32, 1, 3, 5}
	for index, sequence := range sequences {
		expect(1, sequence, int64(2*index), nil)
	}
	n.eachRecovery(func() {
		expect(1, sequences[0], 0, broker.ErrOutOfOrderSequence)
		expect(1, sequences[1], 2, nil)
		expect(1, 5, 10, nil)
		expect(1, 9, 0, broker.ErrOutOfOrderSequence)
		expect(0, 7, 0, broker.ErrStaleProducerEpoch)
		expect(2, 7, 0, broker.ErrOutOfOrderSequence)
	})
	expect(2, 0, 12, nil)
	expect(1, 7, 0, broker.ErrStaleProducerEpoch)

	n.clock.Advance(25 * time.Hour)
	n.advanceUntil("the producer is forgotten", time.Minute, func() bool {
		_, err := n.store("orders", 0, batchOf(kafka.Producer{ID: 9, Sequence: 77}, 0, recordsOf("a")...))
		return err == nil
	})
}

func TestLookUpsByTime(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, nil)
	// The header's maximum is wrong, as some clients leave it, and the times are out of order.
	for _, deltas := range [][]int64{{10, 50, 20}, {30}, {40, 90, 90}, {60}} {
		var records []kafka.Record
		for _, delta := range deltas {
			records = append(records, kafka.Record{TimestampDelta: delta})
		}
		_, err := n.store("orders", 0, gzipped(t, batchOf(kafka.NoProducer, 0, records...)))
		must(t, err)
		n.clock.Advance(time.Second)
	}
	n.eachRecovery(func() {
		queue := n.Topic("orders").Queues[0]
		for timestamp, want := range map[int64]int64{0: 0, 20: 1, 50: 1, 51: 5, 91: -1} {
			result, found, err := queue.OffsetForTimestamp(timestamp)
			if err != nil || found != (want >= 0) || found && result.Offset != want {
				t.Errorf("timestamp %d gives %+v, %v, %v; want offset %d", timestamp, result, found, err, want)
			}
		}
		latest, _, err := queue.OffsetOfMaxTimestamp()
		must(t, err)
		equal(t, "the latest record", latest, broker.Found{Offset: 5, Timestamp: 90, Term: 1})
		for millis, want := range map[int64]int64{0: 0, 1: 3, 2000: 4, 3001: 8} {
			offset, err := queue.OffsetForStoreTime(epoch.UnixMilli() + millis)
			must(t, err)
			equal(t, "the offset by store time", offset, want)
		}
	})
}

func TestStoreTimeIsNeverBeforeTheSendEvenBehindASlowWrite(t *testing.T) {
	n := newNode(t, broker.Options{})
	topic := n.create("orders", 1, nil)
	release := make(chan struct{})
	n.files.SetHook(func(memfs.Operation, string) error {
		<-release
		return nil
	})
	for range 5 {
		_, err := n.Append(topic, 0, batchOf(kafka.NoProducer, 0, recordsOf("a")...), nil)
		must(t, err)
		n.clock.Advance(time.Millisecond)
	}
	close(release)
	n.produce("orders", "last")
	for index, message := range n.pull("orders", 32, nil) {
		equal(t, "the store time", message.StoreTime, epoch.UnixMilli()+int64(index))
	}
}

func TestWaitersAreWokenByCommitDeletionAndDeadline(t *testing.T) {
	n := newNode(t, broker.Options{})
	topic := n.create("orders", 2, nil)
	wait := func(offset int64, timeout time.Duration) chan bool {
		result, deadline := make(chan bool, 1), n.clock.Now().Add(timeout)
		go func() {
			result <- n.WaitForMessages(t.Context(), deadline, []broker.Position{{Queue: topic.Queues[1]}, {Queue: topic.Queues[0], Offset: offset}})
		}()
		return result
	}
	expired := wait(0, time.Second)
	n.advanceUntil("the wait ends", time.Second, func() bool { return len(expired) > 0 })
	equal(t, "the result at the deadline", <-expired, false)
	arrived := wait(0, time.Hour)
	n.produce("orders", "a")
	equal(t, "the result after a commit", <-arrived, true)
	deleted := wait(1, time.Hour)
	must(t, n.DeleteTopic(t.Context(), topic.ID))
	equal(t, "the result after a deletion", <-deleted, true)
}
