package replication

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash/crc32"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/store"
)

// Released nodes read and write exactly this. Only a new JSON field leaves the version as it is.
func TestFormatsOfVersionOne(t *testing.T) {
	inJSON := func(value any) string {
		text, _ := json.Marshal(value)
		return string(text)
	}
	const member = `{"ID":0,"Node":0,"Address":"","Voter":false,"Learner":false}`
	for _, format := range [][2]string{
		{inJSON(hello{Version: wireVersion, Peers: map[int32]string{1: "mq:1"}, Held: map[string]store.CopiedFile{"file": {}}, Certificate: []byte{1}}),
			`{"Version":1,"Purpose":"","Group":"","From":` + member + `,"Listed":0,"To":0,"Peers":{"1":"mq:1"},` +
				`"Held":{"file":{"Size":0,"Checksum":0}},"Service":"","Origin":"","User":"","Certificate":"AQ=="}`},
		{inJSON(welcome{Version: wireVersion}), `{"Version":1,"Refusal":"","Final":false,"Removed":false,"Leader":"","Self":` + member + `,"Established":false}`},
		{inJSON(report{Progress: map[uint64]Progress{1: {}}}),
			`{"Profile":{"Kafka":null,"Broker":"","Namesrv":"","GRPC":"","HTTP":"","Rack":"","StartedAt":0,"DiskUse":0,"ReclaimThrough":0,"Problem":""},` +
				`"Term":0,"Progress":{"1":{"Lag":0,"Running":false,"InSync":false}}}`},
		{inJSON(Profile{Flags: map[string]string{"retention": "1s"}}),
			`{"Kafka":null,"Broker":"","Namesrv":"","GRPC":"","HTTP":"","Rack":"","StartedAt":0,"DiskUse":0,"ReclaimThrough":0,"Problem":"","Flags":{"retention":"1s"}}`},
		{inJSON([]string{forRaft, forProbe, forJoin, forCopy, forTunnel, string([]byte{frameHello, frameWelcome, frameReport})}), `["raft","probe","join","copy","tunnel","HWR"]`},
		{string(Membership{Members: []Member{{}}}.Encode()), `{"Group":"","Version":0,"Members":[` + member + `]}`},
		{hex.EncodeToString(encodedAppend(t)), "4d00000012" + "0803100618052002280230073a0410021808" + "00000000000003e8000000030000000bc410fad8" + "6f1842a1" + "1000000006612066616374"},
		{hex.EncodeToString(savedIdentity(t, sampleBallot)), "544d514d00000001" + "0000000000000007000000000000000300000000000000090000000200" + "1e74caa9"},
	} {
		if format[0] != format[1] {
			t.Errorf("got  %s\nwant %s", format[0], format[1])
		}
	}
}

func TestAMemberFileOfALaterVersionIsNotCalledDamaged(t *testing.T) {
	later := []byte(identityMagic + "\x00\x00\x00\x02other fields")
	_, err := identityFrom(t, binary.BigEndian.AppendUint32(later, crc32.ChecksumIEEE(later)))
	if err == nil || errors.Is(err, ErrIdentityDamaged) || !strings.Contains(err.Error(), "format version 2") {
		t.Fatalf("got %v", err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func emptyNode(t *testing.T, join string) *Node {
	n := Listen(Options{
		FS: memfs.New(), Directory: "/data", Listener: listen(t), Node: 3, Join: join,
		Clock: clock.System, Random: rand.Reader, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(n.Close)
	return n
}

func TestAHelloIsRefusedWithItsCauseAndThisNodesVersion(t *testing.T) {
	address := emptyNode(t, "").options.Listener.Addr().String()
	for greeting, want := range map[string]string{
		`{"From":"in another form","Version":2}`:                  "only version 1 of the peer protocol, not version 2",
		`{"Version":1,"Purpose":"raft","Added":[1]}`:              "is starting",
		`{"Version":1,"Purpose":"join","From":{"ID":0,"Node":2}}`: "no member can have",
		`{"Version":1,"Purpose":"join","From":{"ID":7,"Node":0}}`: "no member can have",
	} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		var answer welcome
		_, err = conn.Write(appendFrame(nil, frameHello, []byte(greeting)))
		err = errors.Join(err, readOpening(patient{conn, silence}, frameWelcome, &answer), conn.Close())
		if err != nil || !strings.Contains(answer.Refusal, want) {
			t.Errorf("%s gives %+v, %v", greeting, answer, err)
		}
	}
}

func TestJoiningANodeOfALaterVersionEndsWithTheCause(t *testing.T) {
	later := listen(t)
	go func() {
		if conn, err := later.Accept(); err == nil {
			defer conn.Close()
			_, _, _ = readFrame(conn)
			_, _ = conn.Write(appendFrame(nil, frameWelcome, []byte(`{"Version":2,"Refusal":{"in":"another form"}}`)))
		}
	}()
	_, err := emptyNode(t, later.Addr().String()).Prepare(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "speaks version 2 of the peer protocol, and this one only version 1") {
		t.Fatalf("got %v", err)
	}
}

func TestMembersWithAFieldOfALaterReleaseAreRefused(t *testing.T) {
	for _, body := range []string{`{"Group":"g","Witness":1}`, `{"Members":[{"ID":1,"Witness":true}]}`} {
		if _, err := decodeMembership([]byte(body)); err == nil || !strings.Contains(err.Error(), "Witness") {
			t.Errorf("%s gives %v", body, err)
		}
	}
}

// answering returns the address of a peer that welcomes every caller, and then sends the rest.
func answering(t *testing.T, answer welcome, rest []byte) string {
	listener := listen(t)
	answer.Version = wireVersion
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _, _ = readFrame(conn)
			_ = writeJSON(conn, frameWelcome, answer)
			_, _ = conn.Write(rest)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestACopyThatCanNeverBeTakenEndsWithTheCause(t *testing.T) {
	var later bytes.Buffer
	stream := tar.NewWriter(&later)
	_ = stream.WriteHeader(&tar.Header{Name: "VERSION", Size: 2})
	_, _ = stream.Write([]byte("2\n"))
	for cause, address := range map[string]string{
		"the copy has format version 2": answering(t, welcome{}, later.Bytes()),
		"never":                         answering(t, refusal(true, "never"), nil),
	} {
		behind := &Node{}
		behind.standing.Store(&Standing{Members: Membership{Members: []Member{{ID: 7, Node: 1, Address: address}}}})
		behind.behind.Store(&shortfall{leader: 7})
		for _, previous := range []*Node{nil, behind} {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			_, err := emptyNode(t, address).Prepare(ctx, previous)
			if cancel(); !isFinal(err) || !strings.Contains(err.Error(), cause) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.Errorf("as a member %v: got %v, want %q", previous != nil, err, cause)
			}
		}
	}
}
