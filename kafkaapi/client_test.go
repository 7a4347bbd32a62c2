package kafkaapi

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/twinmq/twinmq/internal/broker"
)

func TestClientReadsWhatItWrote(t *testing.T) {
	server := startServer(t, broker.Options{AutoCreateTopics: true, DefaultPartitions: 3})
	for name, test := range map[string]struct {
		versions *kversion.Versions
		codec    kgo.CompressionCodec
	}{
		"0.11-gzip":  {kversion.V0_11_0(), kgo.GzipCompression()},
		"1.0-snappy": {kversion.V1_0_0(), kgo.SnappyCompression()},
		"2.1-zstd":   {kversion.V2_1_0(), kgo.ZstdCompression()},
		"2.8-lz4":    {kversion.V2_8_0(), kgo.Lz4Compression()},
		"newest":     {kversion.Tip(), kgo.NoCompression()},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testPatience)
			defer cancel()
			client, err := kgo.NewClient(
				kgo.SeedBrokers(server.addr), kgo.MaxVersions(test.versions), kgo.AllowAutoTopicCreation(),
				kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(test.codec), kgo.ProducerBatchMaxBytes(4096),
				kgo.ConsumeTopics(name),
			)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()

			records := make([]*kgo.Record, 500)
			for i := range records {
				records[i] = kgo.KeyStringRecord(fmt.Sprint(i), strings.Repeat(fmt.Sprint(i), 20))
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
				t.Fatal(err)
			}
			describe := func(record *kgo.Record) string {
				return fmt.Sprintf("%d@%d %s=%s", record.Partition, record.Offset, record.Key, record.Value)
			}
			unread := map[string]bool{}
			for _, record := range records {
				unread[describe(record)] = true
			}
			for len(unread) > 0 {
				fetches := client.PollFetches(ctx)
				if err := fetches.Err(); err != nil {
					t.Fatalf("with %d records unread: %v", len(unread), err)
				}
				for _, record := range fetches.Records() {
					if !unread[describe(record)] {
						t.Fatalf("read %s, which was not written or came before", describe(record))
					}
					delete(unread, describe(record))
				}
			}
		})
	}
}
