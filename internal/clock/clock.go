// Package clock is the broker's only source of time, so that tests can move it by hand.
package clock

import (
	"context"
	"time"
)

// Clock tells the time and runs functions later.
type Clock interface {
	Now() time.Time
	// AfterFunc runs f once after the delay. It never runs f on the caller's stack.
	AfterFunc(delay time.Duration, f func()) Timer
}

// Timer is a pending call; its methods behave like those of time.Timer.
type Timer interface {
	Stop() bool
	Reset(delay time.Duration) bool
}

// System is the operating system's clock.
var System Clock = system{}

type system struct{}

func (system) Now() time.Time { return time.Now() }

func (system) AfterFunc(delay time.Duration, f func()) Timer { return time.AfterFunc(delay, f) }

// Every calls f on the caller's goroutine, an interval after its last return, until ctx ends.
func Every(ctx context.Context, c Clock, interval time.Duration, f func()) {
	due := make(chan struct{}, 1)
	timer := c.AfterFunc(interval, func() { due <- struct{}{} })
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
			f()
			timer.Reset(interval)
		}
	}
}
