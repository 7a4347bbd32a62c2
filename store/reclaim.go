package store

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/store/internal/archive"
	"github.com/twinmq/twinmq/store/internal/commitlog"
)

const (
	// passBytes of the log are archived at a time, or one segment if that is more.
	passBytes      = 1 << 30
	maxArchiveFile = 256 << 20
	// A queue's last archive file is extended while it is smaller than this share of the largest, so
	// that a slow queue does not get a file from every pass.
	smallFileShare = 16
	// The last segment ends early for this much dead data, or for less if it is old or disk is scarce.
	deadToRoll, smallestRolled = 256 << 20, 32 << 10
)

// Reclamation tells Reclaim what is wanted beyond all that lies past a queue's start.
type Reclamation struct {
	// A segment that ends before this time goes, even if some of its batches must be archived.
	ExpiredBefore int64
	// Sparse is for queues of single messages of which only some are wanted. Each function counts
	// those from one offset up to another, by committed state.
	Sparse map[uint64]func(from, to int64) int64
}

func (r *Reclamation) wanted(queue uint64, from, to int64) int64 {
	if count := r.Sparse[queue]; count != nil {
		return count(from, to)
	}
	return to - from
}

// Reclaim frees disk. Segments go only from the front, once they hold no live batch; if they are
// expired, or most of the log is dead, their live batches are first copied to the archive. A file
// must be of no use to either checkpoint; blocked says that newer checkpoints would free more.
// One goroutine calls it, and not beside Capture or Publish.
func (s *Store) Reclaim(ctx context.Context, wanted Reclamation) (blocked bool, err error) {
	var queues []Queue
	for _, index := range s.queues.All() {
		queue := Queue{store: s, id: index.ID(), index: index}
		if queues = append(queues, queue); err == nil {
			err = queue.advance(0)
		}
	}
	err = errors.Join(err, s.pruneArchive(ctx, &wanted))
	var archiveError error
	cut, roll := s.chooseCut(queues, &wanted)
	if roll {
		s.log.Roll()
	}
	for index := 0; index < len(queues) && ctx.Err() == nil && !errors.Is(archiveError, ErrDiskFull); index++ {
		archiveError = cmp.Or(queues[index].archiveBefore(ctx, cut, &wanted), archiveError)
	}

	s.maintenance.Lock()
	checkpoints := s.shelf.Published()
	err = errors.Join(err, archiveError, s.log.DeleteBefore(s.shelf.Floor()), s.queues.Tidy())
	s.maintenance.Unlock()

	archiveWaits, archiveError := s.archive.Sweep(checkpoints)
	indexWaits, indexError := s.index.Sweep(checkpoints)
	// Runs are replaced all the time, and can wait for the checkpoints that come anyway.
	blocked = roll || archiveWaits || indexWaits && s.scarce() || s.log.HasSegmentBefore(s.queues.Floor(s.committedEnd.Load()))
	return blocked, errors.Join(err, archiveError, indexError)
}

// MergeIndex merges the key index's runs and drops their dead entries. It can take long, so it may run
// beside all else: checkpoints must not wait for it.
func (s *Store) MergeIndex(ctx context.Context, wanted Reclamation) error {
	return s.withIndexRebuild(func() error { return s.index.Maintain(ctx, s.isLive(&wanted)) })
}

func (s *Store) isLive(wanted *Reclamation) func(*IndexEntry) bool {
	starts := map[uint64]int64{}
	return func(entry *IndexEntry) bool {
		start, known := starts[entry.Queue]
		if !known {
			start = math.MaxInt64
			if queue := s.queues.Find(entry.Queue); queue != nil {
				start, _ = queue.Bounds()
			}
			starts[entry.Queue] = start
		}
		return entry.Offset >= start && wanted.wanted(entry.Queue, entry.Offset, entry.Offset+1) > 0
	}
}

func (q Queue) advance(position int64) error {
	return q.store.withRebuild(func() error {
		q.store.maintenance.Lock()
		defer q.store.maintenance.Unlock()
		return q.index.Advance(position)
	})
}

