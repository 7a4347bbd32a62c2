package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/filter"
	"github.com/twinmq/twinmq/internal/promise"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/store"
)

// A queue's position on its source moves in the decision that stores what was read there, and a page
// that does not start at that position is dropped. So each message is copied once, across any crash.

// SourcePage is one read of a source's queue. Its offsets are the source's.
type SourcePage struct {
	// From is where the read began, and Next where it ended.
	From, Next int64
	// Start and End are the queue's bounds.
	Start, End int64
	// A Kafka source gives Batches, with verified checksums, and a RocketMQ source Messages.
	Batches  []kafka.Batch
	Messages []Message
}

// LastEpoch returns the leader epoch of the batch that ends at Next. Ask before Import, which gives batches this broker's.
func (p *SourcePage) LastEpoch() (epoch int32, known bool) {
	if len(p.Batches) == 0 {
		return 0, false
	}
	return p.Batches[len(p.Batches)-1].LeaderEpoch(), true
}

// imported is a batch that is ready to be stored. Its base offset is the source's.
type imported struct {
	store.Batch
	commits bool
	// releases is the deferred messages here that have come back in it.
	releases []int64
}

// Import stores a page, and returns the source's offset from which to read on. That holds once the
// promise is kept.
func (b *Broker) Import(queue *Queue, page *SourcePage) (cursor int64, committed *promise.Promise, err error) {
	topic := b.TopicByID(queue.TopicID)
	if topic == nil {
		return 0, nil, queue.deleted()
	}
	batches, size, err := b.prepare(topic, queue, page)
	if err != nil {
		return 0, nil, err
	}
	start, _ := queue.Bounds()
	committed, err = b.sequencer.Decide(func(d *sequencer.Decision) error {
		decided, err := b.linkedQueue(queue)
		if err != nil {
			return err
		}
		if cursor = cursorOf(decided); page.From < cursor || page.From > max(cursor, page.Start) {
			return nil
		}
		if len(batches) > 0 && batches[0].Records.BaseOffset() < cursor {
			return fmt.Errorf("the source's batch at offset %d overlaps what was copied up to %d: the source has lost messages and stored others",
				batches[0].Records.BaseOffset(), cursor)
		}
		if err := d.Reserve(size); err != nil {
			return err
		}
		if page.Start > cursor {
			b.forgetOpen(d, decided)
		}
		if decided.Topic.Mirror.Phase == Mirroring {
			b.emitMirrored(d, decided, page, batches, start)
		} else {
			b.emitLate(d, decided, page, batches)
		}
		cursor = max(cursorOf(decided), page.Next)
		return nil
	})
	return cursor, committed, err
}

// NoteLost records for good that a queue's source has lost offsets that were copied.
func (b *Broker) NoteLost(ctx context.Context, queue *Queue, lost Run) error {
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		decided, err := b.linkedQueue(queue)
		if err != nil {
			return err
		}
		d.HandsOutIdentity() // once the source has grown again, the loss may not be found a second time
		course := decided.Course()
		course.Lost = lost
		state.PutCourse(d, decided, course)
		return nil
	})
}

func cursorOf(queue *state.Queue) int64 {
	course := queue.Course()
	if queue.Topic.Mirror.Phase == Mirroring {
		return queue.Next - course.Shift()
	}
	return course.Cursor
}

// Standing is how a mirrored queue stands to its source.
type Standing struct {
	Course
	Promoted bool
}

// Standings returns those of a mirror's queues, each with its Cursor whatever the phase.
func (b *Broker) Standings(ctx context.Context, topics ...*Topic) (standings map[*Queue]Standing, err error) {
	standings = map[*Queue]Standing{}
	err = b.sequencer.Read(ctx, func() {
		for _, topic := range topics {
			for _, queue := range topic.Queues {
				if decided := b.state.Queues[queue.name.ID]; decided != nil && decided.Topic.Mirror != nil {
					standings[queue] = standingOf(decided)
				}
			}
		}
	})
	return standings, err
}

func standingOf(queue *state.Queue) Standing {
	standing := Standing{Course: queue.Course(), Promoted: queue.Topic.Mirror.Phase != Mirroring}
	standing.Cursor = cursorOf(queue)
	return standing
}

