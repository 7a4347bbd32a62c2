package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/promise"
)

const (
	// Small frames arrive whole in one read, and are handled where they lie. Of a large one, no more
	// than this is copied: the rest is read into its own buffer.
	readBufferSize = 64 << 10
	maxLoops       = 16
	acceptPause    = 100 * time.Millisecond
)

// Options configures an Engine. Nil fields mean the process's own.
type Options struct {
	Logger *slog.Logger
	Clock  clock.Clock
	// Eager keeps busy loops from pausing to gather requests.
	Eager bool
}

// Engine runs the event loops that all listeners share.
type Engine struct {
	logger *slog.Logger
	clock  clock.Clock
	limits limits
	eager  bool
	client *gnet.Client

	running   context.Context
	stop      context.CancelFunc
	acceptors sync.WaitGroup
	workers   workers
	closeOnce sync.Once

	inputBytes, outputBytes atomic.Int64
	// advanced counts the bytes of Conn.advance, and streams the sockets that WriteLast holds.
	advanced, streams atomic.Int64
	// claimed counts the descriptors of Conn.ClaimDescriptor.
	claimed atomic.Int64

	mu          sync.Mutex
	loops       map[gnet.EventLoop]*loop
	connections map[*Conn]struct{}
	emptied     promise.Signal
}

// NewEngine starts the loops.
func NewEngine(options Options) (*Engine, error) { return newEngine(options, defaultLimits()) }

func newEngine(options Options, limits limits) (*Engine, error) {
	e := &Engine{
		logger: options.Logger, clock: options.Clock, limits: limits, eager: options.Eager,
		loops: map[gnet.EventLoop]*loop{}, connections: map[*Conn]struct{}{}, emptied: promise.NewSignal(),
	}
	if e.logger == nil {
		e.logger = slog.Default()
	}
	if e.clock == nil {
		e.clock = clock.System
	}
	var err error
	e.client, err = gnet.NewClient(&events{engine: e},
		gnet.WithNumEventLoop(min(runtime.GOMAXPROCS(0), maxLoops)),
		gnet.WithReadBufferCap(readBufferSize),
		gnet.WithLogger(gnetLogger{e.logger}))
	if err == nil {
		err = e.client.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the network loops: %w", err)
	}
	e.running, e.stop = context.WithCancel(context.Background())
	e.acceptors.Go(func() { clock.Every(e.running, e.clock, limits.stall/4, e.sweep) })
	return e, nil
}

// Serve accepts from a TCP listener until Close, which closes it. Accepting is kept from gnet,
// whose engine stops for good when descriptors run out.
func (e *Engine) Serve(listener net.Listener, protocol Protocol) {
	context.AfterFunc(e.running, func() { _ = listener.Close() })
	e.acceptors.Go(func() {
		for {
			socket, err := listener.Accept()
			if exchangeable, is := protocol.(*Switch); err == nil && is {
				err = exchangeable.Adopt(socket, netip.AddrPort{})
			} else if err == nil {
				err = e.enroll(socket, protocol, netip.AddrPort{})
			}
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				e.logger.Warn("cannot accept a connection", "listener", listener.Addr().String(), "error", err)
				e.pause(e.running.Done(), acceptPause)
			}
		}
	})
}

// full reports whether the connections have all the descriptors that they may.
func (e *Engine) full() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.connections)+int(e.claimed.Load()) >= e.limits.connections
}

func (e *Engine) enroll(socket net.Conn, protocol Protocol, relayedFor netip.AddrPort) error {
	if e.full() {
		e.logger.Warn("refused a connection: too many are open; raise the limit on open files",
			"peer", socket.RemoteAddr().String(), "limit", e.limits.connections)
		return socket.Close()
	}
	conn := &Conn{engine: e, protocol: protocol, remote: address(socket.RemoteAddr()), local: address(socket.LocalAddr())}
	if conn.relayed = relayedFor.IsValid(); conn.relayed {
		conn.remote = relayedFor
	}
	_, err := e.client.EnrollContext(socket, conn)
	return err
}

func address(of net.Addr) netip.AddrPort {
	tcp, _ := of.(*net.TCPAddr)
	full := tcp.AddrPort()
	return netip.AddrPortFrom(full.Addr().Unmap(), full.Port())
}

// pause waits for the delay to pass or for done, and reports whether done came first.
func (e *Engine) pause(done <-chan struct{}, delay time.Duration) bool {
	expired := promise.NewSignal()
	defer e.clock.AfterFunc(delay, expired.Wake).Stop()
	select {
	case <-done:
		return true
	case <-expired:
		return false
	}
}

// Close stops accepting, ends the contexts of running work, lets replies leave and closes all.
func (e *Engine) Close() {
	e.closeOnce.Do(func() {
		e.stop()
		e.acceptors.Wait()
		for _, conn := range e.open() {
			conn.Close(nil)
		}
		for len(e.open()) > 0 && e.pause(e.emptied, e.limits.drain) {
		}
		if err := e.client.Stop(); err != nil {
			e.logger.Warn("cannot stop the network loops", "error", err)
		}
		e.workers.stop()
	})
}

func (e *Engine) open() []*Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.connections))
}

// sweep has each connection that holds bytes look at its progress: gnet has no deadlines.
func (e *Engine) sweep() {
	for _, conn := range e.open() {
		if conn.inputBytes.Load() > 0 || conn.outputBytes.Load() > 0 {
			conn.sweepDue.Store(true)
			conn.Wake()
		}
	}
}

func (e *Engine) add(conn *Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	events := conn.socket.EventLoop()
	if e.loops[events] == nil {
		e.loops[events] = &loop{engine: e, events: events}
	}
	conn.loop = e.loops[events]
	e.connections[conn] = struct{}{}
}

func (e *Engine) remove(conn *Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.connections, conn)
	e.claimed.Add(-conn.claimed)
	if len(e.connections) == 0 {
		e.emptied.Wake()
	}
}

// connectionLimit leaves the store enough descriptors to go on when clients take all the rest.
func connectionLimit() int {
	const ceiling, reserved = 1 << 20, 1024
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return ceiling
	}
	files := int(min(limit.Cur, ceiling))
	return max(files-reserved, files/2)
}

// gnetLogger keeps gnet, whose default is a logger on standard output, to slog and to its errors.
type gnetLogger struct{ logger *slog.Logger }

func (gnetLogger) Debugf(string, ...any) {}

func (gnetLogger) Infof(string, ...any) {}

func (l gnetLogger) Warnf(format string, values ...any) {
	l.logger.Warn(fmt.Sprintf(format, values...))
}

func (l gnetLogger) Errorf(format string, values ...any) {
	l.logger.Error(fmt.Sprintf(format, values...))
}

func (l gnetLogger) Fatalf(format string, values ...any) { l.Errorf(format, values...) }
