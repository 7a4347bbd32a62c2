package transport

import (
	"context"
	"fmt"
	"slices"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/promise"
)

// maxSlices is the most that one writev takes; gnet closes the connection past it.
const maxSlices = 1024

// output is the replies that have not reached the socket. Conn.mu guards all but spare and buffered.
type output struct {
	ready, spare []*buffer.Buffer
	// gated holds the replies of WriteAfter; each mark says which promise a run of them waits for.
	gated []byte
	marks []mark
	// room is closed when the connection is no longer congested; nil if nobody waits for that.
	room    chan struct{}
	dropped bool
	// buffered is what gnet still held at the last flush.
	buffered int
}

type mark struct {
	gate   *promise.Promise
	length int
}

// Write sends a copy of p. It may overtake replies that WriteAfter holds.
func (c *Conn) Write(p []byte) {
	c.mu.Lock()
	if out := &c.output; !out.dropped {
		if count := len(out.ready); count == 0 || cap(out.ready[count-1].Bytes)-len(out.ready[count-1].Bytes) < len(p) {
			out.ready = append(out.ready, buffer.Get(len(p)))
		}
		out.ready[len(out.ready)-1].Append(p)
		c.countOutput(len(p))
	}
	c.mu.Unlock()
	c.Wake()
}

// WriteBuffer is Write without the copy, for a reply in one or more parts. It takes over the caller's
// references, which must be the only ones.
func (c *Conn) WriteBuffer(parts ...*buffer.Buffer) {
	c.mu.Lock()
	for _, part := range parts {
		if c.output.dropped {
			part.Release()
		} else {
			c.output.ready = append(c.output.ready, part)
			c.countOutput(len(part.Bytes))
		}
	}
	c.mu.Unlock()
	c.Wake()
}

// WriteAfter sends a copy of p once gate is kept and all earlier WriteAfter replies are out. A
// broken gate closes the connection, which is how both wires say that the outcome is unknown.
func (c *Conn) WriteAfter(gate *promise.Promise, p []byte) {
	c.mu.Lock()
	out := &c.output
	fresh := len(out.marks) == 0 || out.marks[len(out.marks)-1].gate != gate
	if !out.dropped {
		if fresh {
			out.marks = append(out.marks, mark{gate: gate})
		}
		out.marks[len(out.marks)-1].length += len(p)
		out.gated = append(out.gated, p...)
	}
	c.mu.Unlock()
	if fresh {
		gate.Notify(c)
	}
}

// WaitForRoom blocks while the peer is behind in reading. Work started by Go calls it before it
// builds a large reply.
func (c *Conn) WaitForRoom(ctx context.Context) error {
	for c.congested() {
		c.mu.Lock()
		if c.output.room == nil {
			c.output.room = make(chan struct{})
		}
		room := c.output.room
		c.mu.Unlock()
		c.Wake()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c *Conn) congested() bool { return c.outputBytes.Load() > c.engine.limits.outputWatermark }

func (c *Conn) countOutput(change int) (own, total int64) {
	return c.outputBytes.Add(int64(change)), c.engine.outputBytes.Add(int64(change))
}

// flush writes all that is ready, and reports whether replies still wait for a promise.
func (c *Conn) flush() (gated bool) {
	out := &c.output
	c.mu.Lock()
	ready := out.ready
	out.ready, out.spare = out.spare[:0], nil
	released, broken := out.release(c.loop.released[:0])
	gated = len(out.marks) > 0
	watched := out.room != nil
	c.mu.Unlock()

	pieces, counted := c.loop.slices[:0], 0
	for _, reply := range ready {
		pieces, counted = append(pieces, reply.Bytes), counted+len(reply.Bytes)
	}
	if len(released) > 0 {
		pieces = append(pieces, released)
	}
	c.send(pieces)
	for _, reply := range ready {
		reply.Release()
	}
	clear(ready)
	clear(pieces)
	out.spare, c.loop.slices, c.loop.released = ready, pieces, released
	if c.finished {
		return false
	}

	buffered := c.socket.OutboundBuffered()
	c.progress.moved += int64(out.buffered + counted + len(released) - buffered)
	change := buffered - out.buffered - counted
	out.buffered = buffered
	if change != 0 {
		c.limitOutput(c.countOutput(change))
	}
	if broken != nil {
		c.abort(fmt.Errorf("a request was not committed: %w", broken))
	}
	if watched && !c.congested() {
		c.announceRoom()
	}
	return gated && !c.finished
}

// release moves the replies whose promises are kept to into, up to the first that is not.
func (o *output) release(into []byte) (released []byte, broken error) {
	count, length := 0, 0
	for _, mark := range o.marks {
		var settled bool
		if settled, broken = mark.gate.Result(); !settled || broken != nil {
			break
		}
		count, length = count+1, length+mark.length
	}
	if count == 0 {
		return into, broken
	}
	into = append(into, o.gated[:length]...)
	o.gated = slices.Delete(o.gated, 0, length)
	o.marks = slices.Delete(o.marks, 0, count)
	return into, broken
}

// send hands the bytes to gnet, which copies what the socket refuses and closes it on an error.
func (c *Conn) send(pieces [][]byte) {
	if len(pieces) == 1 && !c.finished {
		_, _ = c.socket.Write(pieces[0])
		return
	}
	for chunk := range slices.Chunk(pieces, maxSlices) {
		if !c.finished {
			_, _ = c.socket.Writev(chunk)
		}
	}
}

func (c *Conn) limitOutput(own, total int64) {
	switch limits := &c.engine.limits; {
	case own > limits.outputPerConnection:
		c.abort(fmt.Errorf("the peer left more than %d bytes of replies unread", limits.outputPerConnection))
	case total > limits.outputTotal && own > limits.outputWatermark/8:
		c.abort(fmt.Errorf("peers left more than %d bytes of replies unread", limits.outputTotal))
	}
}

func (c *Conn) announceRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.output.room != nil {
		close(c.output.room)
		c.output.room = nil
	}
}

func (c *Conn) dropOutput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reply := range c.output.ready {
		reply.Release()
	}
	c.output = output{dropped: true}
	c.engine.outputBytes.Add(-c.outputBytes.Swap(0))
}
