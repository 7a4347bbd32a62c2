package replication

import (
	"bufio"
	"bytes"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/twinmq/twinmq/store"
)

func encodedAppend(t testing.TB) []byte {
	entry := new(store.Entry)
	entry.Begin(store.Stamp{Term: 2, Index: 8, Time: 1000, Ahead: 3}, 0)
	entry.Add(16, []byte("a fact"))
	message := &pb.Message{Type: pb.MsgApp.Enum(), Index: new(uint64(7)), Entries: []*pb.Entry{{Term: new(uint64(2)), Index: new(uint64(8))}}}
	var encoded bytes.Buffer
	if err := writeMessage(&encoded, message, []*store.Entry{entry}); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func decode(encoded []byte) (*pb.Message, []*store.Entry, error) {
	in := bufio.NewReader(bytes.NewReader(encoded))
	_, body, err := readFrame(in)
	if err != nil {
		return nil, nil, err
	}
	return readMessage(body, in)
}

func TestDamageOnTheWayIsRefused(t *testing.T) {
	encoded := encodedAppend(t)
	if _, entries, err := decode(encoded); err != nil || entries[0].Stamp != (store.Stamp{Term: 2, Index: 8, Time: 1000, Ahead: 3}) {
		t.Fatalf("read %v and %v", entries, err)
	}
	for length := range encoded {
		if _, _, err := decode(encoded[:length]); err == nil {
			t.Errorf("%d of %d bytes passed", length, len(encoded))
		}
	}
	encoded[len(encoded)-1] ^= 1
	if _, _, err := decode(encoded); err == nil {
		t.Error("a flipped bit passed")
	}
}

func FuzzReadMessage(f *testing.F) {
	f.Add(encodedAppend(f))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		message, entries, err := decode(encoded)
		if release(entries); err == nil && len(entries) != len(message.GetEntries()) {
			t.Errorf("%d entries came with %d payloads", len(message.GetEntries()), len(entries))
		}
	})
}
