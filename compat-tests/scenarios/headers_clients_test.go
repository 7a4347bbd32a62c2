package scenarios

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestHeadersWithEachClient(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T, string) headertest.Client{
		"franz-go": franzGoHeaders, "sarama": saramaHeaders, "kafka-go": kafkaGoHeaders,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			headertest.Run(t, func(target harness.Target) headertest.Client { return connect(t, target.KafkaAddr) })
		})
	}
}

// collectRecords repeats poll until the test ends, and returns a function that lists what it delivered.
func collectRecords(t *testing.T, poll func(ctx context.Context, deliver func(*kgo.Record))) (received func() []*kgo.Record) {
	var mutex sync.Mutex
	var records []*kgo.Record
	t.Cleanup(inBackground(func(ctx context.Context) {
		for ctx.Err() == nil {
			poll(ctx, func(record *kgo.Record) {
				mutex.Lock()
				defer mutex.Unlock()
				records = append(records, record)
			})
		}
	}))
	return func() []*kgo.Record {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(records)
	}
}

func franzGoHeaders(t *testing.T, addr string) headertest.Client {
	producer := kafkatest.Client(t, addr, kgo.ProducerLinger(10*time.Millisecond))
	return headertest.Client{
		Send: func(records []*kgo.Record) error {
			return producer.ProduceSync(scenario.Context(t), records...).FirstErr()
		},
		Consume: func(group, topic string, fromEnd bool) func() []*kgo.Record {
			policy := kgo.NewOffset().AtStart()
			if fromEnd {
				policy = policy.AtEnd()
			}
			member := franzMember(t, addr, group, topic, kgo.ConsumeResetOffset(policy), kgo.AutoCommitInterval(100*time.Millisecond))
			return collectRecords(t, func(ctx context.Context, deliver func(*kgo.Record)) { member.PollFetches(ctx).EachRecord(deliver) })
		},
	}
}

type saramaRecordHandler struct {
	saramaHandler
	deliver func(*kgo.Record)
}

func (h saramaRecordHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		record := &kgo.Record{
			Topic: message.Topic, Partition: message.Partition, Offset: message.Offset,
			Timestamp: message.Timestamp, Key: message.Key, Value: message.Value,
		}
		for _, header := range message.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(header.Key), Value: header.Value})
		}
		h.deliver(record)
	}
	return nil
}

func saramaHeaders(t *testing.T, addr string) headertest.Client {
	config := saramaConfig(sarama.DefaultVersion)
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Flush.Frequency = 10 * time.Millisecond
	producer := saramaProducer(t, addr, config)
	send := func(records []*kgo.Record) error {
		messages := make([]*sarama.ProducerMessage, len(records))
		for i, record := range records {
			messages[i] = &sarama.ProducerMessage{
				Topic: record.Topic, Key: sarama.ByteEncoder(record.Key), Value: sarama.ByteEncoder(record.Value), Timestamp: record.Timestamp,
			}
			for _, header := range record.Headers {
				messages[i].Headers = append(messages[i].Headers, sarama.RecordHeader{Key: []byte(header.Key), Value: header.Value})
			}
		}
		err := producer.SendMessages(messages)
		for i, message := range messages {
			records[i].Offset = message.Offset
		}
		return err
	}
	return headertest.Client{Send: send, Consume: func(group, topic string, fromEnd bool) func() []*kgo.Record {
		config := saramaConfig(sarama.DefaultVersion)
		config.Consumer.Retry.Backoff, config.Consumer.Offsets.AutoCommit.Interval = 100*time.Millisecond, 100*time.Millisecond
		if fromEnd {
			config.Consumer.Offsets.Initial = sarama.OffsetNewest
		}
		member, err := sarama.NewConsumerGroup([]string{addr}, group, config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = member.Close() }) // It returns what the kill caused.
		return collectRecords(t, func(ctx context.Context, deliver func(*kgo.Record)) {
			if err := member.Consume(ctx, []string{topic}, saramaRecordHandler{deliver: deliver}); err != nil {
				t.Logf("joining again after: %v", err)
			}
		})
	}}
}

func kafkaGoHeaders(t *testing.T, addr string) headertest.Client {
	send := func(records []*kgo.Record) error {
		writer := kafkaGoWriter(t, addr, records[0].Topic)
		writer.BatchSize, writer.BatchTimeout = len(records), scenario.Patience
		// Without this, a Writer looks only among the topics that exist.
		writer.AllowAutoTopicCreation = true
		writer.Completion = func(messages []kafka.Message, _ error) {
			for i, message := range messages {
				records[i].Offset = message.Offset
			}
		}
		messages := make([]kafka.Message, len(records))
		for i, record := range records {
			messages[i] = kafka.Message{Key: record.Key, Value: record.Value, Time: record.Timestamp}
			for _, header := range record.Headers {
				messages[i].Headers = append(messages[i].Headers, kafka.Header(header))
			}
		}
		return writer.WriteMessages(scenario.Context(t), messages...)
	}
	return headertest.Client{Send: send, Consume: func(group, topic string, fromEnd bool) func() []*kgo.Record {
		config := kafka.ReaderConfig{
			Brokers: []string{addr}, GroupID: group, Topic: topic, MaxWait: 500 * time.Millisecond, JoinGroupBackoff: 100 * time.Millisecond,
			HeartbeatInterval: heartbeatInterval, SessionTimeout: sessionTimeout, RebalanceTimeout: rebalanceTimeout,
			CommitInterval: 100 * time.Millisecond,
		}
		if fromEnd {
			config.StartOffset = kafka.LastOffset
		}
		reader := kafka.NewReader(config)
		t.Cleanup(func() { assert.NoError(t, reader.Close()) })
		return collectRecords(t, func(ctx context.Context, deliver func(*kgo.Record)) {
			message, err := reader.ReadMessage(ctx)
			if err != nil {
				t.Logf("reading on after: %v", err)
				return
			}
			record := &kgo.Record{
				Topic: message.Topic, Partition: int32(message.Partition), Offset: message.Offset,
				Timestamp: message.Time, Key: message.Key, Value: message.Value,
			}
			for _, header := range message.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader(header))
			}
			deliver(record)
		})
	}}
}
