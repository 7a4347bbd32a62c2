package kafkaapi

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/kafkaconfig"
	"github.com/twinmq/twinmq/internal/transport"
)

const (
	testNodeID   = 7
	testClientID = "test-client"
	// testPatience only bounds how long a failing test hangs.
	testPatience = 30 * time.Second
)

// testServer is a Server on a loopback port, over a broker on an in-memory filesystem.
type testServer struct {
	*Server
	t      testing.TB
	engine *transport.Engine
	addr   string
}

// startServer starts a server that stops with the test. options.Clock, if set, drives broker and server.
func startServer(t testing.TB, options broker.Options) *testServer {
	t.Helper()
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	server := NewServer(brokertest.Open(t, options), kafkaconfig.Settings{NodeID: testNodeID})
	t.Cleanup(server.Close)
	engine, err := transport.NewEngine(transport.Options{Logger: options.Logger, Clock: clock.System})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(engine.Close)
	started := &testServer{Server: server, t: t, engine: engine}
	started.addr = started.listen("", 0)
	return started
}

// listen adds a listener that advertises host and port, and returns its real address.
func (s *testServer) listen(host string, port int) string {
	s.t.Helper()
	socket, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	s.engine.Serve(socket, s.Protocol(host, port))
	return socket.Addr().String()
}

// addTopic creates a readable, writable topic directly in the broker.
func (s *testServer) addTopic(name string, partitions int) *broker.Topic {
	s.t.Helper()
	topic, err := s.broker.CreateTopic(s.t.Context(), broker.TopicSpec{
		Name: name, ReadQueues: partitions, WriteQueues: partitions,
		Permission: broker.PermissionRead | broker.PermissionWrite,
	}, false)
	if err != nil {
		s.t.Fatal(err)
	}
	return topic
}

// testConn sends requests exactly as given, at the version that they carry.
type testConn struct {
	t        testing.TB
	socket   net.Conn
	clientID string
	// Requests are numbered from 1, so these are also the last correlation ids.
	sent, received int32
}

func (s *testServer) dial() *testConn {
	s.t.Helper()
	return dialAddress(s.t, s.addr)
}

func dialAddress(t testing.TB, addr string) *testConn {
	t.Helper()
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return &testConn{t: t, socket: socket, clientID: testClientID}
}

// call sends a request and returns its response: call[*kmsg.MetadataResponse](conn, request).
func call[Response kmsg.Response](c *testConn, request kmsg.Request) Response {
	c.t.Helper()
	c.send(request)
	return receive[Response](c, request)
}

// frame encodes the next request, length prefix included.
func (c *testConn) frame(request kmsg.Request) []byte {
	c.sent++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, request, c.sent)
}

// send writes a request without waiting; receive reads the response later.
func (c *testConn) send(request kmsg.Request) {
	c.t.Helper()
	c.write(c.frame(request))
}

func (c *testConn) write(data []byte) {
	c.t.Helper()
	if _, err := c.socket.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

// receive reads the response to the oldest unanswered request, which must be the one given.
func receive[Response kmsg.Response](c *testConn, request kmsg.Request) Response {
	c.t.Helper()
	response := request.ResponseKind()
	if err := response.ReadFrom(c.receiveBody(request)); err != nil {
		c.t.Fatalf("decoding %T version %d: %v", response, request.GetVersion(), err)
	}
	return response.(Response)
}

// receiveBody reads the next response, checks its header and returns the rest.
func (c *testConn) receiveBody(request kmsg.Request) []byte {
	c.t.Helper()
	_ = c.socket.SetReadDeadline(time.Now().Add(testPatience))
	var prefix [4]byte
	if _, err := io.ReadFull(c.socket, prefix[:]); err != nil {
		c.t.Fatalf("awaiting the response to %T version %d: %v", request, request.GetVersion(), err)
	}
	frame := make([]byte, binary.BigEndian.Uint32(prefix[:]))
	if _, err := io.ReadFull(c.socket, frame); err != nil {
		c.t.Fatal(err)
	}
	c.received++
	if id := int32(binary.BigEndian.Uint32(frame)); id != c.received {
		c.t.Fatalf("got the response to request %d, want %d", id, c.received)
	}
	if !request.IsFlexible() || request.Key() == kmsg.ApiVersions.Int16() {
		return frame[4:]
	}
	if frame[4] != 0 {
		c.t.Fatalf("the response header has %d tags", frame[4])
	}
	return frame[5:]
}

// expectClosed fails unless the server closes the connection without writing more.
func (c *testConn) expectClosed() {
	c.t.Helper()
	_ = c.socket.SetReadDeadline(time.Now().Add(testPatience))
	if n, err := c.socket.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: read %d bytes, error %v", n, err)
	}
}

// expectCode fails unless code is that of want, or 0 for nil.
func expectCode(t testing.TB, what string, code int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		t.Errorf("%s: got error code %d (%v), want %v", what, code, got, want)
	}
}
