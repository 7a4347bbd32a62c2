package broker

// FarBehind reports whether a group's member has about a segment of log or more between a queue's offset
// and its end. It reads no file.
func (b *Broker) FarBehind(queue *Queue, offset int64) bool {
	if !b.sequencer.Grouped() {
		return false
	}
	first, last, found := queue.stored.Ends()
	if !found || offset >= last.BaseOffset {
		return false
	}
	if first.File != 0 {
		first.Position = b.store.LogStart() // the archive's batches lay before it
	}
	share := float64(last.BaseOffset-offset) / float64(max(last.BaseOffset-first.BaseOffset, 1))
	return share*float64(last.Position-first.Position) >= float64(b.options.SegmentSize)
}

// FollowerMayServe reports whether a follower can serve a RocketMQ group's pull. A group that may have to be
// moved, or to stand by, is left to the leader.
func (b *Broker) FollowerMayServe(name string, queue *Queue) (may bool) {
	// While the state is ahead of the commit the answer stays no.
	_ = b.sequencer.Inspect(func() {
		if group, decided := b.state.Groups[name], b.state.Queues[queue.name.ID]; decided != nil {
			_, clamped := group.Clamp(decided)
			may = !clamped && group.Stale(decided) == nil && (group.Holder().Members == 0 || Wire(group.Holder().Wire) == RocketMQ)
		}
	})
	return may
}

func (b *Broker) admitOnFollower(name string, queue *Queue) error {
	if !b.FollowerMayServe(name, queue) {
		return ErrNotLeader
	}
	return nil
}
