package examples

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	harness.Main(m)
}

// twinMQ starts a parallel example, with a broker of its own.
func twinMQ(t *testing.T, flags ...string) *harness.TwinMQ {
	t.Helper()
	harness.SkipOnStock(t)
	t.Parallel()
	return harness.StartTwinMQ(t, append([]string{"--segment-size", "32MiB"}, flags...)...)
}
