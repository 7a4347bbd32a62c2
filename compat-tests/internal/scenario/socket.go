package scenario

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Socket exchanges the frames that both wires use: a 4-byte length, then that many bytes.
type Socket struct {
	t    testing.TB
	conn net.Conn
}

// Dial connects until the test ends.
func Dial(t testing.TB, addr string) *Socket {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	s := &Socket{t: t, conn: conn}
	t.Cleanup(s.Close)
	return s
}

// Frame puts the length before a payload.
func Frame(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

// Write sends bytes as they are.
func (s *Socket) Write(raw []byte) {
	s.t.Helper()
	require.NoError(s.t, s.conn.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := s.conn.Write(raw)
	require.NoError(s.t, err)
}

// ReadFrame returns the next frame's payload.
func (s *Socket) ReadFrame() []byte {
	s.t.Helper()
	require.NoError(s.t, s.conn.SetReadDeadline(time.Now().Add(Patience)))
	var size uint32
	require.NoError(s.t, binary.Read(s.conn, binary.BigEndian, &size), "reading a reply")
	payload := make([]byte, size)
	_, err := io.ReadFull(s.conn, payload)
	require.NoError(s.t, err)
	return payload
}

// RequireClosed fails the test unless the broker closes the connection without a reply.
func (s *Socket) RequireClosed() {
	s.t.Helper()
	require.NoError(s.t, s.conn.SetReadDeadline(time.Now().Add(Patience)))
	reply, err := io.ReadAll(s.conn)
	require.NotErrorIs(s.t, err, os.ErrDeadlineExceeded, "the broker kept the connection open")
	require.Empty(s.t, reply)
}

// Close hangs up.
func (s *Socket) Close() { _ = s.conn.Close() }
