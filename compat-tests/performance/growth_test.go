//go:build verify && linux

package performance

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/internal/bench"
)

var (
	queueCounts      = []int{1000, 10_000, 100_000}
	connectionCounts = []int{100, 10_000}
	storedGigabytes  = []int{2, 20}
)

// grow alternates between the sizes, each on a broker of its own. The bare server's follow
// TwinMQ's, since the connections of both at once would pass common limits on open files.
func (c *contest) grow(t *testing.T, names []string, sizes []int, prepare func(t *testing.T, b *broker, size int) side) {
	for _, name := range names {
		if !slices.Contains(c.brokers, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			var sides []side
			for _, size := range sizes {
				b := c.start(t, name, setup{peer: kafka})
				sides = append(sides, c.enter(t, b, func() side {
					s := prepare(t, b, size)
					s.name = sized(name, size)
					return s
				}))
			}
			c.alternate(t, sides)
		})
	}
}

// A request holds one record, so that the batch size cannot follow the number of queues. The rounds are
// long enough that the queues' tails must be written to their files.
func measureQueues(t *testing.T, c *contest, _ []*broker) {
	c.grow(t, []string{twinMQ, bare}, queueCounts, func(t *testing.T, b *broker, queues int) side {
		return c.sending(t, b, load(bench.KafkaRequests{}, 40, 32, 5, 1_000_000, partitions(queues), whole))
	})
}

func measureConnections(t *testing.T, c *contest, _ []*broker) {
	c.grow(t, []string{twinMQ, bare}, connectionCounts, func(t *testing.T, b *broker, connections int) side {
		return c.sending(t, b, load(bench.KafkaRequests{}, 40, connections, 1, 200_000, whole))
	})
}

func measureStored(t *testing.T, c *contest, _ []*broker) {
	c.grow(t, []string{twinMQ}, storedGigabytes, func(t *testing.T, b *broker, gigabytes int) side {
		c.fill(t, b, kafkaLarge, gigabytes, false)
		options := kafkaBatches
		options.Messages = 200_000 // little beside what is stored
		return c.sending(t, b, options)
	})
}

func measureStoredRestart(t *testing.T, c *contest, _ []*broker) {
	c.grow(t, []string{twinMQ}, storedGigabytes, func(t *testing.T, b *broker, gigabytes int) side {
		options := kafkaBatches
		options.Messages = 200_000
		return restarting(t, b, c.fill(t, b, options, gigabytes, false))
	})
}

const (
	tailingAlone, besideCold = "Tailing alone", "Beside a cold reader"
	diskReads                = "read from disk, MiB a second"
)

var coldAddress = flag.String("cold-address", "", "for TestColdReaderProcess: the broker's address")

// The cold reader is a process that gets the load's CPU only when that is idle. In this process,
// its own work would delay the tailing reader more than the broker does.
func measureColdReader(t *testing.T, c *contest, _ []*broker) {
	if !slices.Contains(c.brokers, twinMQ) {
		return
	}
	b := c.start(t, twinMQ, setup{peer: kafka, neverPaused: true})
	self, err := os.Executable()
	require.NoError(t, err)
	reader := harness.StartProgram(t, "cold-reader", "chrt", "--idle", "0", self, "-test.run=^TestColdReaderProcess$",
		"-cold-address", b.KafkaAddr, "-messages", strconv.Itoa(*messages))
	reader.Await("its backlog", func() error {
		if log := reader.Log(); !strings.Contains(log, "filled") {
			return fmt.Errorf("it has printed %q", log)
		}
		return nil
	})
	reader.Signal(syscall.SIGSTOP)

	var tailing side
	alone := c.enter(t, b, func() side {
		tailing = c.sending(t, b, kafkaLatency)
		return side{name: tailingAlone, round: tailing.round}
	})
	cold := c.enter(t, b, func() side {
		return side{name: besideCold, round: func() figures {
			read, began := diskMiB(t, b.pid()), time.Now()
			reader.Signal(syscall.SIGCONT)
			measured := tailing.round()
			reader.Signal(syscall.SIGSTOP)
			measured[diskReads] = (diskMiB(t, b.pid()) - read) / time.Since(began).Seconds()
			return measured
		}}
	})
	c.alternate(t, []side{alone, cold})
	// A trial's files are too small to be evicted.
	if *messages == 0 && slices.Min(c.outcomes[besideCold].Figures[diskReads]) < 10 {
		t.Fatal("in a round the broker read under 10 MiB a second from a disk: the row needs TMPDIR on one, CAP_SYS_NICE and an idle machine")
	}
}

// TestColdReaderProcess stores 4 GB, more than it can read in a round, and reads and checks them
// until it is killed. They leave the page cache after each round.
func TestColdReaderProcess(t *testing.T) {
	if *coldAddress == "" {
		t.Skip("the row growth-cold runs this")
	}
	options := kafkaBatches
	options.Address, options.Messages, options.Unread = *coldAddress, 4_000_000, true
	whole(&options)
	session, err := bench.Open(t.Context(), shrink(options))
	require.NoError(t, err)
	playRound(t, session)
	syscall.Sync()
	fmt.Println("filled")
	for {
		reread(t, session)
	}
}
