package store

import (
	"errors"
	"sync/atomic"
)

// ErrDiskFull refuses a write that would leave no room for indexes, checkpoints and deletions.
var ErrDiskFull = errors.New("the disk is full")

// The margin is a sixteenth of the disk, within these bounds.
const smallestMargin, largestMargin = 256 << 10, 64 << 20

// space counts down the free bytes between two measurements.
type space struct {
	free, margin atomic.Int64
}

// MeasureSpace asks the filesystem how much is free. Reserve relies on regular calls.
func (s *Store) MeasureSpace() error {
	free, total, err := s.options.FS.Space(s.options.Directory)
	if err == nil {
		s.space.margin.Store(min(max(total/16, smallestMargin), largestMargin))
		s.space.free.Store(free)
	}
	return err
}

// Reserve claims disk for messages of that size before they are decided. Other facts claim nothing:
// they live off the margin, so that consumers and deletions go on when the disk is full.
func (s *Store) Reserve(size int) error {
	// Each batch also costs its fact's framing and an index entry.
	const overhead = 128
	claim := int64(size) + overhead
	if s.space.free.Load()-claim < s.space.margin.Load() {
		return ErrDiskFull
	}
	s.space.free.Add(-claim)
	return nil
}

// Full reports whether even the smallest message would be refused.
func (s *Store) Full() bool { return s.space.free.Load() < s.space.margin.Load()+4096 }
