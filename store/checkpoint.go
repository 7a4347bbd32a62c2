package store

import (
	"errors"
	"fmt"

	"github.com/twinmq/twinmq/store/internal/checkpoint"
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
	return s.committedEnd.Load() >= s.checkpointAt.Load() || s.crowded()
}

func (s *Store) crowded() bool { return s.queues.Crowded() || s.index.Crowded() }

// Capture joins the queues' state at the last committed entry with the facts that rebuild the
// user's state at that entry. Only the committer may call it, and not while Reclaim runs.
func (s *Store) Capture(facts [][]byte, clean bool) *Checkpoint {
	s.index.Freeze()
	return &Checkpoint{checkpoint.Checkpoint{
		Summary: checkpoint.Summary{
			Salt: s.log.Salt(), Cursor: s.committed, Floor: s.queues.Floor(s.committed.Position), Clean: clean,
		},
		Queues: s.queues.Snapshot(), Archive: s.archive.Snapshot(), Facts: facts,
	}}
}

// Publish makes a checkpoint the one that the next start uses.
func (s *Store) Publish(captured *Checkpoint) error {
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	if err := errors.Join(s.queues.Flush(), s.index.Flush()); err != nil {
		return fmt.Errorf("cannot write the indexes: %w", err)
	}
	captured.content.Index = s.index.Snapshot()
	// The log's own descriptor is the one sure to report a failed write-back.
	if err := s.Sync(); err != nil {
		return err
	}
	if err := s.options.FS.SyncAll(s.options.Directory); err != nil {
		return fmt.Errorf("%w: %w", ErrSyncFailed, err)
	}
	size := len(captured.content.Queues) + len(captured.content.Archive)
	for _, facts := range captured.content.Facts {
		size += len(facts)
	}
	if err := s.shelf.Publish(&captured.content); err != nil {
		return fmt.Errorf("cannot write a checkpoint: %w", err)
	}
	s.checkpointAt.Store(captured.content.Cursor.Position + max(checkpointInterval, checkpointShare*int64(size)))
	return nil
}
