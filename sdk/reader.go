package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Queues returns the queues of a topic that may be read, sorted by broker name and id.
func (c *Client) Queues(ctx context.Context, topic string) ([]MessageQueue, error) {
	if err := checkName("topic", topic); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoTopic, err)
	}
	route, err := c.cluster.Refresh(ctx, topic)
	if err != nil {
		return nil, err
	}
	return readableQueues(route), nil
}

func readableQueues(route *remote.Route) []MessageQueue {
	queues := make([]MessageQueue, len(route.Readable))
	for index, queue := range route.Readable {
		queues[index] = queueOf(queue)
	}
	return queues
}

// Source says what a [Reader] reads. Group and Queue are required.
type Source struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Group keeps the reader's offset. The reader is no member, so nothing divides the queues or keeps
	// two readers off one: do not use the group of a running [Client.Consume].
	Group string
	// Queue is one of [Client.Queues].
	Queue MessageQueue
	// Tags, SQL and Start are as in [Subscription].
	Tags, SQL string
	Start     Position
}

// Reader pulls from one queue at the caller's pace, and commits only when told to. It holds no
// resources, and is not safe for concurrent use. Its methods try again until their context ends,
// unless that cannot help.
type Reader struct {
	client *Client
	link   queueLink
	offset int64
}

// Reader returns a reader that stands at the group's offset or, without one, at the source's Start.
func (c *Client) Reader(ctx context.Context, source Source) (*Reader, error) {
	if err := cmp.Or(checkGroupName(source.Group), checkName("topic", source.Queue.Topic), source.Start.check()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidSubscription, err)
	}
	filter, err := newMessageFilter(source.Tags, source.SQL)
	if err != nil {
		return nil, err
	}
	queues, err := c.Queues(ctx, source.Queue.Topic)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(queues, source.Queue) {
		return nil, fmt.Errorf("%w: %+v is none of the topic's %d readable queues", ErrInvalidSubscription, source.Queue, len(queues))
	}
	r := &Reader{client: c, link: queueLink{cluster: c.cluster, group: source.Group, queue: source.Queue, filter: &filter}}
	err = r.insist(ctx, "finding its offset", func() (err error) {
		if err = r.link.checkFilter(ctx); err == nil {
			r.offset, _, err = r.link.resume(ctx, source.Start)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) insist(ctx context.Context, doing string, attempt func() error) (err error) {
	var gone error
	err = r.link.persist(ctx, r.client.logger, doing, func() error {
		if _, err := r.link.cluster.Route(ctx, r.link.queue.Topic); err != nil { // a route in use is kept fresh
			return err
		}
		err := attempt()
		if errors.Is(err, ErrNoTopic) || remote.HasCode(err, rocketmq.ReplyBadParameter) {
			gone, err = err, nil
		}
		return err
	})
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w, after: %w", ctx.Err(), err)
	}
	return cmp.Or(err, gone)
}

// Pull waits for messages, and returns from 1 to limit of them in order. It passes over what has
// expired, and follows a reset of the group's offset. A message whose compressed body is damaged is an
// error that names its offset, and the next Pull goes on behind it.
func (r *Reader) Pull(ctx context.Context, limit int) ([]Delivery, error) {
	if limit < 1 {
		return nil, fmt.Errorf("%w: the limit %d is not positive", ErrInvalidSubscription, limit)
	}
	var pulled page
	for len(pulled.messages) == 0 {
		if err := r.insist(ctx, "pulling", func() (err error) {
			pulled, err = r.link.pull(ctx, r.offset, limit, maxPullBytes, pullHold)
			return err
		}); err != nil {
			return nil, err
		}
		r.offset = pulled.next
	}
	deliveries := make([]Delivery, min(len(pulled.messages), limit))
	for index := range pulled.messages {
		stored := &pulled.messages[index]
		var err error
		if index < limit {
			if err = deliveries[index].fill(r.link.queue, stored); err == nil {
				continue
			}
		}
		if index == 0 {
			r.offset = stored.QueueOffset + 1
			return nil, fmt.Errorf("%w at offset %d: %w", ErrInvalidMessage, stored.QueueOffset, err)
		}
		r.offset = stored.QueueOffset
		return deliveries[:index], nil
	}
	return deliveries, nil
}

// Offset returns where the next Pull begins.
func (r *Reader) Offset() int64 { return r.offset }

// Seek moves the reader, and commits nothing.
func (r *Reader) Seek(ctx context.Context, position Position) error {
	if err := position.check(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidSubscription, err)
	}
	return r.insist(ctx, "seeking", func() error {
		offset, err := r.link.locate(ctx, position)
		if err == nil {
			r.offset = offset
		}
		return err
	})
}

// Commit stores [Reader.Offset] as the group's offset.
func (r *Reader) Commit(ctx context.Context) error {
	return r.insist(ctx, "committing", func() error {
		err := r.link.commit(ctx, r.offset)
		if remote.HasCode(err, rocketmq.ReplyNoGroup) {
			// A stock broker creates a group at its first pull.
			_, _ = r.link.pull(ctx, r.offset, 1, 1, 0)
		}
		return err
	})
}
