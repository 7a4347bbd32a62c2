package replication

import (
	"bufio"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/netip"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/twinmq/twinmq/internal/transport"
	"github.com/twinmq/twinmq/store"
)

// A frame is a kind, a length and that many bytes. A connection opens with a hello and its welcome. One
// for Raft then carries messages and reports one way, and each message is followed by its entries.
//
// Every version keeps those two frames, as JSON with a Version. A node welcomes a hello in that hello's version
// if it can speak it, and otherwise refuses in its own, with which the caller may try again. Unknown JSON fields
// are ignored, so one may be added within a version. Any other change to the frames needs a new one. What entries
// and copies hold is the format level's matter. Go's names are the JSON's: TestFormatsOfVersionOne pins them.
const (
	frameHello, frameWelcome, frameReport, frameMessage = 'H', 'W', 'R', 'M'

	wireVersion   = 1
	frameHeadSize = 1 + 4
	// maxFrameSize holds a hello that lists 100,000 files.
	maxFrameSize = 16 << 20
	// maxEntrySize is above the largest that one decision makes.
	maxEntrySize = 512 << 20
	// An entry's header is its time, how far it was ahead, its size and its checksum.
	entryHeaderSize = 8 + 4 + 4 + 4
	checksumSize    = 4
)

// The purposes of a connection.
const (
	forRaft, forProbe, forJoin, forCopy, forTunnel = "raft", "probe", "join", "copy", "tunnel"
)

type hello struct {
	Version int
	Purpose string
	// Group is empty until From has a store. Listed is the version of its membership, if that lists it.
	Group  string
	From   Member
	Listed uint64
	To     uint64
	// Peers is what a probe's sender was started with.
	Peers map[int32]string            `json:",omitempty"`
	Held  map[string]store.CopiedFile `json:",omitempty"`
	// Service says what a tunnel is for, and the rest whose connection it carries.
	Service, Origin, User string
	Certificate           []byte `json:",omitempty"`
}

func (h *hello) client() (client transport.Origin, err error) {
	client.User = h.User
	if client.Addr, err = netip.ParseAddrPort(h.Origin); err == nil && h.Certificate != nil {
		client.Certificate, err = x509.ParseCertificate(h.Certificate)
	}
	return client, err
}

type welcome struct {
	Version int
	// Refusal ends the connection. Final says that trying again is no use.
	Refusal string
	Final   bool
	Removed bool
	// Leader is the address to ask instead.
	Leader string
	// Self is the answer of an empty node to a probe. Any other says Established.
	Self        Member
	Established bool
}

// report is what a member tells the others several times a second.
type report struct {
	Profile Profile
	Term    uint64
	// Progress comes from the leader.
	Progress map[uint64]Progress `json:",omitempty"`
}

func appendFrame(to []byte, kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(to, kind), uint32(len(body))), body...)
}

func writeJSON(out io.Writer, kind byte, value any) error {
	body, err := json.Marshal(value)
	if err == nil {
		_, err = out.Write(appendFrame(nil, kind, body))
	}
	return err
}

// readFrame reads nothing past the frame, so a tunnel can take over from it.
func readFrame(in io.Reader) (kind byte, body []byte, err error) {
	var head [frameHeadSize]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return 0, nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[1:]))
	if size > maxFrameSize {
		return 0, nil, errNoPeer
	}
	// Memory follows what arrives, not what is announced.
	if body, err = io.ReadAll(io.LimitReader(in, size)); err == nil && int64(len(body)) < size {
		err = io.ErrUnexpectedEOF
	}
	return head[0], body, err
}

var errNoPeer = errors.New("the other side does not speak TwinMQ's peer protocol")

// otherVersion is the error of a hello or a welcome that has it.
type otherVersion int

func (v otherVersion) Error() string {
	return fmt.Sprintf("the other node speaks version %d of the peer protocol, and this one only version %d", int(v), wireVersion)
}

