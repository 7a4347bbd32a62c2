//go:build verify && linux

package performance

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// A setup says how the brokers of a row are run.
type setup struct {
	// peer also names the wire.
	peer     string
	unpinned bool
	// syncs acknowledges only what is on the disk.
	syncs bool
	// neverPaused leaves a broker running between its rounds, and Kafka's session timeout at its
	// default, which a restart may wait for.
	neverPaused bool
	// replicated runs three nodes of each broker, on its one CPU. A pause would be a fault to them.
	replicated bool
}

// A broker runs on a new data directory until its test ends. It is paused except inside alone.
type broker struct {
	harness.Target
	name, wire string
	// pids lists the broker's process and then, for RocketMQ, its name server's.
	pids func() []int
	// replicas are the processes of its other nodes.
	replicas []int
	// Only TwinMQ and Kafka have kill and launch.
	kill, launch   func()
	pauses, warmed bool
	// startTime runs from the first process's start until each wire has served a request.
	startTime time.Duration
}

func (b *broker) pid() int { return b.pids()[0] }

func (b *broker) address() string {
	if b.wire == rocketMQ {
		return b.NamesrvAddr
	}
	return b.KafkaAddr
}

func (run *comparison) start(t *testing.T, name string, s setup) *broker {
	b, cpus := &broker{name: name, wire: s.peer, pauses: !s.neverPaused}, run.machine.brokerCPU
	if s.unpinned {
		cpus = run.machine.allCPUs
	}
	switch {
	case s.replicated && name == twinMQ:
		nodes := harness.StartTwinMQGroup(t, cpus)
		b.Target, b.pids, b.replicas = nodes[0].Target, func() []int { return []int{nodes[0].PID()} }, []int{nodes[1].PID(), nodes[2].PID()}
	case s.replicated:
		nodes := harness.StartKafkaCluster(t, harness.StockOptions{CPUs: cpus, Settings: map[string]string{"log.segment.delete.delay.ms": "0"}})
		b.Target, b.pids, b.replicas = nodes[0].Target, func() []int { return []int{nodes[0].PID()} }, []int{nodes[1].PID(), nodes[2].PID()}
	case name == twinMQ:
		flush := map[bool]string{false: "async", true: "sync"}[s.syncs]
		started := harness.StartPinnedTwinMQ(t, cpus, "--flush", flush)
		b.Target, b.startTime, b.kill, b.launch = started.Target, started.StartTime, started.Kill, started.Launch
		b.pids = func() []int { return []int{started.PID()} }
	case name == kafka:
		// Deleting at once keeps a row's files from being deleted during the next row.
		settings := map[string]string{"log.segment.delete.delay.ms": "0"}
		if b.pauses {
			settings["broker.session.timeout.ms"] = "3600000"
		}
		started := harness.StartKafka(t, harness.StockOptions{CPUs: cpus, Settings: settings})
		b.Target, b.startTime, b.kill, b.launch = started.Target, started.StartTime, started.Stop, func() { started.LaunchKafka(t) }
		b.pids = func() []int { return []int{started.PID()} }
	case name == rocketMQ:
		started := harness.StartRocketMQ(t, harness.StockOptions{CPUs: cpus, Settings: map[string]string{
			"flushDiskType": map[bool]string{false: "ASYNC_FLUSH", true: "SYNC_FLUSH"}[s.syncs],
			// By default it drops a commit that has queued for 3 s, and nobody would answer the check-back.
			"waitTimeMillsInTransactionQueue": "600000",
		}})
		b.Target, b.startTime = started.Target, started.StartTime
		b.pids = func() []int { return []int{started.PID(), started.NamesrvPID()} }
	case name == bare:
		address := harness.FreeAddr(t)
		started := harness.StartProgram(t, "bare", "taskset", "--cpu-list", cpus, run.barePath,
			"-wire", strings.ToLower(s.peer), "-listen", address, "-sync="+strconv.FormatBool(s.syncs))
		if b.pids = func() []int { return []int{started.PID()} }; s.peer == kafka {
			b.KafkaAddr = address
		} else {
			b.NamesrvAddr = address
		}
	}

	// The harness waits for each broker's own sign of readiness; a request is the same test for all.
	ready := time.Now()
	if b.KafkaAddr != "" {
		awaitService(t, b.KafkaAddr, kafkaListsBroker)
	}
	if b.NamesrvAddr != "" {
		awaitService(t, b.NamesrvAddr, nameServerListsBroker)
	}
	b.startTime += time.Since(ready)
	b.alone(t, func() {})
	return b
}

