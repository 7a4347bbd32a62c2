package main

import (
	"testing"
	"time"

	"github.com/twinmq/twinmq"
)

func TestProduceWithADelay(t *testing.T) {
	onEachWire(t, twinmq.Config{DefaultPartitions: 1}, func(t *testing.T, c commands) {
		c.run("produce orders --delay 30 x").fails(t, "with its unit")
		c.run("produce orders --delay 367d x").fails(t, "366")
		receipts := decodeLines[jsonPosition](t, c.run("produce orders --delay 366d -o json next-year").succeeds(t))
		if len(receipts) != 1 || receipts[0].Offset != -1 {
			t.Errorf("the receipts are %+v; want one with no offset", receipts)
		}

		const delay = 300 * time.Millisecond
		sent := time.Now().Truncate(time.Millisecond)
		c.run("produce orders --delay 300ms first second").succeeds(t)
		c.run("consume orders --count 2").prints(t, "first\nsecond\n")
		if waited := time.Since(sent); waited < delay {
			t.Errorf("the messages came after %s, before their delay of %s", waited, delay)
		}
		c.run("consume orders -e").prints(t, "first\nsecond\n")
	})
}
