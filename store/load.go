package store

// ProbeReads waits its turn as a scan does, and returns how many scans are under way.
func (s *Store) ProbeReads() int {
	s.scans <- struct{}{}
	<-s.scans
	return len(s.scans)
}

// WakeWatchers gives the wakes that Watch has arranged now.
func (q Queue) WakeWatchers() { q.index.WakeWatchers() }
