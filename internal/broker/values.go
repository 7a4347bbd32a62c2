package broker

import (
	"context"
	"fmt"
	"maps"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
)

const (
	maxValueSize          = 64 << 10
	maxValuesPerNamespace = 10_000
	maxNamespaces         = 100
)

// PutValue sets one of the embedded name server's configuration values.
func (b *Broker) PutValue(ctx context.Context, namespace, key, value string) error {
	if size := len(namespace) + len(key) + len(value); size > maxValueSize {
		return fmt.Errorf("%w: namespace, key and value may have %d bytes together, not %d", ErrTooLarge, maxValueSize, size)
	}
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		values := b.state.Values[namespace]
		_, replaces := values[key]
		if values == nil && len(b.state.Values) >= maxNamespaces || !replaces && len(values) >= maxValuesPerNamespace {
			return fmt.Errorf("%w: there may be %d namespaces of %d values each", ErrLimit, maxNamespaces, maxValuesPerNamespace)
		}
		state.PutValue(d, namespace, key, value)
		return nil
	})
}

// DeleteValue removes a value, if it is there.
func (b *Broker) DeleteValue(ctx context.Context, namespace, key string) error {
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		if _, found := b.state.Values[namespace][key]; found {
			state.DeleteValue(d, namespace, key)
		}
		return nil
	})
}

// Values returns a copy of a namespace's values.
func (b *Broker) Values(ctx context.Context, namespace string) (values map[string]string, err error) {
	err = b.read(ctx, func() { values = maps.Clone(b.state.Values[namespace]) })
	return values, err
}
