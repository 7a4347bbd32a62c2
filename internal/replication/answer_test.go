package replication

import (
	"bytes"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/clock"
)

// reachedAt is no connection, only its local address.
type reachedAt struct {
	net.Conn
	host string
}

func (r reachedAt) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(r.host)} }

func TestAJoinFromAfarMayNotAdvertiseLoopback(t *testing.T) {
	n := emptyNode(t, "")
	for _, c := range []struct{ advertised, reached, want string }{
		{"127.0.0.1:10912", "192.0.2.1", "--host 0.0.0.0"}, {"localhost:10912", "192.0.2.1", "--host 0.0.0.0"}, {"[::1]:10912", "192.0.2.1", "--host 0.0.0.0"},
		{"127.0.0.1:10912", "127.0.0.1", "is starting"}, {"mq2:10912", "192.0.2.1", "is starting"},
	} {
		answer := n.answer(&hello{Purpose: forJoin, From: Member{ID: 7, Node: 2, Address: c.advertised}}, reachedAt{host: c.reached})
		if !strings.Contains(answer.Refusal, c.want) {
			t.Errorf("%+v gives %+v", c, answer)
		}
	}
}

func TestAPeersOtherFlagIsLoggedOnceForAConnection(t *testing.T) {
	var logged bytes.Buffer
	n := &Node{options: Options{Clock: clock.System, Logger: slog.New(slog.NewTextHandler(&logged, nil))}}
	n.self.Store(&Member{ID: 1})
	n.standing.Store(&Standing{})
	n.log.Store(&Log{Profile: func() Profile {
		return Profile{Flags: map[string]string{"retention": "720h", "broker-name": "a", "only-here": "1"}}
	}})
	n.ctx, n.inbox = t.Context(), make(chan func(*Replica) error, 1)
	here, there := net.Pipe()
	go func() {
		for range 2 {
			_ = writeJSON(there, frameReport, report{Profile: Profile{Flags: map[string]string{"retention": "72h", "broker-name": "a", "only-there": "1"}}})
		}
		_ = there.Close()
	}()
	_ = n.receive(Member{ID: 7, Node: 2}, patient{here, silence}) // it ends with the connection
	if got := logged.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "flag=--retention here=720h node=2 there=72h") {
		t.Fatalf("the log is %q", got)
	}
}