func buildBare(t *testing.T) string {
	path := filepath.Join(harness.Root(t), ".cache", "bin", "bare")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, "./bare").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

// alone wakes the broker for a step. The step starts when the broker has caught up with the time
// that it missed, and alone returns when it is quiet again and all that it wrote is on the disk.
// The result is the CPU time that the broker used before and after the step.
func (b *broker) alone(t *testing.T, step func()) (outside time.Duration) {
	signal := func(signal syscall.Signal) {
		for _, pid := range b.pids() {
			if b.pauses {
				require.NoError(t, syscall.Kill(pid, signal))
			}
		}
	}
	asleep := cpuTime(t, b.pid())
	signal(syscall.SIGCONT)
	outside = b.awaitQuiet(t) - asleep
	step()
	ended := cpuTime(t, b.pid())
	outside += b.awaitQuiet(t) - ended
	signal(syscall.SIGSTOP)
	syscall.Sync()
	return outside
}

// awaitQuiet returns the broker's CPU clock once it has used under a tenth of a CPU for a moment, or after a minute.
func (b *broker) awaitQuiet(t *testing.T) time.Duration {
	moment := 50 * time.Millisecond
	if b.Stock {
		moment = 250 * time.Millisecond
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		before := cpuTime(t, b.pid())
		if time.Sleep(moment); cpuTime(t, b.pid())-before < moment/10 {
			return cpuTime(t, b.pid())
		}
	}
	t.Logf("%s is still busy after a minute without load", b.name)
	return cpuTime(t, b.pid())
}

// awaitService asks less often the longer it has waited, so that it times any start to about 2%.
func awaitService(t *testing.T, address string, probe func(address string) error) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	for began := time.Now(); ; {
		err := probe(address)
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("%s serves no request: %v", address, err)
		case <-time.After(max(time.Millisecond, time.Since(began)/50)):
		}
	}
}

func kafkaListsBroker(address string) error {
	const version = 8 // the last whose reply starts with the correlation id alone
	noTopics := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
	reply, err := exchange(address, kmsg.NewRequestFormatter().AppendRequest(nil, noTopics, 1))
	if err != nil {
		return err
	}
	metadata := kmsg.MetadataResponse{Version: version}
	if err := metadata.ReadFrom(reply[min(4, len(reply)):]); err != nil {
		return err
	}
	if len(metadata.Brokers) == 0 {
		return fmt.Errorf("its metadata lists no broker: %x", reply)
	}
	return nil
}

func nameServerListsBroker(address string) error {
	const clusterInfo = `{"code":106,"flag":0,"language":"GO","opaque":1,"version":479}`
	request := binary.BigEndian.AppendUint32(nil, uint32(4+len(clusterInfo)))
	request = binary.BigEndian.AppendUint32(request, uint32(len(clusterInfo)))
	reply, err := exchange(address, append(request, clusterInfo...))
	if err == nil && !bytes.Contains(reply, []byte(`"broker-a"`)) {
		return fmt.Errorf("its cluster lacks broker-a: %q", reply)
	}
	return err
}

// exchange sends a frame and returns the reply without its length, which both wires frame alike.
func exchange(address string, request []byte) ([]byte, error) {
	conn, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, int64(size)))
}
