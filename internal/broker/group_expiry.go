package broker

import (
	"context"
	"time"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/clock"
)

// A group that nobody holds is deleted with its offsets once no fact has named it for
// OffsetsRetention. RocketMQ's clients count on offsets that last, so their groups stay.

const defaultOffsetsRetention = 168 * time.Hour

// expiryGrain is how often groups are checked, and how often a commit that changes nothing is recorded.
func (b *Broker) expiryGrain() time.Duration {
	if b.options.OffsetsRetention < 0 {
		return 10 * time.Minute // the record still matters to a later start with another setting
	}
	return min(max(b.options.OffsetsRetention/10, 100*time.Millisecond), 10*time.Minute)
}

// noteUse keeps a group that exists from expiring: for another term, or for good if RocketMQ uses it.
func (b *Broker) noteUse(d *sequencer.Decision, name string, byRocketMQ bool) {
	group := b.state.Groups[name]
	history := group.History()
	if group != nil && !history.RocketMQ && (byRocketMQ || d.Now()-history.ChangedAt >= b.expiryGrain().Milliseconds()) {
		history.RocketMQ, history.ChangedAt = byRocketMQ, d.Now()
		state.PutHistory(d, name, history)
	}
}

func (b *Broker) expireGroups(ctx context.Context) {
	if b.options.OffsetsRetention < 0 {
		return
	}
	clock.Every(ctx, b.options.Clock, b.expiryGrain(), func() {
		if !b.Leading() {
			return
		}
		var expired []string
		err := b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
			expired = b.emitExpiredGroups(d)
			return nil
		})
		if err != nil {
			return // the sequencer reports why it refuses, and the next round tries again
		}
		for _, name := range expired {
			b.options.Logger.Info("an idle group expired with its offsets", "group", name, "retention", b.options.OffsetsRetention)
		}
	})
}

func (b *Broker) emitExpiredGroups(d *sequencer.Decision) (expired []string) {
	// The last use may be a grain later than its record.
	idleSince := d.Now() - b.options.OffsetsRetention.Milliseconds() - b.expiryGrain().Milliseconds()
	for name, group := range b.state.Groups {
		if history := group.History(); history.RocketMQ || history.ChangedAt > idleSince || b.state.HasStagedOffsets(name) {
			continue
		}
		// A member's leaving goes unrecorded while the disk refuses writes. Its term then starts now.
		if _, held := b.Holder(name); held || group.Holder().Members > 0 {
			b.recordHolder(d, name)
			continue
		}
		state.DeleteGroup(d, name)
		expired = append(expired, name)
	}
	return expired
}
