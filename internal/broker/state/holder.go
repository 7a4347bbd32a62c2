package state

import "github.com/twinmq/twinmq/internal/broker/codec"

// Holder is what a restart must know of the members that consume for a group. The zero value is nobody.
type Holder struct {
	Wire   uint8
	Filter string
	// Members is how many will come back, and SessionMillis how long they may take.
	Members       uint64
	SessionMillis int64
}

// Holder returns who holds the group, which may be nil.
func (g *Group) Holder() Holder {
	if g == nil {
		return Holder{}
	}
	return g.holder
}

// PutHolder sets who holds a group, and creates the group if it is new.
func PutHolder(out Emitter, group string, holder Holder) {
	out.Emit(kindHolder, out.Encoder().Text(group).Uint(uint64(holder.Wire)).Text(holder.Filter).Uint(holder.Members).Int(holder.SessionMillis))
}

func (s *State) applyHolder(in *codec.Decoder, _ int64) error {
	group := s.changeGroup(in.Bytes())
	group.holder = Holder{Wire: uint8(in.Uint()), Filter: in.Text(), Members: in.Uint(), SessionMillis: in.Int()}
	return nil
}

func (g *Group) emitHolder(out Emitter) {
	if g.holder.Members > 0 {
		PutHolder(out, g.Name, g.holder)
	}
	for _, place := range g.topics {
		for queue, stale := range place.stale {
			PutStale(out, g.Name, queue, stale.Offset)
		}
	}
}

// Stale is the offset at which a RocketMQ standby has pulled from a queue.
type Stale struct {
	Offset int64
	// SeenAt is when it last did, and Claimed is set once it has been moved on. Neither is durable.
	SeenAt  int64
	Claimed bool
}

// Stale returns a queue's stale offset, or nil.
func (g *Group) Stale(queue *Queue) *Stale { return g.on(queue).stale[queue] }

// PutStale sets a queue's stale offset, which is not negative.
func PutStale(out Emitter, group string, queue *Queue, offset int64) {
	out.Emit(kindStale, out.Encoder().Text(group).Count(1).Uint(queue.ID).Int(offset))
}

// DeleteStale removes it.
func DeleteStale(out Emitter, group string, queue *Queue) { PutStale(out, group, queue, -1) }

func (s *State) applyStale(in *codec.Decoder, time int64) error {
	return s.eachQueue(in, s.changeGroup(in.Bytes()), func(queue *Queue, place *progress) {
		if place.stale == nil {
			place.stale = map[*Queue]*Stale{}
		}
		if place.stale[queue] = (&Stale{Offset: in.Int(), SeenAt: time}); place.stale[queue].Offset < 0 {
			delete(place.stale, queue)
		}
	})
}
