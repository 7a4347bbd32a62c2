// Package state is the broker's durable state, and the facts that change it.
//
// Apply is the only way in: live decisions, recovery and checkpoints all go through it, and a
// checkpoint is just the facts that rebuild the state. Each file keeps a kind's encoding beside its
// apply function. Nothing here does I/O, reads a clock or knows a position in the log.
package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/broker/timer"
	"github.com/twinmq/twinmq/store"
)

// The kinds of fact. Their numbers and layouts are on disk: add to them at the end, and never change them. A
// fact with one more field is a new kind.
const (
	kindFound store.Kind = iota + 16
	kindStart
	KindTopic
	KindTopicDeleted
	kindAllocators
	kindQueue
	kindProducerIDs
	kindProducersExpired
	kindGroup
	KindGroupDeleted
	kindOffsets
	kindOffsetsDeleted
	kindPulls
	kindClamp
	kindLocks
	kindValue
	KindGroupSettings
	kindSequence
	KindHalf
	kindSettled
	kindLevel
	kindPending
	kindHolder
	kindStale
	KindLedger
	kindRedriven
	kindTransactor
	kindTransactorDeleted
	kindEnrolled
	kindStagedOffsets
	kindStep
	kindStepsDropped
	kindHistory
	KindGroupConfig
	KindAccess
	KindQuota
	kindLink
	kindCourse
	kindLeases
	kindPopMode
)

// A format level is a set of kinds, stored numbers, JSON fields, and settings of topics and groups with their legal
// values. Data has the level of its newest kindFound fact, and holds nothing of a higher one. So a release that adds
// any of them raises newestLevel, and uses them only after it has restated that fact, which in a group waits until
// all members know the level.
const firstLevel, newestLevel = 1, 1

// Emitter takes facts: a decision, or the image of a part of the state.
type Emitter interface {
	Encoder() codec.Encoder
	Emit(kind store.Kind, body codec.Encoder)
}

// State is all that the log's facts have built. Only Apply changes its durable parts.
type State struct {
	GroupID [16]byte
	// level is the data's and not the program's: a checkpoint must not raise it.
	level uint64
	// bootID and syncFlush describe the last start.
	bootID    string
	syncFlush bool

	Topics       map[string]*Topic
	TopicsByID   map[[16]byte]*Topic
	Queues       map[uint64]*Queue
	Aliases      map[uint32]*Queue
	Deferred     Deferred
	Transactions Transactions
	allocators   allocators
	// views holds the view topics by their source's name and their own.
	views map[string]map[string]*Topic
	// spareProducerID is the next of the block that this process took; it is not durable.
	spareProducerID, spareProducerIDs int64

	Access Access
	Quotas Quotas
	Groups map[string]*Group
	Values map[string]map[string]string
	// GroupConfigs is by group name, and holds no empty config.
	GroupConfigs map[string]map[string]string
	// Links holds the settings of each link to another cluster, by name. They include its credentials.
	Links map[string]string
	// Leased counts the leases of all groups.
	Leased int
	// factTime is the time of the fact that is being applied.
	factTime int64
	// redriven is by queue id.
	redriven map[uint64]*timer.Bitmap
}

// New returns the state of an empty log.
func New() *State {
	s := &State{}
	s.Reset()
	return s
}

// Reset empties the state.
func (s *State) Reset() {
	*s = State{
		level:  firstLevel,
		Topics: map[string]*Topic{}, TopicsByID: map[[16]byte]*Topic{}, Queues: map[uint64]*Queue{}, Aliases: map[uint32]*Queue{},
		allocators: newAllocators(), Transactions: newTransactions(), Groups: map[string]*Group{}, Values: map[string]map[string]string{},
	}
}

var appliers = [256]func(s *State, in *codec.Decoder, time int64) error{
	kindRedriven:          (*State).applyRedriven,
	kindFound:             (*State).applyFound,
	kindStart:             (*State).applyStart,
	KindTopic:             (*State).applyTopic,
	KindTopicDeleted:      (*State).applyTopicDeleted,
	kindAllocators:        (*State).applyAllocators,
	kindQueue:             (*State).applyQueue,
	kindProducerIDs:       (*State).applyProducerIDs,
	kindProducersExpired:  (*State).applyProducersExpired,
	kindGroup:             (*State).applyGroup,
	KindGroupDeleted:      (*State).applyGroupDeleted,
	kindOffsets:           (*State).applyOffsets,
	kindOffsetsDeleted:    (*State).applyOffsetsDeleted,
	kindPulls:             (*State).applyPulls,
	kindClamp:             (*State).applyClamp,
	kindLocks:             (*State).applyLocks,
	kindValue:             (*State).applyValue,
	KindGroupSettings:     (*State).applyGroupSettings,
	kindSequence:          (*State).applySequence,
	KindHalf:              (*State).applyHalf,
	kindSettled:           (*State).applySettled,
	kindLevel:             (*State).applyLevel,
	kindPending:           (*State).applyPending,
	kindHolder:            (*State).applyHolder,
	kindStale:             (*State).applyStale,
	kindHistory:           (*State).applyHistory,
	KindGroupConfig:       (*State).applyGroupConfig,
	KindAccess:            (*State).applyAccess,
	KindQuota:             (*State).applyQuota,
	KindLedger:            (*State).applyLedger,
	kindTransactor:        (*State).applyTransactor,
	kindTransactorDeleted: (*State).applyTransactorDeleted,
	kindEnrolled:          (*State).applyEnrolled,
	kindStagedOffsets:     (*State).applyStagedOffsets,
	kindStep:              (*State).applyStep,
	kindLink:              (*State).applyLink,
	kindCourse:            (*State).applyCourse,
	kindLeases:            (*State).applyLeases,
	kindPopMode:           (*State).applyPopMode,
	kindStepsDropped:      (*State).applyStepsDropped,
}

