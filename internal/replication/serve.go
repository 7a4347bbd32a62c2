package replication

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/transport"
)

const (
	// maxPeerConnections leaves out tunnels, which count among their service's own.
	maxPeerConnections, maxPeerConnectionsPerAddress = 256, 128
)

func (n *Node) accept() {
	log := transport.NewComplaints(n.options.Logger, n.options.Clock)
	gate := transport.NewGate(maxPeerConnections, maxPeerConnectionsPerAddress, " on the peer port", log)
	for n.ctx.Err() == nil {
		conn, err := n.options.Listener.Accept()
		if err != nil {
			_ = clock.Sleep(n.ctx, n.options.Clock, redialPause) // the loop ends with ctx
			continue
		}
		from := transport.Address(conn.RemoteAddr())
		if !gate.Enter(from) {
			_ = conn.Close()
			continue
		}
		n.workers.Go(func() {
			defer gate.Leave(from)
			n.greet(conn, log)
		})
	}
}

// greet sees a caller's connection through from its hello to its end, or to the service that takes it over.
func (n *Node) greet(conn net.Conn, log *transport.Complaints) {
	if n.options.TLS != nil {
		conn = tls.Server(conn, n.options.TLS())
	}
	keep := context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	greeting, answer, err := n.exchangeOpenings(conn)
	switch {
	case err != nil:
	case answer.Refusal != "":
		if answer.Final {
			log.Warn("refused a peer", "peer", conn.RemoteAddr().String(), "cause", answer.Refusal)
		}
	case greeting.Purpose == forTunnel && conn.SetDeadline(time.Time{}) == nil && keep():
		var client transport.Origin
		if client, err = greeting.client(); err == nil {
			n.options.Tunnel(greeting.Service, client, conn)
			return
		}
	case greeting.Purpose == forRaft:
		err = n.receive(greeting.From, patient{conn, silence})
	case greeting.Purpose == forCopy:
		err = n.sendCopy(conn, &greeting)
	}
	if err != nil && n.ctx.Err() == nil && !errors.Is(err, io.EOF) {
		log.Warn("closing a peer's connection", "peer", conn.RemoteAddr().String(), "cause", err)
	}
	keep()
	_ = conn.Close()
}

// exchangeOpenings gives the handshake and the hello one deadline, which a stranger cannot put off by sending slowly.
func (n *Node) exchangeOpenings(conn net.Conn) (greeting hello, answer welcome, err error) {
	_ = conn.SetDeadline(time.Now().Add(silence)) // it fails only on a closed connection
	err = readOpening(conn, frameHello, &greeting)
	if version, differs := errors.AsType[otherVersion](err); differs {
		answer = refusal(true, "node %d speaks only version %d of the peer protocol, not version %d", n.options.Node, wireVersion, int(version))
	} else if err != nil {
		return greeting, answer, err
	} else {
		greeting.From.Address = withHost(greeting.From.Address, conn.RemoteAddr().String())
		answer = n.answer(&greeting, conn)
	}
	answer.Version = wireVersion
	return greeting, answer, writeJSON(patient{conn, silence}, frameWelcome, answer)
}

// receive passes a peer's messages to the replica until its connection fails.
func (n *Node) receive(from Member, conn patient) error {
	n.book.open(from, conn.Conn)
	defer func() {
		if n.book.close(from.ID, conn.Conn) {
			n.post(n.ctx, func(r *Replica) error {
				r.Disconnected(from.ID)
				return nil
			})
		}
	}()
	in, self := bufio.NewReaderSize(conn, 32<<10), n.self.Load().ID
	_, wasListed := n.standing.Load().Members.find(from.ID)
	for compared := false; ; {
		kind, body, err := readFrame(in)
		if err != nil {
			return err
		}
		if kind == frameReport {
			var told report
			if err := json.Unmarshal(body, &told); err != nil {
				return err
			}
			n.book.note(from.ID, told, n.options.Clock.Now())
			if !compared {
				n.compareFlags(from.Node, told.Profile.Flags)
				compared = true
			}
			// The answer to its next hello tells a node that it has been removed.
			_, listed := n.standing.Load().Members.find(from.ID)
			if wasListed && !listed {
				return nil
			}
			wasListed = listed
			continue
		}
		if kind != frameMessage {
			return errNoPeer
		}
		message, entries, err := readMessage(body, in)
		if err != nil {
			return err
		}
		if message.GetFrom() != from.ID || message.GetTo() != self {
			release(entries)
			return errNoPeer
		}
		if !n.post(n.ctx, func(r *Replica) error { return r.Step(message, entries) }) {
			release(entries)
			return nil
		}
	}
}
