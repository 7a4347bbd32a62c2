//go:build !race

package remoting

import (
	"bytes"
	"testing"

	"github.com/twinmq/twinmq/internal/broker/brokertest"
)

// A count below inFlight means none for each message: the rest are for the log's entry, or the pull.
func TestAllocations(t *testing.T) {
	e := newExchange(t)
	brokertest.PinAllocations(t, "32 sends", 8, func() { e.round(e.sends, inFlight) })
	pull := pullFrom("orders", 0).Append(nil)
	brokertest.PinAllocations(t, "a pull of 32", 16, func() { e.round(pull, 1) })
	timers := bytes.Repeat(send("orders", 0, "body", "UNIQ_KEY", "7F", "TIMER_DELAY_SEC", "3600").Append(nil), inFlight)
	brokertest.PinAllocations(t, "32 delayed sends", 8+9*inFlight, func() { e.round(timers, inFlight) })
}
