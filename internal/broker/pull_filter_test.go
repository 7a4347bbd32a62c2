package broker_test

import (
	"log/slog"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// backlog is a queue of 1 KiB messages, sent one by one, that take a hundred tags in turn.
type backlog struct {
	broker *broker.Broker
	topic  *broker.Topic
}

func newBacklog(t testing.TB, options broker.Options, count int) backlog {
	options.Logger = slog.New(slog.DiscardHandler)
	opened := brokertest.Open(t, options)
	topic, err := opened.CreateTopic(t.Context(), spec("orders", 1, nil), false)
	must(t, err)
	body := make([]byte, 1<<10)
	for index := range count {
		properties := rocketmq.AppendProperty(nil, "TAGS", "tag-"+strconv.Itoa(index%100))
		properties = rocketmq.AppendProperty(properties, "amount", strconv.Itoa(index%100))
		receipt, err := opened.Send(topic, 0, []broker.Message{{Body: body, Properties: properties}})
		must(t, err)
		if index%1000 == 0 || index == count-1 {
			must(t, receipt.Committed.Wait(t.Context()))
		}
	}
	return backlog{opened, topic}
}

// read pulls the whole queue as a push consumer would, and counts the matches.
func (l backlog) read(t testing.TB, perPull int, wanted *broker.Filter) (matches int) {
	for offset := int64(0); ; {
		next, err := l.broker.ReadMessages(l.topic, 0, offset, perPull, wanted, func(*broker.Message) bool {
			matches++
			return true
		})
		if err != nil {
			t.Fatal(err)
		}
		if next == offset {
			return matches
		}
		offset = next
	}
}

func parsedFilter(t testing.TB, expressionType, expression string) *broker.Filter {
	parsed, err := broker.ParseFilter(expressionType, expression)
	must(t, err)
	return parsed
}

func TestReadMessagesAllocatesNothingPerMessage(t *testing.T) {
	const count = 2000
	queue := newBacklog(t, broker.Options{}, count)
	for wanted, matches := range map[*broker.Filter]int{nil: count, parsedFilter(t, "SQL92", "amount >= 50.0"): count / 2} {
		allocations := testing.AllocsPerRun(3, func() { equal(t, "the matches", queue.read(t, 32, wanted), matches) })
		// The race detector makes each of the two pools lose a quarter of what it is given.
		if allocations >= count {
			t.Errorf("%d messages took %v allocations", count, allocations)
		}
	}
}

// BenchmarkFilteredBacklog reads from the real filesystem's cache, which favours reading it all. Each
// filter matches 1%, and takes turns with no filter. The figures are those of the fastest pass of each.
func BenchmarkFilteredBacklog(b *testing.B) {
	const count, perPull = 200_000, 32
	queue := newBacklog(b, broker.Options{DataDir: b.TempDir()}, count)
	for _, each := range [][3]string{
		{"tag", "TAG", "tag-7"}, {"sql-on-tag", "SQL92", "TAGS = 'tag-7' AND amount > 1"}, {"sql-on-property", "SQL92", "amount = 7"},
	} {
		b.Run(each[0], func(b *testing.B) {
			pass := func(wanted *broker.Filter, matches int) float64 {
				began := time.Now()
				equal(b, "the matches", queue.read(b, perPull, wanted), matches)
				return float64(time.Since(began)) / count
			}
			wanted, all, filtered := parsedFilter(b, each[1], each[2]), math.Inf(1), math.Inf(1)
			b.ReportAllocs()
			for b.Loop() {
				all, filtered = min(all, pass(nil, count)), min(filtered, pass(wanted, count/100))
			}
			b.ReportMetric(all, "all-ns/message")
			b.ReportMetric(filtered, "filtered-ns/message")
			b.ReportMetric(all/filtered, "times-faster")
		})
	}
}
