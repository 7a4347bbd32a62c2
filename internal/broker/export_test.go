package broker

import (
	"context"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
)

// SettingNames includes those of views.
var SettingNames = settingNames

// StopWorkers leaves undone all that the broker does unasked.
func (b *Broker) StopWorkers() {
	b.stopWorkers()
	b.workers.Wait()
}

// DecideOutcome leaves a classic transaction with its outcome fixed and no marker or step taken, as a kill may leave a large one.
func (b *Broker) DecideOutcome(ctx context.Context, id string, phase state.Phase) error {
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		status := b.state.Transactions.ByID[id].Status
		status.Phase, status.Marker, status.Previous, status.UpdatedAt = phase, status.Identity, NoIdentity, d.Now()
		state.PutTransactor(d, &status)
		return nil
	})
}
