//go:build !race

package kafkaapi

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/vfs"
)

// A count below that of the requests or batches means none for each: the rest are for the log's entry, or the fetch.
func TestAllocations(t *testing.T) {
	server := startServer(t, broker.Options{FS: vfs.System, DataDir: t.TempDir(), Clock: clock.NewManual(time.Now())})
	topic, conn := server.addTopic("orders", 1), server.dial()
	exchange := func(request kmsg.Request, count int) func() {
		frames := bytes.Repeat(conn.frame(request), count)
		conn.write(frames[:len(frames)/count])
		const replyHeader = 9
		replies := make([]byte, count*(replyHeader+len(conn.receiveBody(request))))
		return func() {
			conn.write(frames)
			if _, err := io.ReadFull(conn.socket, replies); err != nil {
				t.Fatal(err)
			}
		}
	}
	brokertest.PinAllocations(t, "64 small produces", 8, exchange(newProduce(13, topic, 0, batchOf(strings.Repeat("x", 40))), 64))
	fetch := newFetch(13, topic, 0)
	fetch.MaxBytes = 8 << 10
	brokertest.PinAllocations(t, "a fetch of 75 batches", 10, exchange(fetch, 1))
	brokertest.PinAllocations(t, "a produce of 200 records and 200 kB", 8,
		exchange(newProduce(13, topic, 0, batchOf(strings.Fields(strings.Repeat(strings.Repeat("x", 1000)+" ", 200))...)), 1))
}
