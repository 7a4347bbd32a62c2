package store

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"sync/atomic"
)

// ErrDiskFull refuses a write that would leave no room for indexes, checkpoints and deletions.
var ErrDiskFull = errors.New("the disk is full")

const (
	// The margin is a sixteenth of the disk within these bounds, and more for many queues.
	smallestMargin, largestMargin = 256 << 10, 64 << 20
	// queueMargin is a queue's first index block and its share of the checkpoints.
	queueMargin = 5 << 10

	// ballastHeader is all that the ballast holds: magic and format version.
	ballastHeader = "TMQB\x00\x00\x00\x01"
)

// space counts down the free bytes between two measurements.
type space struct {
	free, total, margin atomic.Int64
	// headroom is kept beside the margin for the archive, which must hold a front segment's live
	// batches before that segment can go.
	headroom atomic.Int64
	// Used only by MeasureSpace.
	measured, hasBallast bool
}

// MeasureSpace asks the filesystem how much is free. Reserve relies on regular calls, from one
// goroutine.
//
// Freeing a segment takes checkpoints, and those take space. So that another program cannot wedge the
// broker by taking the last of it, a ballast file holds up to half a margin, and is given up when needed.
func (s *Store) MeasureSpace() error {
	files, path := s.options.FS, filepath.Join(s.options.Directory, "ballast")
	free, total, err := files.Space(s.options.Directory)
	if err != nil {
		return err
	}
	forQueues := min(queueMargin*int64(s.queues.Count()), total/4)
	margin := min(max(total/16, smallestMargin), largestMargin) + forQueues
	s.space.margin.Store(margin)
	if s.space.headroom.Store(0); s.log != nil && s.log.HasSegmentBefore(math.MaxInt64) {
		s.space.headroom.Store(min(s.options.SegmentSize, total/8))
	}
	s.space.free.Store(free)
	s.space.total.Store(total)
	switch {
	case free < margin/2:
		s.space.hasBallast = false
		if err = files.Remove(path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	case free > 2*margin && !s.space.hasBallast && s.space.measured: // not at the start, which it would slow
		err = s.makeBallast(path, min(margin/2, s.options.SegmentSize+forQueues))
		s.space.hasBallast = err == nil
	}
	s.space.measured = true
	return err
}

func (s *Store) makeBallast(path string, size int64) error {
	file, err := s.options.FS.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(ballastHeader), 0)
	return errors.Join(err, file.Allocate(0, size), file.Close())
}

// Reserve claims disk for messages of that size before they are decided. Other facts claim nothing:
// they live off the margin, so that consumers and deletions go on when the disk is full.
func (s *Store) Reserve(size int) error { return s.reserve(size, s.space.kept()) }

func (s *space) kept() int64 { return s.margin.Load() + s.headroom.Load() }

func (s *Store) reserve(size int, margin int64) error {
	// Each batch also costs its fact's framing and an index entry.
	const overhead = 128
	claim := int64(size) + overhead
	if s.space.free.Load()-claim < margin {
		return ErrDiskFull
	}
	s.space.free.Add(-claim)
	return nil
}

// DiskUse is the share of the disk that is taken.
func (s *Store) DiskUse() float64 {
	return 1 - float64(s.space.free.Load())/float64(max(s.space.total.Load(), 1))
}

// Full reports whether even a small message would be refused.
func (s *Store) Full() bool { return s.space.free.Load() < s.space.kept()+4096 }

// scarce reports whether the disk is full or close to it.
func (s *Store) scarce() bool { return s.space.free.Load() < s.space.kept()+s.space.margin.Load() }
