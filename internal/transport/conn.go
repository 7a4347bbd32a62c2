package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/twinmq/twinmq/internal/clock"
)

// gnet gives no event for drained output, so a connection that waits for it looks again, at
// intervals that double between these.
const shortestRecheck, longestRecheck = time.Millisecond, 250 * time.Millisecond

// Conn is one client connection. Its methods are safe from any goroutine unless they say otherwise.
type Conn struct {
	engine        *Engine
	protocol      Protocol
	remote, local netip.AddrPort
	relayed       bool
	loop          *loop
	socket        gnet.Conn
	descriptor    int
	session       Session
	ctx           context.Context
	cancel        context.CancelFunc
	// gone ends when the socket has closed, which may be long after ctx has.
	gone     context.Context
	markGone context.CancelFunc

	// scheduled is set while the loop is sure to flush the connection again.
	scheduled atomic.Bool
	// closing stops all further frames; the socket closes when the replies are out.
	closing atomic.Bool
	// exclusive holds later frames, from GoExclusive until its work returns.
	exclusive atomic.Bool
	sweepDue  atomic.Bool
	tasks     atomic.Int32

	inputBytes, outputBytes atomic.Int64
	// streamed counts all that WriteLast has written past gnet.
	streamed atomic.Int64

	// Used only on the loop.
	input         input
	claimed       int64
	nextExclusive func(context.Context)
	// finished is set when the socket has closed, and released when the session has too.
	finished, released bool
	recheck            clock.Timer
	recheckDelay       time.Duration
	progress           progress

	mu     sync.Mutex
	output output
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// Relayed reports whether the connection comes through another node, to a port that is not the protocol's own.
func (c *Conn) Relayed() bool { return c.relayed }

// ClaimDescriptor counts one more against the limit on connections, for as long as this one lasts. Past
// the limit it closes the connection. Call it from Session.Handle.
func (c *Conn) ClaimDescriptor() bool {
	if c.engine.full() {
		c.Close(errors.New("too many connections are open; raise the limit on open files"))
		return false
	}
	c.claimed++
	c.engine.claimed.Add(1)
	return true
}

// LocalAddr returns the address that the peer reached.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// Go runs work beside later frames. Its context ends with the connection, and a panic in it closes
// the connection. Call it from Session.Handle.
func (c *Conn) Go(work func(context.Context)) { c.start(work, false) }

// GoExclusive is Go for work that must keep its place: it starts once every reply given to
// WriteAfter is out, and later frames wait until it returns. It runs even if the connection closes.
func (c *Conn) GoExclusive(work func(context.Context)) {
	c.exclusive.Store(true)
	c.nextExclusive = work
}

func (c *Conn) start(work func(context.Context), exclusive bool) {
	c.tasks.Add(1)
	c.engine.workers.start(task{c, work, exclusive})
}

func (c *Conn) run(started task) {
	defer func() {
		c.closeOnPanic(recover())
		crowded := int(c.tasks.Add(-1))+1 >= c.engine.limits.tasksPerConnection
		if started.exclusive {
			c.exclusive.Store(false)
		}
		if started.exclusive || crowded || c.closing.Load() {
			c.Wake()
		}
	}()
	started.work(c.ctx)
}

// Close handles no more frames, and closes the socket once the replies to earlier ones are out.
// A cause that is not nil is logged.
func (c *Conn) Close(cause error) {
	if c.closing.Swap(true) {
		return
	}
	if cause != nil {
		c.engine.logger.Warn("closing a connection", "peer", c.remote.String(), "cause", cause)
	}
	c.cancel()
	c.Wake()
}

// abort closes the socket now, dropping its replies. It runs on the loop.
func (c *Conn) abort(cause error) {
	c.Close(cause)
	if !c.finished {
		_ = c.loop.events.Close(c.socket)
	}
}

// Wake has the loop look at the connection. It implements promise.Waker.
func (c *Conn) Wake() {
	if !c.scheduled.Swap(true) {
		c.loop.schedule(c)
	}
}

func (c *Conn) closeOnPanic(value any) {
	if value != nil {
		c.engine.logger.Error("a request panicked", "peer", c.remote.String(), "panic", value, "stack", string(debug.Stack()))
		c.Close(fmt.Errorf("internal error: %v", value))
	}
}

func (c *Conn) opened(socket gnet.Conn) {
	c.socket, c.descriptor = socket, socket.Fd()
	c.gone, c.markGone = context.WithCancel(context.Background())
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.engine.add(c)
	defer func() { c.closeOnPanic(recover()) }()
	c.session = c.protocol.Open(c)
}

// serve is the loop's whole turn on a connection: it takes new bytes, writes what is ready and
// handles the frames whose turn has come.
func (c *Conn) serve(data []byte) {
	if c.released {
		return
	}
	defer func() {
		if value := recover(); value != nil {
			c.scheduled.Store(false)
			c.closeOnPanic(value)
			c.Wake()
		}
	}()
	if c.finished {
		c.drain()
		return
	}
	// Replies written during this turn leave with its flush, and need no wake-up of their own.
	c.scheduled.Store(true)
	if len(data) > 0 {
		c.receive(data)
	}
	for again := true; again && !c.finished; {
		c.handleHeld()
		c.scheduled.Store(false)
		gated := c.flush()
		if !gated {
			c.startExclusive()
		}
		if again = len(c.input.held) > 0 && !c.paused(); !again && !c.finished {
			c.settle(gated)
		}
	}
}

// paused reports whether frames must wait.
func (c *Conn) paused() bool {
	return c.exclusive.Load() || c.closing.Load() || c.congested() ||
		int(c.tasks.Load()) >= c.engine.limits.tasksPerConnection
}

// settle ends a turn: it closes a connection that is done or stuck, or makes sure of another turn.
func (c *Conn) settle(gated bool) {
	if c.sweepDue.Swap(false) && c.progress.stalled(c) {
		c.abort(fmt.Errorf("the peer neither finished its request nor read its replies for %v", c.engine.limits.stall))
		return
	}
	// Tasks write before they end, so reading the count first misses none of their output.
	closing := c.closing.Load() && !gated && c.tasks.Load() == 0
	if closing && c.outputBytes.Load() == 0 {
		c.abort(nil)
		return
	}
	if !closing && !c.congested() {
		c.recheckDelay = 0
		return
	}
	c.recheckDelay = min(max(2*c.recheckDelay, shortestRecheck), longestRecheck)
	if c.recheck == nil {
		c.recheck = c.engine.clock.AfterFunc(c.recheckDelay, c.Wake)
	} else {
		c.recheck.Reset(c.recheckDelay)
	}
}

func (c *Conn) startExclusive() {
	if c.nextExclusive != nil {
		c.start(c.nextExclusive, true)
		c.nextExclusive = nil
	}
}

// finish follows the socket's closing.
func (c *Conn) finish() {
	c.finished = true
	c.cancel()
	c.markGone()
	if c.recheck != nil {
		c.recheck.Stop()
	}
	c.dropOutput()
	c.serve(nil)
}

// drain handles the whole frames that a peer sent before it left: those who expect no reply need not
// wait for their turn. After the last it frees the connection.
func (c *Conn) drain() {
	c.scheduled.Store(false)
	c.handleHeld()
	c.startExclusive()
	if len(c.input.held) > 0 && !c.closing.Load() {
		return
	}
	c.released = true
	c.closing.Store(true)
	c.dropInput()
	c.engine.remove(c)
	if c.session != nil {
		c.session.Closed()
	}
}

// progress notices, from one sweep to the next, a peer that leaves bytes in the broker's hands.
type progress struct {
	// moved counts the bytes that the peer has sent towards an incomplete frame, or has read.
	moved, movedAtSweep int64
	since               time.Time
}

func (p *progress) stalled(c *Conn) bool {
	now := c.engine.clock.Now()
	waiting := c.input.partial != nil || c.outputBytes.Load() > 0
	if moved := p.moved + c.streamed.Load(); !waiting || moved != p.movedAtSweep || p.since.IsZero() {
		p.movedAtSweep, p.since = moved, now
	}
	return now.Sub(p.since) >= c.engine.limits.stall
}
