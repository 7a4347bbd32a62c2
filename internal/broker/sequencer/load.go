package sequencer

// Waiting counts the entries that have been decided and wait to be written or synced.
func (s *Sequencer) Waiting() int {
	s.mu.Lock()
	waiting := len(s.sealed)
	if s.open != nil {
		waiting++
	}
	s.mu.Unlock()
	s.unsyncedMu.Lock()
	defer s.unsyncedMu.Unlock()
	return waiting + len(s.unsynced)
}
