package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/store"
)

// A group's config is Kafka's settings for it. The broker keeps them, and the Kafka front end gives them meaning.
// An older node would ignore a new one, so each belongs to a format level.

// GroupConfig returns a group's committed config, which must not be changed. It is loop-safe.
func (b *Broker) GroupConfig(group string) map[string]string {
	stored, _ := b.groupConfigs.Load(group)
	config, _ := stored.(map[string]string)
	return config
}

// ConfiguredGroups returns the sorted names that have a config. No such group need exist.
func (b *Broker) ConfiguredGroups() (names []string) {
	for name := range b.groupConfigs.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

func (b *Broker) commitGroupConfig(fact store.Fact) {
	if fact.Kind != state.KindGroupConfig {
		return
	}
	if group, config := state.DecodeGroupConfig(&codec.Decoder{Rest: fact.Body}); len(config) > 0 {
		b.groupConfigs.Store(group, config)
	} else {
		b.groupConfigs.Delete(group)
	}
}

// AlterGroupConfig changes a group's config. change edits a copy inside the decision, so it must be
// quick and must not call the broker.
func (b *Broker) AlterGroupConfig(ctx context.Context, group string, change func(map[string]string) error, validateOnly bool) error {
	if err := checkGroupName(group); err != nil {
		return err
	}
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		before, config := b.state.GroupConfigs[group], map[string]string{}
		maps.Copy(config, before)
		if err := change(config); err != nil || maps.Equal(config, before) {
			return err
		}
		if before == nil && len(b.state.GroupConfigs) >= b.options.Limits.Groups {
			return fmt.Errorf("%w: at most %d groups have settings of their own; delete some", ErrLimit, b.options.Limits.Groups)
		}
		if !validateOnly {
			state.PutGroupConfig(d, group, config)
		}
		return nil
	})
}