// readOpening reads a hello or a welcome. Of another version's it looks at nothing else, since that may have any form.
func readOpening(in io.Reader, wanted byte, value any) error {
	kind, body, err := readFrame(in)
	var common struct{ Version int }
	switch {
	case err != nil:
		return err
	case kind != wanted || json.Unmarshal(body, &common) != nil:
		return errNoPeer
	case common.Version != wireVersion:
		return otherVersion(common.Version)
	case json.Unmarshal(body, value) != nil:
		return errNoPeer
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// writeMessage sends entries from where they lie, and releases them.
func writeMessage(out io.Writer, message *pb.Message, entries []*store.Entry) error {
	defer release(entries)
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	heads := appendFrame(make([]byte, 0, frameHeadSize+len(body)+len(entries)*entryHeaderSize+checksumSize), frameMessage, body)
	pieces := net.Buffers{nil}
	for _, entry := range entries {
		var checksum uint32
		pieces, checksum = entry.Encoded(pieces)
		heads = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(heads, uint64(entry.Time)), entry.Ahead)
		heads = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(heads, uint32(entry.Size())), checksum)
	}
	pieces[0] = binary.BigEndian.AppendUint32(heads, crc32.Checksum(heads[frameHeadSize:], castagnoli))
	_, err = pieces.WriteTo(out)
	return err
}

// readMessage decodes a frame's body, and reads what follows it: all entries' headers, a checksum of the body and
// those, and then all facts.
func readMessage(body []byte, in *bufio.Reader) (message *pb.Message, entries []*store.Entry, err error) {
	message = new(pb.Message)
	if err := proto.Unmarshal(body, message); err != nil {
		return nil, nil, err
	}
	named := message.GetEntries()
	heads := make([]byte, len(named)*entryHeaderSize+checksumSize)
	if _, err := io.ReadFull(in, heads); err != nil {
		return nil, nil, err
	}
	end := len(heads) - checksumSize
	if crc32.Update(crc32.Checksum(body, castagnoli), castagnoli, heads[:end]) != binary.BigEndian.Uint32(heads[end:]) {
		return nil, nil, errors.New("a message was damaged on its way")
	}
	if !wellFormed(message) {
		return nil, nil, fmt.Errorf("a peer sent a %s that no member would", message.GetType())
	}
	for index := 0; err == nil && index < len(named); index++ {
		head, entry := heads[index*entryHeaderSize:], new(store.Entry)
		stamp := store.Stamp{
			Term: named[index].GetTerm(), Index: named[index].GetIndex(), Time: int64(binary.BigEndian.Uint64(head)), Ahead: binary.BigEndian.Uint32(head[8:]),
		}
		size := binary.BigEndian.Uint32(head[12:])
		if size > maxEntrySize {
			err = fmt.Errorf("a peer sent an entry of %d bytes, and the limit is %d", size, maxEntrySize)
			break
		}
		entries = append(entries, entry)
		if _, err = io.ReadFull(in, entry.Receive(stamp, int(size))); err == nil && !entry.Verify(binary.BigEndian.Uint32(head[16:])) {
			err = fmt.Errorf("entry %d was damaged on its way", stamp.Index)
		}
	}
	if err != nil {
		release(entries)
		return nil, nil, err
	}
	return message, entries, nil
}

// wellFormed checks what Raft takes on trust, and would panic on or store: a message without a term counts there
// as its own. Beyond their form, members are believed. Proposals and reads are never forwarded.
func wellFormed(message *pb.Message) bool {
	if message.GetTerm() == 0 || !validID(message.GetFrom()) || message.GetFrom() == message.GetTo() {
		return false
	}
	switch message.GetType() {
	case pb.MsgApp:
		index, term := message.GetIndex(), max(message.GetLogTerm(), 1)
		for _, entry := range message.GetEntries() {
			if entry.GetIndex() != index+1 || entry.GetTerm() < term || entry.GetType() != pb.EntryNormal {
				return false
			}
			index, term = entry.GetIndex(), entry.GetTerm()
		}
		return term <= message.GetTerm()
	case pb.MsgHeartbeatResp:
		const roundSize = 8
		if size := len(message.GetContext()); size > 0 && size < roundSize {
			return false
		}
	case pb.MsgSnap:
		if message.GetSnapshot().GetMetadata().GetTerm() == 0 {
			return false
		}
	case pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgTimeoutNow, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp:
	default:
		return false
	}
	return len(message.GetEntries()) == 0
}
