package replication

import (
	"net"
	"sync"
	"time"
)

// addressBook is what peers have said of themselves.
type addressBook struct {
	mu    sync.Mutex
	peers map[uint64]*heardOf
}

type heardOf struct {
	address string
	conn    net.Conn
	report
	at time.Time
}

// open notes a peer's connection, and closes its earlier one.
func (b *addressBook) open(peer Member, conn net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.peers == nil {
		b.peers = map[uint64]*heardOf{}
	}
	if b.peers[peer.ID] == nil {
		b.peers[peer.ID] = &heardOf{}
	}
	heard := b.peers[peer.ID]
	if heard.conn != nil {
		_ = heard.conn.Close()
	}
	heard.address, heard.conn = peer.Address, conn
}

// close reports whether that was the peer's present connection.
func (b *addressBook) close(peer uint64, conn net.Conn) (present bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if present = b.peers[peer].conn == conn; present {
		b.peers[peer].conn = nil
	}
	return present
}

func (b *addressBook) note(peer uint64, told report, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.peers[peer].report, b.peers[peer].at = told, now
}

func (b *addressBook) find(peer uint64) heardOf {
	b.mu.Lock()
	defer b.mu.Unlock()
	if heard := b.peers[peer]; heard != nil {
		return *heard
	}
	return heardOf{}
}

func (b *addressBook) connected(peer uint64) bool { return b.find(peer).conn != nil }

// addressOf prefers where a peer last said that it is to where it was when it joined.
func (n *Node) addressOf(peer uint64) string {
	if heard := n.book.find(peer); heard.address != "" {
		return heard.address
	}
	member, _ := n.standing.Load().Members.find(peer)
	return member.Address
}

// withHost gives an address that names no host that of another.
func withHost(address, other string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host != "" {
		return address
	}
	host, _, _ = net.SplitHostPort(other)
	return net.JoinHostPort(host, port)
}

func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
