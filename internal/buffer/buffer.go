// Package buffer pools byte slices by size, so that the data path allocates nothing per request.
//
// A buffer is counted by reference: after the last Release its bytes belong to someone else.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	smallestShift = 10
	// This holds the largest request. A pool gives up what two garbage collections have found unused.
	largestShift = 27
)

var pools [largestShift - smallestShift + 1]sync.Pool

// Buffer is a pooled slice. Holders may append to Bytes; Grow keeps that within the pool.
type Buffer struct {
	Bytes      []byte
	references atomic.Int32
}

// Get returns an empty buffer with at least that capacity, and one reference.
func Get(capacity int) *Buffer {
	var buffer *Buffer
	if shift := max(bits.Len(uint(max(capacity, 1)-1)), smallestShift); shift <= largestShift {
		buffer, _ = pools[shift-smallestShift].Get().(*Buffer)
		capacity = 1 << shift
	}
	if buffer == nil {
		buffer = &Buffer{Bytes: make([]byte, 0, capacity)}
	}
	buffer.references.Store(1)
	return buffer
}

// Grow makes room for that many more bytes. Slices of the old Bytes become invalid.
func (b *Buffer) Grow(more int) {
	if cap(b.Bytes)-len(b.Bytes) >= more {
		return
	}
	larger := Get(max(len(b.Bytes)+more, len(b.Bytes)*3/2))
	b.Bytes, larger.Bytes = append(larger.Bytes, b.Bytes...), b.Bytes
	larger.Release()
}

// Extend lengthens Bytes and returns the new part, whose content is arbitrary.
func (b *Buffer) Extend(more int) []byte {
	b.Grow(more)
	length := len(b.Bytes)
	b.Bytes = b.Bytes[:length+more]
	return b.Bytes[length:]
}

// Write appends p. It implements io.Writer and never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.Append(p)
	return len(p), nil
}

// Append adds p to Bytes.
func (b *Buffer) Append(p []byte) { copy(b.Extend(len(p)), p) }

// Retain adds a reference.
func (b *Buffer) Retain() { b.references.Add(1) }

// Release drops a reference, and gives the buffer back with the last.
func (b *Buffer) Release() {
	switch left := b.references.Add(-1); {
	case left < 0:
		panic("buffer: released more often than retained")
	case left == 0:
		if shift := bits.Len(uint(cap(b.Bytes))) - 1; shift >= smallestShift && cap(b.Bytes) <= 1<<largestShift {
			b.Bytes = b.Bytes[:0]
			pools[shift-smallestShift].Put(b)
		}
	}
}