// There returns the source's offset from which a reader misses nothing that follows an offset here.
func (s Standing) There(here int64) int64 {
	return s.translate(here, func(cut Cut) (from, to int64) { return cut.Here, cut.There })
}

// Here is the reverse of There.
func (s Standing) Here(there int64) int64 {
	return s.translate(there, func(cut Cut) (from, to int64) { return cut.There, cut.Here })
}

// translate moves an offset within a detour back to its beginning. A promotion begins one that has no end.
func (s Standing) translate(offset int64, sides func(Cut) (from, to int64)) int64 {
	detours, shift := s.Detours, int64(0)
	if s.Promoted {
		detours = append(slices.Clip(detours), state.Detour{From: s.PromotedAt, To: Cut{Here: math.MaxInt64, There: math.MaxInt64}})
	}
	for _, detour := range detours {
		begins, beginsThere := sides(detour.From)
		ends, endsThere := sides(detour.To)
		if offset < begins {
			break
		} else if offset < ends {
			return beginsThere
		}
		shift = endsThere - ends
	}
	return offset + shift
}

func (b *Broker) prepare(topic *Topic, queue *Queue, page *SourcePage) (batches []imported, size int, err error) {
	batches = make([]imported, 0, len(page.Batches)+len(page.Messages))
	for _, records := range page.Batches {
		if records.RecordCount() == 0 {
			continue // compaction has emptied it, and some clients cannot pass such a batch
		}
		batch := imported{Batch: store.Batch{Records: records, ImportedAt: b.now()}}
		if err := b.readImported(topic, queue, &batch); err != nil {
			return nil, 0, fmt.Errorf("the source's batch at offset %d cannot be read: %w", records.BaseOffset(), err)
		}
		batches, size = append(batches, batch), size+batch.Size()
	}
	encoder := mapping.GetEncoder()
	defer encoder.Release()
	for index := range page.Messages {
		message := &page.Messages[index]
		encoded, _ := encoder.Encode(page.Messages[index:index+1], kafka.NoProducer, topic.indexer())
		batch := imported{Batch: store.Batch{
			Records: slices.Clone(encoded.Records), Envelope: slices.Clone(encoded.Envelope), TagMask: encoded.TagMask, Keys: slices.Clone(encoded.Keys),
			ImportedAt: max(message.StoreTime, 1),
		}}
		encoded.Owner.Release()
		batch.Records.Place(message.Offset, 0)
		if mark, found := message.Properties.Get(kafka.HeaderRelease); found {
			batch.releases = b.releasedAs(queue, mark)
		}
		batches, size = append(batches, batch), size+batch.Size()
	}
	return batches, size, nil
}

// readImported gives a batch its tags and keys. The source has stored it, so no header acts or is refused.
func (b *Broker) readImported(topic *Topic, queue *Queue, batch *imported) error {
	payload, inflated, err := inflate(queue.cache.inflation, batch.Records)
	if inflated != nil {
		defer inflated.Release()
	}
	var record kafka.Record
	indexer := topic.indexer()
	for err == nil && len(payload) > 0 {
		switch payload, err = record.Cut(payload); {
		case err != nil:
		case record.OffsetDelta < 0 || record.OffsetDelta >= batch.Records.Span():
			err = fmt.Errorf("a record has the offset delta %d", record.OffsetDelta)
		case batch.Records.Attributes()&kafka.Control != 0:
			batch.commits = len(record.Key) >= 4 && record.Key[3] == 1
		case record.Headers.Len() > 0 || indexer.RecordKeys:
			var marks mapping.Marks
			_ = marks.Read(record.Headers)
			batch.TagMask, batch.Keys = batch.TagMask|filter.TagMask(marks.Tag), indexer.Add(batch.Keys, record.OffsetDelta, &marks, record.Key)
			for name, value := range record.Headers.All() {
				if string(name) == kafka.HeaderRelease {
					batch.releases = append(batch.releases, b.releasedAs(queue, value)...)
				}
			}
		}
	}
	if err == nil && batch.Keys.Len() > maxKeysPerBatch {
		err = errors.New("it has too many keys and ids")
	}
	return err
}

