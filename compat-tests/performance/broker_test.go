//go:build verify && linux

package performance

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// A broker runs with default settings on a new data directory until its test ends.
type broker struct {
	harness.Target
	pid int
	// startTime runs from the first process's start until each wire has served a request.
	startTime time.Duration
}

func startBroker(t *testing.T, name, cpu string) broker {
	var b broker
	if name == twinMQ {
		started := harness.StartPinnedTwinMQ(t, cpu)
		b = broker{started.Target, started.PID(), started.StartTime}
	} else {
		start := harness.StartKafka
		if name == rocketMQ {
			start = harness.StartRocketMQ
		}
		started := start(t, harness.StockOptions{CPUs: cpu})
		b = broker{started.Target, started.PID(), started.StartTime}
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
	return b
}

func awaitService(t *testing.T, address string, probe func(address string) error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		err := probe(address)
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("%s serves no request: %v", address, err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func kafkaListsBroker(address string) error {
	const version = 8 // the last whose reply starts with the correlation id alone
	reply, err := exchange(address, kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.MetadataRequest{Version: version}, 1))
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
