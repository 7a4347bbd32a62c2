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
}