// chooseCut returns the position before which live batches should move to the archive, or zero,
// and whether the last segment should end early because it is mostly dead.
func (s *Store) chooseCut(queues []Queue, wanted *Reclamation) (cut int64, roll bool) {
	end := s.committedEnd.Load()
	floor, live := end, 0.0
	for _, queue := range queues {
		if head, last, found := queue.index.Ends(); found {
			share := float64(wanted.wanted(queue.id, head.BaseOffset, last.EndOffset())) / float64(last.EndOffset()-head.BaseOffset)
			floor, live = min(floor, head.Position), live+share*float64(last.Bytes-head.Bytes+int64(head.Size))
		}
	}
	starts := s.log.SegmentsFrom(floor)
	// A segment or two is dead at the front of any log, and goes by itself.
	dead := float64(end-starts[0]) - live
	wasteful := dead > live && (dead > float64(2*s.options.SegmentSize) || s.scarce())
	expired := func(start int64) bool {
		began, found := s.log.FirstTime(start)
		return found && began < wanted.ExpiredBefore
	}
	if len(starts) == 1 {
		return 0, dead > max(live, smallestRolled) && (dead > deadToRoll || s.scarce() || expired(starts[0]))
	}
	for _, next := range starts[1:] {
		if next > end || cut > 0 && (next-starts[0] > passBytes || s.scarce()) || !wasteful && !expired(next) {
			break
		}
		cut = next
	}
	return cut, false
}

func (s *Store) archiveFileSize() int64 { return min(s.options.SegmentSize, maxArchiveFile) }

// archiveBefore moves the queue's live batches before a position from the log to the archive.
func (q Queue) archiveBefore(ctx context.Context, cut int64, wanted *Reclamation) error {
	head, _, found := q.index.Ends()
	if !found || head.Position >= cut {
		return nil
	}
	start, _ := q.Bounds()
	within := func(location *Location) bool { return location.File != 0 || location.Position < cut }
	from, files := head.BaseOffset, q.archived(start)
	if last := files[max(len(files)-1, 0):]; len(last) > 0 {
		// Extending is only tidier, so a file that is damaged or has no room for a copy is left as it is.
		small := last[0].IndexAt < q.store.archiveFileSize()/smallFileShare
		if small && !q.store.scarce() && q.rewrite(ctx, last[0].First.BaseOffset, last, wanted, within) == nil {
			return q.advance(cut)
		}
		from = max(from, last[0].Last.EndOffset())
	}
	if err := q.rewrite(ctx, from, nil, wanted, within); err != nil {
		return err
	}
	return q.advance(cut)
}

// rewrite copies the wanted batches from an offset on, for as long as they are within, to new archive
// files that replace old ones.
func (q Queue) rewrite(ctx context.Context, from int64, old []*archive.File, wanted *Reclamation, within func(*Location) bool) error {
	s := q.store
	writer := s.archive.NewWriter(q.id, s.archiveFileSize())
	scratch := buffer.Get(0)
	defer scratch.Release()
	start, _ := q.Bounds()
	fresh, err := writer.Finish(q.Scan(max(from, start), func(location Location) (bool, error) {
		if !within(&location) || ctx.Err() != nil {
			return false, ctx.Err()
		}
		if wanted.wanted(q.id, location.BaseOffset, location.EndOffset()) == 0 {
			return true, nil
		}
		// Archiving is what frees a full disk, so it may use half the margin.
		if err := s.reserve(int(location.Size), s.space.margin.Load()/2); err != nil {
			return false, err
		}
		scratch.Bytes = scratch.Bytes[:0]
		// A damaged batch moves as it is, and is reported to its reader: it must not pin the log.
		if _, err := q.Load(location, scratch); err != nil && !isDamage(err) {
			return false, err
		}
		return true, writer.Add(location, scratch.Bytes[:location.Size])
	}))
	if err == nil {
		s.archive.Replace(q.id, old, fresh)
	}
	return err
}

func isDamage(err error) bool {
	return errors.Is(err, commitlog.ErrDamaged) || errors.Is(err, archive.ErrDamaged)
}

// pruneArchive drops the files that hold nothing live, and rewrites those of a sparse queue that are
// mostly dead.
func (s *Store) pruneArchive(ctx context.Context, wanted *Reclamation) (err error) {
	for id, files := range s.archive.All() {
		index := s.queues.Find(id)
		if index == nil {
			s.archive.Replace(id, files, nil)
			continue
		}
		queue := Queue{store: s, id: id, index: index}
		start, _ := queue.Bounds()
		for _, file := range files {
			from, to, old := file.First.BaseOffset, file.Last.EndOffset(), []*archive.File{file}
			switch left := wanted.wanted(id, from, to); {
			case to <= start || left == 0:
				s.archive.Replace(id, old, nil)
			case 2*left < file.Count:
				err = cmp.Or(queue.rewrite(ctx, from, old, wanted, func(location *Location) bool { return location.File == file.Number() }), err)
			}
		}
	}
	return err
}
