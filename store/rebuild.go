package store

import (
	"errors"

	"github.com/twinmq/twinmq/store/internal/commitlog"
	"github.com/twinmq/twinmq/store/internal/consumequeue"
)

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
	// With the entry that is being committed, since a tail may be written in the middle of that. Files
	// may hold more entries than their queue has committed; those are never read.
	end := s.history.end().Position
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
