package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"testing"
)

const (
	// lowestPort is above every default port of TwinMQ, Kafka and RocketMQ.
	lowestPort = 12000
	blockSize  = 8
)

// A portBlock is a run of consecutive loopback ports. The listener on its first port is the
// reservation: every test process respects it, and the kernel drops it when its owner dies.
type portBlock int

// port returns one of the block's seven usable ports, counted from zero.
func (b portBlock) port(index int) int { return int(b) + 1 + index }

func (b portBlock) addr(index int) string { return loopback(b.port(index)) }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// FreeAddr returns a loopback address that nothing listens on, reserved until the test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	block, err := scopeOf(t).ports()
	if err != nil {
		t.Fatal(err)
	}
	return block.addr(0)
}

// ports reserves a block outside the ephemeral range, where an outgoing connection could take
// the port of a broker that is being restarted. The search starts at random because some
// clients remember addresses for the life of their process.
func (s *scope) ports() (portBlock, error) {
	const blocks = (1<<16 - lowestPort) / blockSize
	low, high := ephemeralRange()
	first := rand.IntN(blocks)
	for i := range blocks {
		base := lowestPort + (first+i)%blocks*blockSize
		if base+blockSize > low && base <= high {
			continue
		}
		guard, err := net.Listen("tcp", loopback(base))
		if err != nil {
			continue
		}
		if block := portBlock(base); block.unused() {
			s.onClose(func() { _ = guard.Close() })
			return block, nil
		}
		_ = guard.Close()
	}
	return 0, fmt.Errorf("no free ports above %d and outside the ephemeral range %d-%d", lowestPort, low, high)
}

// unused probes by connecting. A trial listener could be inherited for a moment by a child that
// another test is starting, and would then make the broker's own bind fail.
func (b portBlock) unused() bool {
	for index := range blockSize - 1 {
		if accepts(b.addr(index)) == nil {
			return false
		}
	}
	return true
}

func accepts(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// ephemeralRange falls back on a range that covers the defaults of Linux and macOS.
func ephemeralRange() (low, high int) {
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		if _, err := fmt.Sscan(string(text), &low, &high); err == nil {
			return low, high
		}
	}
	return 32768, 65535
}
