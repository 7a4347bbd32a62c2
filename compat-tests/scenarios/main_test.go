package scenarios

import (
	"flag"
	"log"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	// Scenarios mostly wait for their clients' timers, so more can run than there are cores.
	// The command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	harness.Main(m)
}

// kafkaBroker starts a parallel scenario that also runs against the real Kafka.
func kafkaBroker(t *testing.T) (addr string) {
	t.Helper()
	t.Parallel()
	return harness.Kafka(t).KafkaAddr
}

// rocketMQBroker starts a parallel scenario that also runs against the real RocketMQ.
func rocketMQBroker(t *testing.T) harness.Target {
	t.Helper()
	t.Parallel()
	return harness.RocketMQ(t)
}

// twinMQ starts a parallel scenario that only TwinMQ can run.
func twinMQ(t *testing.T, flags ...string) *harness.TwinMQ {
	t.Helper()
	harness.SkipOnStock(t)
	t.Parallel()
	return harness.StartTwinMQ(t, append([]string{"--segment-size", "32MiB"}, flags...)...)
}
