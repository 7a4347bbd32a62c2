// Package scenario holds what scenarios of both wires need: names and waiting.
//
// Every wait is for a condition and ends after Patience. Names are unique within a test process,
// because its tests share one real broker.
package scenario

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
)

// Patience bounds every wait. It is long enough for a loaded machine, and shorter than the
// session timeouts that scenarios set, so a member's expiry cannot pass for its leaving.
const Patience = time.Minute

var names atomic.Int64

// Name returns a new name that is legal for a topic or a group on both wires.
func Name(prefix string) string { return fmt.Sprintf("%s-%d", prefix, names.Add(1)) }

// Context ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually calls attempt until it succeeds, and fails the test with its last error if it never does.
func Eventually(t testing.TB, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Await waits until observe returns want.
func Await[T comparable](t testing.TB, what string, want T, observe func() T) {
	t.Helper()
	Eventually(t, func() error {
		if got := observe(); got != want {
			return fmt.Errorf("%s is %v, want %v", what, got, want)
		}
		return nil
	})
}

// Receive waits for the next value of a channel.
func Receive[T any](t testing.TB, what string, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(Patience):
		t.Fatalf("after %v: still waiting for %s", Patience, what)
	}
	return value
}
