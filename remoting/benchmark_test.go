package remoting

import (
	"bufio"
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// inFlight is how many sends share a write, and how many messages a pull.
const inFlight = 32

// exchange writes ready-made frames to a broker on disk and skips their replies, so that nearly all
// the time and allocations are the broker's.
type exchange struct {
	*fixture
	round func(frames []byte, replies int)
	sends []byte
}

func newExchange(b testing.TB) *exchange {
	e := &exchange{fixture: start(b, broker.Options{FS: vfs.System, DataDir: b.TempDir(), SegmentSize: 64 << 20})}
	e.Expect(rocketmq.ReplyOK, updateTopic("orders", 1, 1, readWrite))
	for range inFlight {
		e.sends = send("orders", 0, strings.Repeat("x", 1024), "UNIQ_KEY", strings.Repeat("7F", 16), "WAIT", "true", "TAGS", "Paid").Append(e.sends)
	}
	socket := e.rawConnection()
	_ = socket.SetDeadline(time.Time{})
	reader := bufio.NewReaderSize(socket, 1<<16)
	e.round = func(frames []byte, replies int) {
		if _, err := socket.Write(frames); err != nil {
			b.Fatal(err)
		}
		for range replies {
			const success = `{"code":0,`
			start, err := reader.Peek(8 + len(success))
			if err != nil || string(start[8:]) != success {
				b.Fatalf("reply %q: %v", start, err)
			}
			_, _ = reader.Discard(4 + int(binary.BigEndian.Uint32(start)))
		}
	}
	return e
}

func reportPerMessage(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*inFlight), "ns/message")
}

func BenchmarkSend(b *testing.B) {
	b.ReportAllocs()
	e := newExchange(b)
	for b.Loop() {
		e.round(e.sends, inFlight)
	}
	reportPerMessage(b)
}

func BenchmarkPull(b *testing.B) {
	b.ReportAllocs()
	e := newExchange(b)
	e.round(e.sends, inFlight)
	frame := pullFrom("orders", 0).Append(nil)
	for b.Loop() {
		e.round(frame, 1)
	}
	reportPerMessage(b)
}