// forgetOpen ends the source's open transactions when its start has passed the cursor, and perhaps their markers.
func (b *Broker) forgetOpen(d *sequencer.Decision, queue *state.Queue) {
	if queue.Topic.Mirror.Phase != Mirroring {
		b.abortImportedIn(d, queue)
		return
	}
	// A marker would take one of the source's offsets. None is needed, since their batches go with the start.
	for _, producerID := range queue.Ledger.OpenProducers() {
		d.EmitTrim(queue.ID, queue.Next)
		state.CloseTransaction(d, queue, producerID, queue.Next, true)
	}
}

// emitMirrored stores batches at their offsets, and follows the source's start.
func (b *Broker) emitMirrored(d *sequencer.Decision, queue *state.Queue, page *SourcePage, batches []imported, start int64) {
	standing, before := standingOf(queue), queue.Next
	epoch, epochKnown := page.LastEpoch()
	for index := range batches {
		b.settleReleases(d, &batches[index])
		emitImported(d, queue, batches[index].Records.BaseOffset()+standing.Shift(), &batches[index])
	}
	// A marker that ends no transaction takes the queue over a gap at its end. A page that had no room for
	// anything may stand inside a batch.
	if end := page.Next + standing.Shift(); end > queue.Next && (page.Next > page.From || page.Next >= page.End) {
		header := kafka.BatchHeader{MaxTimestamp: noTimestamp}
		d.EmitBatch(queue.ID, end-1, &store.Batch{Records: state.AppendMarker(nil, header, state.Nobody, true), ImportedAt: 1})
	}
	if course := queue.Course(); queue.Next != before && (course.Epoch != epoch || course.EpochKnown != epochKnown) {
		course.Epoch, course.EpochKnown = epoch, epochKnown
		state.PutCourse(d, queue, course)
	}
	if first := min(standing.Here(page.Start), queue.Next); first > start {
		d.EmitTrim(queue.ID, first)
	}
}

// emitLate appends what has reached the source since the promotion, but for what was returned to it.
func (b *Broker) emitLate(d *sequencer.Decision, queue *state.Queue, page *SourcePage, batches []imported) {
	course := queue.Course()
	for index := range batches {
		batch := &batches[index]
		offset := batch.Records.BaseOffset()
		if advance(&course, offset); course.Cursor > offset {
			continue
		}
		course.Uneven = course.Uneven || offset+course.Shift() != queue.Next
		// A forwarded batch that outlasted the process that sent it may have been sent again since.
		if sender := batch.Records.Producer(); b.OwnsProducerID(sender.ID) && sender.Sequence >= 0 {
			if original, err := queue.Admit(sender, batch.Records.Span()); original != nil {
				continue
			} else if err != nil {
				header := batch.Records.Header()
				header.Producer = kafka.NoProducer
				batch.Records.Seal(header)
			}
		}
		batch.ImportedAt = d.Now()
		b.settleReleases(d, batch)
		emitImported(d, queue, queue.Next, batch)
	}
	if page.Next > page.From || page.Next >= page.End {
		advance(&course, page.Next)
	}
	if course.Cursor != queue.Course().Cursor {
		state.PutCourse(d, queue, course)
	}
}

// advance moves a cursor up to an offset, and past the echoes that begin by there.
func advance(course *Course, offset int64) {
	course.Cursor = max(course.Cursor, offset)
	for len(course.Echoes) > 0 && course.Echoes[0].From <= course.Cursor {
		course.Cursor, course.Echoes = max(course.Cursor, course.Echoes[0].To), course.Echoes[1:]
	}
}

func emitImported(d *sequencer.Decision, queue *state.Queue, offset int64, batch *imported) {
	attributes, producerID := batch.Records.Attributes(), batch.Records.Producer().ID
	_, open := queue.Ledger.OpenAt(producerID)
	if !open && attributes&(kafka.Transactional|kafka.Control) == kafka.Transactional {
		state.OpenTransaction(d, queue, producerID, offset)
	}
	d.EmitBatch(queue.ID, offset, &batch.Batch)
	if open && attributes&kafka.Control != 0 {
		state.CloseTransaction(d, queue, producerID, offset, batch.commits)
	}
}
