package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"
)

// ErrDiskFull refuses a write that would leave no room for indexes, checkpoints and deletions.
var ErrDiskFull = errors.New("the disk is full")

const (
	// The margin is a sixteenth of the disk within these bounds, and more for many queues.
	smallestMargin, largestMargin = 256 << 10, 64 << 20
	// queueMargin is a queue's first index block and its share of the checkpoints.
	queueMargin = 8 << 10

	// ballastHeader is all that the ballast holds: magic and format version.
	ballastHeader = "TMQB\x00\x00\x00\x01"
)

// space counts down the free bytes between two measurements.
type space struct {
	free, total, margin atomic.Int64
	// headroom is kept beside the margin for the archive, which must hold a front segment's live
	// batches before that segment can go.
	headroom atomic.Int64
	// segmentSize is the option, or less on a small disk.
	segmentSize atomic.Int64
	peerFull    atomic.Bool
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
	s.space.free.Store(free)
	s.space.total.Store(total)
	if s.log != nil {
		s.sizeSegments()
	}
	switch {
	case free < margin/2:
		s.space.hasBallast = false
		if err = files.Remove(path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	case free > 2*margin && !s.space.hasBallast && s.space.measured: // not at the start, which it would slow
		err = s.makeBallast(path, min(margin/2, s.options.SegmentSize/2+forQueues))
		s.space.hasBallast = err == nil
	}
	s.space.measured = true
	return err
}

// sizeSegments keeps a segment within an eighth of the room that the log has, and holds back enough to
// archive the largest, whose batches each gain an entry there. So a full disk can always free its front
// segment, however much of that is live.
func (s *Store) sizeSegments() {
	share := min((s.space.free.Load()+s.log.End()-s.log.Start())/8, s.options.SegmentSize)
	size := min(max(share, s.space.margin.Load()/4), s.options.SegmentSize)
	s.space.segmentSize.Store(size)
	s.log.LimitSegments(size)
	s.space.headroom.Store(min(max(share, s.log.LargestSegment())*3/2, s.space.total.Load()/3))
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
func (s *Store) Reserve(size int) error {
	if s.space.peerFull.Load() {
		return errPeerFull
	}
	return s.reserve(size, s.space.kept())
}

var errPeerFull = fmt.Errorf("%w on another node of the group", ErrDiskFull)

// SetPeerFull has Reserve refuse for the sake of a follower, which must take all that its leader does.
func (s *Store) SetPeerFull(full bool) { s.space.peerFull.Store(full) }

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

// Scarce reports whether the disk is full or close to it.
func (s *Store) Scarce() bool { return s.space.free.Load() < s.space.kept()+s.space.margin.Load() }