// Apply changes the state by one fact.
func (s *State) Apply(fact store.Fact, time int64) error {
	switch fact.Kind {
	case store.KindBatch:
		return s.applyBatch(fact, time)
	case store.KindTrim, store.KindDrop, store.KindMembers:
		return nil
	}
	apply := appliers[fact.Kind]
	if apply == nil {
		return fmt.Errorf("it holds a fact of kind %d, which only a newer TwinMQ knows", fact.Kind)
	}
	in := &codec.Decoder{Rest: fact.Body}
	s.factTime = time
	err := apply(s, in, time)
	if err == nil {
		err = in.Err()
	}
	if err != nil {
		return fmt.Errorf("a fact of kind %d: %w", fact.Kind, err)
	}
	return nil
}

// image is the encoded facts that rebuild a part of the state. A part keeps its image until it next
// changes, so a snapshot encodes only what has changed since the last and shares the rest.
type image struct {
	facts, scratch []byte
}

func (i *image) Encoder() codec.Encoder { return i.scratch[:0] }

func (i *image) Emit(kind store.Kind, body codec.Encoder) {
	i.facts, i.scratch = store.AppendFact(i.facts, kind, body), body
}

func imageOf(emit func(Emitter)) []byte {
	var out image
	emit(&out)
	return out.facts
}

// Snapshot returns facts that rebuild the state. Later changes leave them as they are.
func (s *State) Snapshot() [][]byte {
	images := make([][]byte, 0, len(s.Topics)+len(s.Groups)+len(s.Transactions.ByID)+2)
	images = append(images, imageOf(func(out Emitter) {
		putFound(out, s.level, s.GroupID)
		Start(out, s.bootID, s.syncFlush, false)
	}))
	for _, topic := range s.Topics {
		if topic.image == nil {
			topic.image = imageOf(topic.emit)
		}
		images = append(images, topic.image)
	}
	for _, group := range s.Groups {
		if group.image == nil {
			group.image = imageOf(group.emit)
		}
		images = append(images, group.image)
	}
	for _, transactor := range s.Transactions.ByID {
		if transactor.image == nil {
			transactor.image = imageOf(transactor.emit)
		}
		images = append(images, transactor.image)
	}
	return append(images, s.Access.snapshot(), imageOf(func(out Emitter) {
		s.allocators.emit(out)
		s.Deferred.emit(out)
		s.emitGroupConfigs(out)
		s.emitRedriven(out)
		s.Quotas.emit(out)
		for name, settings := range s.Links {
			PutLink(out, name, settings)
		}
		for namespace, values := range s.Values {
			for key, value := range values {
				PutValue(out, namespace, key, value)
			}
		}
	}))
}

// Found is the first fact of a log, and of each checkpoint: the format level and the broker group's id.
func Found(out Emitter, groupID [16]byte) { putFound(out, newestLevel, groupID) }

func putFound(out Emitter, level uint64, groupID [16]byte) {
	out.Emit(kindFound, out.Encoder().Uint(level).ID(groupID))
}

func (s *State) applyFound(in *codec.Decoder, _ int64) error {
	if s.level = in.Uint(); s.level > newestLevel {
		return fmt.Errorf("the data has format level %d, and this TwinMQ knows only %d; run a newer one", s.level, newestLevel)
	}
	s.GroupID = in.ID()
	s.allocators.nextProducerID = max(s.allocators.nextProducerID, firstProducerID(s.GroupID))
	return nil
}

// MayHaveLostTail reports whether acknowledged writes may be gone, given an unclean stop.
func (s *State) MayHaveLostTail(bootID string) bool {
	return !s.syncFlush && (bootID == "" || bootID != s.bootID)
}

// Start records a process's start.
func Start(out Emitter, bootID string, syncFlush, tailLost bool) {
	out.Emit(kindStart, out.Encoder().Text(bootID).Bool(syncFlush).Bool(tailLost))
}

func (s *State) applyStart(in *codec.Decoder, time int64) error {
	s.bootID, s.syncFlush = in.Text(), in.Bool()
	if tailLost := in.Bool(); tailLost {
		s.clampGroups()
		s.Transactions.retire(time)
	}
	return nil
}

// PutValue sets a name server's configuration value.
func PutValue(out Emitter, namespace, key, value string) {
	out.Emit(kindValue, out.Encoder().Text(namespace).Text(key).Bool(true).Text(value))
}

// DeleteValue removes one.
func DeleteValue(out Emitter, namespace, key string) {
	out.Emit(kindValue, out.Encoder().Text(namespace).Text(key).Bool(false))
}

func (s *State) applyValue(in *codec.Decoder, _ int64) error {
	namespace, key := in.Text(), in.Text()
	if present := in.Bool(); present {
		put(s.Values, namespace, key, in.Text())
	} else if delete(s.Values[namespace], key); len(s.Values[namespace]) == 0 {
		delete(s.Values, namespace)
	}
	return nil
}

func put[Outer, Inner comparable, Value any](table map[Outer]map[Inner]Value, outer Outer, inner Inner, value Value) {
	if table[outer] == nil {
		table[outer] = map[Inner]Value{}
	}
	table[outer][inner] = value
}

func encodeSettings(body codec.Encoder, settings map[string]string) codec.Encoder {
	body = body.Count(len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		body = body.Text(name).Text(settings[name])
	}
	return body
}

func decodeSettings(in *codec.Decoder) map[string]string {
	settings := map[string]string{}
	for range in.Count() {
		name := in.Text()
		settings[name] = in.Text()
	}
	return settings
}
