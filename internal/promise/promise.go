// Package promise tells the holder of a reply when the state behind it is committed.
//
// One promise stands for a whole log entry, so a request costs no channel or callback of its own.
package promise

import (
	"context"
	"sync"
	"sync/atomic"
)

// Promise is settled once: kept, or broken with an error. A nil Promise is already kept.
type Promise struct {
	settled atomic.Bool
	mu      sync.Mutex
	err     error
	wakers  []Waker
}

// Waker is told that a promise has settled. Wake must not block.
type Waker interface{ Wake() }

// Settle keeps the promise, or breaks it if err is not nil.
func (p *Promise) Settle(err error) {
	if p == nil {
		return
	}
	p.mu.Lock()
	wakers := p.wakers
	p.err, p.wakers = err, nil
	p.settled.Store(true)
	p.mu.Unlock()
	for _, waker := range wakers {
		waker.Wake()
	}
}

// Result reports whether the promise has settled, and how.
func (p *Promise) Result() (settled bool, err error) {
	if p == nil {
		return true, nil
	}
	if !p.settled.Load() {
		return false, nil
	}
	return true, p.err
}

// Notify wakes waker when the promise settles, or now if it has.
func (p *Promise) Notify(waker Waker) {
	if p != nil {
		p.mu.Lock()
		pending := !p.settled.Load()
		if pending {
			p.wakers = append(p.wakers, waker)
		}
		p.mu.Unlock()
		if pending {
			return
		}
	}
	waker.Wake()
}

// Wait blocks until the promise settles or ctx ends.
func (p *Promise) Wait(ctx context.Context) error {
	if settled, err := p.Result(); settled {
		return err
	}
	signal := NewSignal()
	p.Notify(signal)
	select {
	case <-signal:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal is a Waker to receive from. Wakes that nobody has received yet count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake implements Waker.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}
