package transport

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/twinmq/twinmq/internal/buffer"
)

const (
	prefixSize = 4
	headSize   = 8
	// From this many missing bytes on, a system call that reads into the frame beats a second copy.
	directReadSize = 32 << 10
)

// input is the frames that a connection has received and not yet handled.
type input struct {
	// start gathers the prefix and head of a frame when a read ends inside them.
	start  [prefixSize + headSize]byte
	filled int
	// partial is the admitted frame that is still arriving, and size its full length.
	partial *buffer.Buffer
	size    int
	held    []*buffer.Buffer
	// largest is the size of the largest frame that has arrived whole, and advance the room that the
	// partial one was given on the strength of that.
	largest, advance int
}

// receive splits data into frames. One that is whole and may run now is handled without a copy.
func (c *Conn) receive(data []byte) {
	in := &c.input
	for len(data) > 0 && !c.closing.Load() {
		switch {
		case in.partial != nil:
			data = c.fill(data)
		case in.filled > 0 || len(data) < startSize(data):
			in.start[in.filled] = data[0]
			in.filled++
			data = data[1:]
			if start := in.start[:in.filled]; in.filled == startSize(start) {
				in.filled = 0
				c.begin(start)
			}
		default:
			data = c.begin(data)
		}
	}
	if in.partial != nil && in.size-len(in.partial.Bytes) >= directReadSize && !c.closing.Load() {
		c.readDirectly()
	}
}

// startSize is how much of a frame must be there before it can be admitted.
func startSize(data []byte) int {
	if len(data) < prefixSize {
		return prefixSize
	}
	return prefixSize + int(min(binary.BigEndian.Uint32(data), headSize))
}

// begin takes the frame that data starts with, or as much as there is of it, and returns the rest.
func (c *Conn) begin(data []byte) []byte {
	size := int(binary.BigEndian.Uint32(data))
	data = data[prefixSize:]
	c.loop.gatherer.requests++
	if err := c.session.Admit(size, data[:min(size, headSize)]); err != nil {
		c.Close(err)
		return nil
	}
	if len(data) >= size && len(c.input.held) == 0 && !c.paused() {
		c.session.Handle(Frame{Bytes: data[:size:size]})
		return data[size:]
	}
	// Memory follows what has arrived, not what was announced.
	room := min(size, max(readBufferSize, 32*len(data)))
	if room < size && size <= 4*c.input.largest && c.advance(size) {
		room = size
	}
	c.input.partial, c.input.size = buffer.Get(room), size
	return c.fill(data)
}

// advance gives a peer that sends large frames the room for a whole one at once, which saves growing
// and copying it. What all peers have been given and not filled is bounded.
func (c *Conn) advance(size int) bool {
	if c.engine.advanced.Add(int64(size)) > c.engine.limits.inputTotal/4 {
		c.engine.advanced.Add(-int64(size))
		return false
	}
	c.input.advance = size
	return true
}

func (c *Conn) endAdvance() {
	c.engine.advanced.Add(-int64(c.input.advance))
	c.input.advance = 0
}

func (c *Conn) fill(data []byte) []byte {
	count := min(len(data), c.input.size-len(c.input.partial.Bytes))
	c.input.partial.Append(data[:count])
	c.filled(count)
	return data[count:]
}

func (c *Conn) readDirectly() {
	for in := &c.input; in.partial != nil && !c.closing.Load(); {
		frame := in.partial
		length := len(frame.Bytes)
		if length == cap(frame.Bytes) {
			frame.Grow(min(in.size-length, 3*length))
		}
		count, _ := unix.Read(c.descriptor, frame.Bytes[length:min(in.size, cap(frame.Bytes))])
		if count <= 0 {
			// Nothing more yet; an end or an error shows again in gnet's next read.
			return
		}
		frame.Bytes = frame.Bytes[:length+count]
		c.filled(count)
	}
}

// heldOverhead stands for a held frame's smallest buffer, so that tiny frames are bounded too.
const heldOverhead = 1 << 10

// filled accounts for bytes added to the partial frame, and passes the frame on if it is whole.
func (c *Conn) filled(count int) {
	in, limits := &c.input, &c.engine.limits
	c.progress.moved += int64(count)
	if len(in.partial.Bytes) == in.size {
		in.held, in.partial, in.largest = append(in.held, in.partial), nil, max(in.largest, in.size)
		count += heldOverhead
		c.endAdvance()
	}
	own, total := c.countInput(count)
	switch {
	case own > limits.inputPerConnection:
		c.Close(fmt.Errorf("more than %d bytes of requests wait on this connection", limits.inputPerConnection))
	case total > limits.inputTotal && own > readBufferSize:
		c.Close(fmt.Errorf("more than %d bytes of requests wait in the broker", limits.inputTotal))
	default:
		c.handleHeld()
	}
}

func (c *Conn) handleHeld() {
	in := &c.input
	for len(in.held) > 0 && !c.paused() {
		frame := in.held[0]
		in.held[0] = nil
		if len(in.held) == 1 {
			in.held = in.held[:0]
		} else {
			in.held = in.held[1:]
		}
		c.countInput(-len(frame.Bytes) - heldOverhead)
		c.session.Handle(Frame{Bytes: frame.Bytes[:len(frame.Bytes):len(frame.Bytes)], Owner: frame})
		frame.Release()
	}
}

func (c *Conn) countInput(change int) (own, total int64) {
	return c.inputBytes.Add(int64(change)), c.engine.inputBytes.Add(int64(change))
}

func (c *Conn) dropInput() {
	for _, frame := range c.input.held {
		frame.Release()
	}
	if c.input.partial != nil {
		c.input.partial.Release()
	}
	c.endAdvance()
	c.input = input{}
	c.engine.inputBytes.Add(-c.inputBytes.Swap(0))
}
