// Package wiretest lets tests talk to a RocketMQ front end over a real loopback socket. All that it
// starts ends with the test.
package wiretest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/internal/transport"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Patience is how long a test waits for something that must happen.
const Patience = 30 * time.Second

// Serve serves protocol on a free port, and returns its address.
func Serve(t testing.TB, protocol transport.Protocol) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	engine, err := transport.NewEngine(transport.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(engine.Close)
	engine.Serve(listener, protocol)
	return listener.Addr().String()
}

// Peer is a connection whose failures fail the test.
type Peer struct {
	*rocketmqwire.Client
	// Requests receives what the server sends unasked, up to its capacity.
	Requests chan *rocketmq.Command
	t        testing.TB
}

// Dial connects to address.
func Dial(t testing.TB, address string) *Peer {
	t.Helper()
	peer := &Peer{t: t, Requests: make(chan *rocketmq.Command, 1024)}
	var err error
	peer.Client, err = rocketmqwire.Dial(t.Context(), address, func(request *rocketmq.Command) {
		select {
		case peer.Requests <- request:
		default:
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(peer.Close)
	return peer
}

// Request builds a request from names and values in turn.
func Request(code rocketmq.Code, fields ...any) *rocketmq.Command {
	request := rocketmq.NewRequest(code)
	for i := 0; i < len(fields); i += 2 {
		request.Add(fields[i].(string), fmt.Sprint(fields[i+1]))
	}
	return request
}

// WithBody gives a request value as its JSON body.
func WithBody(request *rocketmq.Command, value any) *rocketmq.Command {
	var err error
	if request.Body, err = rocketmq.MarshalBody(value); err != nil {
		panic(err)
	}
	return request
}

// Ask returns the reply to request, whatever its code.
func (p *Peer) Ask(request *rocketmq.Command) *rocketmq.Command {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), Patience)
	defer cancel()
	reply, err := p.Call(ctx, request)
	if err != nil {
		p.t.Fatalf("request %d: %v", request.Code, err)
	}
	return reply
}

// Expect returns the reply to request, which must have that code.
func (p *Peer) Expect(code rocketmq.Code, request *rocketmq.Command) *rocketmq.Command {
	p.t.Helper()
	reply := p.Ask(request)
	if reply.Code != code {
		p.t.Fatalf("request %d %q got %d %q, want %d", request.Code, request.Fields, reply.Code, reply.Remark, code)
	}
	return reply
}

// Body returns the decoded body of the reply to request, which must succeed.
func Body[T any](p *Peer, request *rocketmq.Command) (body T) {
	p.t.Helper()
	if err := rocketmq.UnmarshalBody(p.Expect(rocketmq.ReplyOK, request).Body, &body); err != nil {
		p.t.Fatal(err)
	}
	return body
}

// Eventually waits for a condition that no event announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Receive waits for a channel's next value.
func Receive[T any](t testing.TB, what string, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(Patience):
		t.Fatalf("timed out waiting for %s", what)
	}
	return value
}
