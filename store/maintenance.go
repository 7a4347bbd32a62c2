package store

import (
	"errors"
	"fmt"

	"github.com/twinmq/twinmq/store/internal/checkpoint"
	"github.com/twinmq/twinmq/store/internal/commitlog"
	"github.com/twinmq/twinmq/store/internal/consumequeue"
)

const (
	// checkpointInterval bounds the log that a start replays.
	checkpointInterval = 256 << 20
	// checkpointShare stretches the interval for a large state, so that checkpoints stay a small
	// part of what is written.
	checkpointShare = 16
)

// Checkpoint is the state at one entry, captured and not yet published.
type Checkpoint struct{ content checkpoint.Checkpoint }

// CheckpointDue reports whether enough has been committed since the last checkpoint.
func (s *Store) CheckpointDue() bool {
	return s.committedEnd.Load() >= s.checkpointAt.Load() || s.queues.Crowded()
}

// Capture joins the queues' state at the last committed entry with the facts that rebuild the
// user's state at that entry. Only the committer may call it, and not while Reclaim runs.
func (s *Store) Capture(facts [][]byte, clean bool) *Checkpoint {
	return &Checkpoint{checkpoint.Checkpoint{
		Summary: checkpoint.Summary{
			Salt: s.log.Salt(), Cursor: s.committed, Floor: s.queues.Floor(s.committed.Position), Clean: clean,
		},
		Queues: s.queues.Snapshot(), Facts: facts,
	}}
}

// Publish makes a checkpoint the one that the next start uses.
func (s *Store) Publish(captured *Checkpoint) error {
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	if err := s.queues.Flush(); err != nil {
		return fmt.Errorf("cannot write the consume queues: %w", err)
	}
	// The log's own descriptor is the one sure to report a failed write-back.
	if err := s.Sync(); err != nil {
		return err
	}
	if err := s.options.FS.SyncAll(s.options.Directory); err != nil {
		return fmt.Errorf("%w: %w", ErrSyncFailed, err)
	}
	size := len(captured.content.Queues)
	for _, facts := range captured.content.Facts {
		size += len(facts)
	}
	if err := s.shelf.Publish(&captured.content); err != nil {
		return fmt.Errorf("cannot write a checkpoint: %w", err)
	}
	s.checkpointAt.Store(captured.content.Cursor.Position + max(checkpointInterval, checkpointShare*int64(size)))
	return nil
}

// Reclaim deletes the front segments that hold no live batch, and index files likewise. A segment
// must be of no use to either checkpoint; blocked says that newer checkpoints would free more.
func (s *Store) Reclaim() (blocked bool, err error) {
	for _, queue := range s.queues.All() {
		err = errors.Join(err, s.withRebuild(func() error {
			s.maintenance.Lock()
			defer s.maintenance.Unlock()
			return queue.Advance()
		}))
	}
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	err = errors.Join(err, s.log.DeleteBefore(s.shelf.Floor()), s.queues.Tidy())
	return s.log.HasSegmentBefore(s.queues.Floor(s.committedEnd.Load())), err
}

// withRebuild runs a use of the consume queues, and if they prove damaged, rebuilds them and runs
// it again.
func (s *Store) withRebuild(use func() error) error {
	rebuilds := s.rebuilds.Load()
	damage := use()
	if !errors.Is(damage, consumequeue.ErrDamaged) {
		return damage
	}
	failure := s.rebuildOnce(rebuilds, damage)
	if err := use(); err != nil {
		return errors.Join(err, failure)
	}
	return nil
}

func (s *Store) rebuildOnce(rebuildsSeen int64, damage error) error {
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	if s.rebuilds.Load() != rebuildsSeen || s.unrebuildable != nil {
		return s.unrebuildable
	}
	defer s.rebuilds.Add(1)
	s.options.Logger.Warn("rebuilding the consume queues from the commit log", "cause", damage)
	err := s.rebuild()
	if errors.Is(err, commitlog.ErrDamaged) {
		s.unrebuildable = err
	}
	if err != nil {
		s.options.Logger.Error("cannot rebuild the consume queues", "error", err)
	}
	return err
}

// rebuild writes all queues' live entries again, in one pass over the log. Appends and reads of
// sound entries go on meanwhile.
func (s *Store) rebuild() error {
	shadow := s.queues.Shadow()
	// The log's end, not the committed one: a tail may be written in the middle of a commit. Files
	// may hold more entries than their queue has committed; those are never read.
	end := s.log.End()
	err := s.log.ScanFrom(shadow.Floor(end), end, func(entry *commitlog.Entry) error {
		err := eachFact(entry.Body, nil, func(fact Fact, at, size int) error {
			if fact.Kind != KindBatch {
				return nil
			}
			id, located := indexEntry(fact, entry.Stamp, entry.BodyPosition()+int64(at), size)
			if queue := shadow.Find(id); queue != nil {
				if _, known := queue.Bounds(); located.BaseOffset >= known {
					queue.Append(located)
				}
			}
			return nil
		})
		if err != nil || !shadow.Crowded() {
			return err
		}
		return shadow.Flush()
	})
	return errors.Join(err, shadow.Flush())
}
