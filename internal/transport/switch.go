package transport

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
)

// Switch is a Protocol that can be exchanged while its listener stays open. Connections that come while
// it is clear wait in the listener's queue.
type Switch struct {
	engine *Engine

	// mu is held while a connection is enrolled, so that Clear misses none.
	mu sync.Mutex
	// set is closed while the switch has either a protocol or a relay.
	set      chan struct{}
	protocol Protocol
	relay    Relay
	// relaying ends with the relay.
	relaying  context.Context
	endRelays context.CancelFunc
}

// Relay opens the connection to which a client's is passed on, byte for byte.
type Relay func(ctx context.Context, client netip.AddrPort) (net.Conn, error)

// NewSwitch returns a clear switch for Serve.
func (e *Engine) NewSwitch() *Switch { return &Switch{engine: e, set: make(chan struct{})} }

// Open implements Protocol. It runs within take, which holds the lock.
func (s *Switch) Open(conn *Conn) Session { return s.protocol.Open(conn) }

// Set has a clear switch serve a protocol.
func (s *Switch) Set(protocol Protocol) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.protocol = protocol
	close(s.set)
}

// SetRelay has a clear switch pass its connections on.
func (s *Switch) SetRelay(relay Relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relay = relay
	s.relaying, s.endRelays = context.WithCancel(s.engine.running)
	close(s.set)
}

// Clear closes the switch's connections, each once its replies are out.
func (s *Switch) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.protocol == nil && s.relay == nil {
		return
	}
	if s.relay != nil {
		s.endRelays()
	}
	s.set, s.protocol, s.relay = make(chan struct{}), nil, nil
	for _, conn := range s.engine.open() {
		if conn.protocol == Protocol(s) {
			conn.Close(nil)
		}
	}
}

// Adopt serves a connection that another node relays for a client. It is never passed on again.
func (s *Switch) Adopt(socket net.Conn, client netip.AddrPort) error { return s.take(socket, client) }

func (s *Switch) take(socket net.Conn, relayedFor netip.AddrPort) error {
	for s.mu.Lock(); s.protocol == nil && s.relay == nil; s.mu.Lock() {
		set := s.set
		s.mu.Unlock()
		select {
		case <-set:
		case <-s.engine.running.Done():
			return socket.Close()
		}
	}
	defer s.mu.Unlock()
	switch {
	case s.engine.running.Err() != nil, s.relay != nil && relayedFor.IsValid():
		return socket.Close()
	case s.relay == nil:
		return s.engine.enroll(socket, s, relayedFor)
	case !s.engine.admits(socket):
		return nil
	}
	// It takes two descriptors.
	s.engine.relayed.Add(2)
	ctx, relay := s.relaying, s.relay
	s.engine.acceptors.Go(func() {
		defer s.engine.relayed.Add(-2)
		pass(ctx, socket, relay)
	})
	return nil
}

// pass copies both ways until the other node ends, or ctx does.
func pass(ctx context.Context, client net.Conn, relay Relay) {
	defer func() { _ = client.Close() }()
	upstream, err := relay(ctx, address(client.RemoteAddr()))
	if err != nil {
		return
	}
	end := func() { _, _ = client.Close(), upstream.Close() }
	defer context.AfterFunc(ctx, end)()
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(upstream, client)
		// Not a close, which could take one-way requests with it that the other node has not read yet.
		if tcp, is := upstream.(*net.TCPConn); !is || tcp.CloseWrite() != nil {
			end()
		}
	})
	_, _ = io.Copy(client, upstream)
	end()
	sending.Wait()
}
