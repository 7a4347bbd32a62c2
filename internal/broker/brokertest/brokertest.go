// Package brokertest opens brokers for tests.
package brokertest

import (
	"log/slog"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

// Open returns a broker that is closed with the test. Unless the options say otherwise, its
// filesystem is in memory and it logs to the test.
func Open(t testing.TB, options broker.Options) *broker.Broker {
	t.Helper()
	if options.FS == nil && options.DataDir == "" {
		options.FS = memfs.New()
	}
	if options.DataDir == "" {
		options.DataDir = "/data"
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	opened, err := broker.Open(options)
	if err != nil {
		t.Fatalf("open the broker: %v", err)
	}
	t.Cleanup(func() {
		if err := opened.Close(); err != nil && opened.Err() == nil {
			t.Errorf("close the broker: %v", err)
		}
	})
	return opened
}
