package state

import (
	"slices"

	"github.com/twinmq/twinmq/internal/broker/codec"
)

// MirrorPhase says which side takes its topic's writes.
type MirrorPhase uint8

// The phases. Their numbers are stored.
const (
	// Mirroring topics hold only what their source has stored.
	Mirroring MirrorPhase = iota
	// Promoted topics take writes, and what still arrives at their source joins their end.
	Promoted
	// Returning topics are promoted ones whose own messages are being copied to their source.
	Returning
	// Fenced topics are returning ones that take no writes, so that the copying can end.
	Fenced
)

// Mirror ties a topic to one on another cluster. It is replaced, never changed.
type Mirror struct {
	Link string
	// Wire is that of the source.
	Wire  uint8
	Phase MirrorPhase
	// Stopped is set once the link has let go of the topic.
	Stopped bool
	// SourceID tells the source's topic from a later one of its name.
	SourceID string
	// Settings is the source's, as last copied.
	Settings map[string]string
	// Places has the source's queue for each partition. It only grows.
	Places     []Place
	PromotedAt int64
}

// Place is one of a topic's queues on a source. Kafka's have no broker.
type Place struct {
	Broker string
	Queue  int32
}

// Forwards reports whether writes must not be stored here. The mirror may be nil.
func (m *Mirror) Forwards() bool { return m != nil && (m.Phase == Mirroring || m.Phase == Fenced) }

func (m *Mirror) encode(body codec.Encoder) codec.Encoder {
	if body = body.Bool(m != nil); m == nil {
		return body
	}
	body = body.Text(m.Link).Uint(uint64(m.Wire)).Uint(uint64(m.Phase)).Bool(m.Stopped).Text(m.SourceID).Int(m.PromotedAt)
	body = encodeSettings(body, m.Settings).Count(len(m.Places))
	for _, place := range m.Places {
		body = body.Text(place.Broker).Int(int64(place.Queue))
	}
	return body
}

func decodeMirror(in *codec.Decoder) *Mirror {
	if !in.Bool() {
		return nil
	}
	m := &Mirror{
		Link: in.Text(), Wire: uint8(in.Uint()), Phase: MirrorPhase(in.Uint()), Stopped: in.Bool(), SourceID: in.Text(), PromotedAt: in.Int(),
		Settings: decodeSettings(in),
	}
	for range in.Count() {
		m.Places = append(m.Places, Place{Broker: in.Text(), Queue: int32(in.Int())})
	}
	return m
}

// Cut is a point that both sides share: the same messages lie before its offset on each.
type Cut struct{ Here, There int64 }

// Detour is the stretch from a promotion to its rollback, if the two sides number it differently.
type Detour struct{ From, To Cut }

// Run is a range of offsets, without its end.
type Run struct{ From, To int64 }

// Course is how a mirrored queue's offsets relate to its source's. With the zero value they are equal.
type Course struct {
	Detours []Detour
	// Lost, unless it is empty, is offsets of the source that were copied and that it no longer has. It is never unset.
	Lost Run
	// Epoch, if EpochKnown, is a Kafka source's leader epoch of the batch that ends where a mirroring queue does.
	Epoch      int32
	EpochKnown bool

	// The rest counts while the topic is not mirroring. It was promoted at PromotedAt.
	PromotedAt Cut
	// Cursor is the source's next offset to copy.
	Cursor int64
	// Returned is the offset here below which the source has every message.
	Returned int64
	// Echoes are the source's offsets from Cursor on that hold returned messages, in order.
	Echoes []Run
	// Uneven is set once a message since the promotion has different offsets on the two sides.
	Uneven bool
}

// Shift is what a source's offset past the last detour lacks of its offset here.
func (c *Course) Shift() int64 {
	if len(c.Detours) == 0 {
		return 0
	}
	last := c.Detours[len(c.Detours)-1].To
	return last.Here - last.There
}

// Course returns a copy of the queue's.
func (q *Queue) Course() Course {
	if q.course == nil {
		return Course{}
	}
	course := *q.course
	course.Detours, course.Echoes = slices.Clip(course.Detours), slices.Clip(course.Echoes)
	return course
}

// PutCourse replaces a queue's course.
func PutCourse(out Emitter, queue *Queue, course Course) {
	body := out.Encoder().Uint(queue.ID).Int(course.PromotedAt.Here).Int(course.PromotedAt.There).
		Int(course.Cursor).Int(course.Returned).Bool(course.Uneven).Count(len(course.Detours))
	for _, detour := range course.Detours {
		body = body.Int(detour.From.Here).Int(detour.From.There).Int(detour.To.Here).Int(detour.To.There)
	}
	body = body.Count(len(course.Echoes))
	for _, echo := range course.Echoes {
		body = body.Int(echo.From).Int(echo.To)
	}
	out.Emit(kindCourse, body.Int(course.Lost.From).Int(course.Lost.To).Int(int64(course.Epoch)).Bool(course.EpochKnown))
}

func (s *State) applyCourse(in *codec.Decoder, _ int64) error {
	queue, err := s.queue(in.Uint())
	if err != nil {
		return err
	}
	course := &Course{PromotedAt: Cut{in.Int(), in.Int()}, Cursor: in.Int(), Returned: in.Int(), Uneven: in.Bool()}
	for range in.Count() {
		course.Detours = append(course.Detours, Detour{Cut{in.Int(), in.Int()}, Cut{in.Int(), in.Int()}})
	}
	for range in.Count() {
		course.Echoes = append(course.Echoes, Run{in.Int(), in.Int()})
	}
	course.Lost, course.Epoch, course.EpochKnown = Run{in.Int(), in.Int()}, int32(in.Int()), in.Bool()
	queue.course, queue.Topic.image = course, nil
	return nil
}

// PutLink sets a link's settings, which only the link itself reads.
func PutLink(out Emitter, name, settings string) {
	out.Emit(kindLink, out.Encoder().Text(name).Text(settings))
}

func (s *State) applyLink(in *codec.Decoder, _ int64) error {
	if s.Links == nil {
		s.Links = map[string]string{}
	}
	name := in.Text()
	s.Links[name] = in.Text()
	return nil
}
