package sdk

import (
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Delivery is a received message. It may be kept, but its Body shares memory with up to 1 MiB of its
// neighbours: copy a body that stays for long. Do not modify a body that may be retried.
type Delivery struct {
	Message
	// Queue and Offset say where it was read. A retry is read from the topic %RETRY%GROUP, while its Topic
	// stays the original one. Offsets rise, and may have holes.
	Queue  MessageQueue
	Offset int64
	// Retries counts the failures so far.
	Retries int
	// SentAt is by the producer's clock, and StoredAt by the broker's.
	SentAt, StoredAt time.Time
	// Tombstone marks a Kafka record whose value is null, which deletes its key. Its Body is nil.
	Tombstone bool
}

// fill sets all of the delivery, also when it reports a body that does not inflate.
func (d *Delivery) fill(queue MessageQueue, stored *rocketmq.Message) (err error) {
	d.Message, err = messageOf(stored)
	d.Body = d.Body[:len(d.Body):len(d.Body)] // an append must not reach the next message
	d.Queue, d.Offset, d.Retries = queue, stored.QueueOffset, int(stored.ReconsumeTimes)
	d.SentAt, d.StoredAt = time.UnixMilli(stored.BornTime), time.UnixMilli(stored.StoreTime)
	if d.Tombstone = len(d.Body) == 0 && d.Properties[property.Tombstone] == "true"; d.Tombstone {
		d.Body = nil
		delete(d.Properties, property.Tombstone)
	}
	return err
}
