package kafkaapi

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

// storeTags stores one batch with a record for each tag, which has that many bytes of value.
func (s *testServer) storeTags(topic *broker.Topic, partition, size int, tags ...string) {
	s.t.Helper()
	batch, now := make(kafka.Batch, kafka.BatchHeaderSize), s.clock.Now().UnixMilli()
	for index, tag := range tags {
		record := kafka.Record{OffsetDelta: int32(index), Value: make([]byte, size)}
		record.Headers.Add([]byte("twinmq-tag"), []byte(tag))
		batch = record.AppendTo(batch)
	}
	count := int32(len(tags))
	batch.Seal(kafka.BatchHeader{Span: count, RecordCount: count, BaseTimestamp: now, MaxTimestamp: now, Producer: kafka.NoProducer})
	receipt, err := s.broker.Append(topic, partition, batch, nil)
	if err == nil {
		err = receipt.Committed.Wait(s.t.Context())
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *testServer) dialAs(clientID string) *testConn {
	conn := s.dial()
	conn.clientID = clientID
	return conn
}

// expectShapes compares each partition of each topic, as "RECORD OFFSETS..LAST OFFSET" for a batch and "end HIGH WATERMARK".
func expectShapes(t *testing.T, response *kmsg.FetchResponse, want ...string) {
	t.Helper()
	var got []string
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			expectCode(t, "the fetch", partition.ErrorCode, nil)
			shape := ""
			for rest := partition.RecordBatches; len(rest) > 0; {
				batch, after, err := kafka.CutBatch(rest)
				var offsets []int64
				for payload := batch.Payload(); err == nil && len(payload) > 0; {
					var record kafka.Record
					payload, err = record.Cut(payload)
					offsets = append(offsets, batch.BaseOffset()+int64(record.OffsetDelta))
				}
				if err != nil {
					t.Fatal(err)
				}
				if rest = after; batch.Attributes()&kafka.Control != 0 {
					shape += "marker"
				}
				shape += fmt.Sprintf("%v..%d ", offsets, batch.BaseOffset()+int64(batch.Span())-1)
			}
			got = append(got, fmt.Sprint(shape, "end ", partition.HighWatermark))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFilteredFetchShapes(t *testing.T) {
	server := startServer(t, broker.Options{})
	topic, other := server.addTopic("orders", 1), server.addTopic("other", 1)
	server.storeTags(topic, 0, 1, "A", "B", "A", "B")
	server.storeTags(topic, 0, 1, "B", "B")
	server.storeTags(other, 0, 1, "B")
	for _, version := range server.versionsOf(kmsg.Fetch) {
		conn := server.dialAs("[twinmq:orders tag=A]")
		first, tail := "[0 2]..5 end 6", "end 3"
		if version >= 11 {
			first, tail = "[0 2]..2 marker[5]..5 end 6", "marker[5]..5 end 6"
		}
		request := newFetch(version, topic, 0)
		request.Topics = append(request.Topics, newFetch(version, other, 0).Topics...)
		expectShapes(t, call[*kmsg.FetchResponse](conn, request), first, "[0]..0 end 1")
		expectShapes(t, call[*kmsg.FetchResponse](conn, newFetch(version, topic, 3)), tail)
		expectShapes(t, call[*kmsg.FetchResponse](conn, newFetch(version, topic, 6)), "end 6")
		expectCode(t, "past the end", call[*kmsg.FetchResponse](conn, newFetch(version, topic, 7)).Topics[0].Partitions[0].ErrorCode, kerr.OffsetOutOfRange)
	}
}

func TestFilteredFetchByteLimits(t *testing.T) {
	server := startServer(t, broker.Options{})
	topic, conn := server.addTopic("orders", 2), server.dialAs("[twinmq:orders tag=A]")
	for partition := range 2 {
		server.storeTags(topic, partition, 1000, "B", "A", "A", "B", "A")
	}
	request := newFetch(12, topic, 0, 0)
	request.MaxBytes = 1
	expectShapes(t, call[*kmsg.FetchResponse](conn, request), "[1]..1 end 5", "marker[0]..0 end 5")
	request.MaxBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = 3500, 2500
	expectShapes(t, call[*kmsg.FetchResponse](conn, request), "[1 2]..2 marker[3]..3 end 5", "[1]..1 end 5")
}

func TestADamagedFilteredPartitionLeavesTheOthersReadable(t *testing.T) {
	files := memfs.New()
	server := startServer(t, broker.Options{FS: files})
	topic := server.addTopic("orders", 2)
	server.storeTags(topic, 0, 1, "Damaged")
	server.storeTags(topic, 1, 1, "A")
	segment, err := files.Open(files.Paths("/data/commitlog")[0])
	if err != nil {
		t.Fatal(err)
	}
	defer segment.Close()
	start := make([]byte, 4096)
	size, _ := segment.ReadAt(start, 0)
	if _, err := segment.WriteAt([]byte("d"), int64(bytes.Index(start[:size], []byte("Damaged")))); err != nil {
		t.Fatal(err)
	}
	response := call[*kmsg.FetchResponse](server.dialAs("[twinmq:orders tag=A||Damaged]"), newFetch(12, topic, 0, 0))
	partitions := &response.Topics[0].Partitions
	if (*partitions)[0].ErrorCode == 0 {
		t.Error("the damaged partition has no error")
	}
	*partitions = (*partitions)[1:]
	expectShapes(t, response, "[0]..0 end 1")
}

// An old client repeats one fetch until the search, which is bounded, reaches a match. Another
// consumer with the same filter, further on, must not set it back.
func TestRepeatedFetchResumesTheScan(t *testing.T) {
	const clientID, batches = "[twinmq:orders sql=TAGS = 'A' OR region = 'eu']", 20
	server := startServer(t, broker.Options{})
	topic, conn := server.addTopic("orders", 1), server.dialAs(clientID)
	for range batches {
		server.storeTags(topic, 0, 1_000_000, "B")
	}
	server.storeTags(topic, 0, 1, "A", "B")
	expectShapes(t, call[*kmsg.FetchResponse](server.dialAs(clientID), newFetch(10, topic, batches)), "[20]..21 end 22")
	expectShapes(t, call[*kmsg.FetchResponse](conn, newFetch(10, topic, 0)), "end 0")
	expectShapes(t, call[*kmsg.FetchResponse](conn, newFetch(10, topic, 0)), "[20]..21 end 22")
	// A fetch that may wait goes on by itself.
	expectShapes(t, call[*kmsg.FetchResponse](server.dialAs(clientID), newLongPoll(topic, 1, 0)), "[20]..20 marker[21]..21 end 22")
}

func TestFilteredLongPoll(t *testing.T) {
	start := func(t *testing.T, minBytes int) (server *testServer, topic *broker.Topic, polls pollClock, finish func() *kmsg.FetchResponse) {
		polls = newPollClock()
		server = startServer(t, broker.Options{Clock: polls})
		topic = server.addTopic("orders", 1)
		consumer, request := server.dialAs("[twinmq:orders tag=A]"), newLongPoll(topic, minBytes, 0)
		request.Topics = append(request.Topics, newFetch(request.Version, server.addTopic("other", 1), 0).Topics...)
		consumer.send(request)
		polls.awaitParked(t)
		server.storeTags(topic, 0, 5000, "B", "B")
		polls.awaitParked(t)
		return server, topic, polls, func() *kmsg.FetchResponse { return receive[*kmsg.FetchResponse](consumer, request) }
	}
	t.Run("waits for a match", func(t *testing.T) {
		server, topic, polls, finish := start(t, 1)
		server.storeTags(topic, 0, 1, "A")
		expectShapes(t, finish(), "[2]..2 end 3", "end 0")
		if len(polls.parked) > 0 {
			t.Error("the fetch woke more often than batches arrived")
		}
	})
	t.Run("reports what it skipped when due", func(t *testing.T) {
		_, _, polls, finish := start(t, 1)
		polls.Advance(pollWait)
		expectShapes(t, finish(), "marker[1]..1 end 2", "end 0")
	})
	t.Run("gathers min bytes with unfiltered topics", func(t *testing.T) {
		server, topic, polls, finish := start(t, 2000)
		server.storeTags(topic, 0, 1000, "A")
		polls.awaitParked(t)
		server.storeTags(server.broker.Topic("other"), 0, 1000, "B")
		expectShapes(t, finish(), "[2]..2 end 3", "[0]..0 end 1")
	})
	t.Run("ends with its topic", func(t *testing.T) {
		server, topic, _, finish := start(t, 1)
		if err := server.broker.DeleteTopic(t.Context(), topic.ID); err != nil {
			t.Fatal(err)
		}
		expectCode(t, "deleted", finish().Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), part)
}

func TestMalformedFilterReadsNothing(t *testing.T) {
	var log sharedLog
	server := startServer(t, broker.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	topic, conn := server.addTopic("orders", 1), server.dialAs("[twinmq:orders tag=A")
	server.storeTags(topic, 0, 1, "B", "A")
	for range 2 {
		partition := call[*kmsg.FetchResponse](conn, newLongPoll(topic, 1, 0)).Topics[0].Partitions[0]
		expectCode(t, "the fetch", partition.ErrorCode, kerr.InvalidConfig)
		if len(partition.RecordBatches) > 0 || log.count("no closing ]") != 1 {
			t.Errorf("got %d bytes of records and %d lines of log, want 0 and 1", len(partition.RecordBatches), log.count("no closing ]"))
		}
	}
	conn.clientID = "[twinmq:orders tag=A][twinmq:odrers tag=A]"
	expectShapes(t, call[*kmsg.FetchResponse](conn, newFetch(12, topic, 0)), "[1]..1 end 2")
	if log.count("topic=odrers") != 1 {
		t.Error("the log does not name the topic that does not exist")
	}
}

// BenchmarkFetchBacklog reads 100,000 messages of 1 KiB over loopback, of which one in a hundred has the tag A.
func BenchmarkFetchBacklog(b *testing.B) {
	const messages = 100_000
	for _, perBatch := range []int{1, 16} {
		server := startServer(b, broker.Options{})
		topic, tags := server.addTopic("orders", 1), slices.Repeat([]string{"B"}, messages)
		for index := 0; index < messages; index += 100 {
			tags[index] = "A"
		}
		for batch := range slices.Chunk(tags, perBatch) {
			server.storeTags(topic, 0, 1024, batch...)
		}
		for _, name := range []string{"all", "[twinmq:orders tag=A]"} {
			b.Run(fmt.Sprintf("batches of %d/%s", perBatch, name), func(b *testing.B) {
				conn := server.dialAs(name)
				for b.Loop() {
					for request := newFetch(12, topic, 0); request.Topics[0].Partitions[0].FetchOffset < messages; {
						partition := &request.Topics[0].Partitions[0]
						partition.PartitionMaxBytes = 1 << 20
						for rest := call[*kmsg.FetchResponse](conn, request).Topics[0].Partitions[0].RecordBatches; len(rest) > 0; {
							batch, after, err := kafka.CutBatch(rest)
							if err != nil {
								b.Fatal(err)
							}
							rest, partition.FetchOffset = after, batch.BaseOffset()+int64(batch.Span())
						}
					}
				}
				b.ReportMetric(float64(b.N)*messages/b.Elapsed().Seconds(), "offsets/s")
			})
		}
	}
}
