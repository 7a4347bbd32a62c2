//go:build compat

package foreign

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	// partitions is the size of a scenario's topic.
	partitions = 4
	// anyPartition leaves the choice to the client.
	anyPartition = -1
)

// compressible is above RocketMQ's 4 KiB threshold for compression, and below a Kafka batch.
var compressible = bytes.Repeat([]byte("a line that repeats itself\n"), 300)

// A message is a Kafka record or a RocketMQ message. Nil and empty bytes differ.
type message struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp is the producer's. Zero in a message to send means now, and in a wanted one means any.
	Timestamp int64  `json:"timestamp"`
	Key       []byte `json:"key"`
	Value     []byte `json:"value"`
	// Headers are also RocketMQ's user properties, which are received sorted by name.
	Headers  []header `json:"headers,omitempty"`
	RocketMQ native   `json:"rocketmq"`
}

type header struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// native is what a RocketMQ message has beyond a Kafka record.
type native struct {
	Tag  string `json:"tag"`
	Keys string `json:"keys"`
	// ID is empty in a wanted message if any will do.
	ID   string `json:"id"`
	Flag int32  `json:"flag"`

	// The rest is only reported, and describe leaves it out.
	StoreTime  int64 `json:"storeTime"`
	StoredSize int   `json:"storedSize"`
}

func text(name, value string) header { return header{name, []byte(value)} }

// wave returns a few messages for each partition, with values that tell them apart.
func wave(topic, label string) []message {
	messages := make([]message, 5*partitions)
	for i := range messages {
		messages[i] = message{Topic: topic, Partition: i % partitions, Value: fmt.Appendf(nil, "%s %d", label, i)}
	}
	return messages
}

// ends returns the offset after the last of the messages in each partition.
func ends(messages []message) []int64 {
	next := make([]int64, partitions)
	for _, m := range messages {
		next[m.Partition] = max(next[m.Partition], m.Offset+1)
	}
	return next
}

func only(messages []message, keep func(message) bool) []message {
	return slices.DeleteFunc(slices.Clone(messages), func(m message) bool { return !keep(m) })
}

func inPartitions(messages []message, wanted []int) []message {
	return only(messages, func(m message) bool { return slices.Contains(wanted, m.Partition) })
}

func byPosition(a, b message) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}

// describe is the form in which messages are compared.
func (m message) describe() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s/%d@%d time=%d tag=%q keys=%q id=%q flag=%d key=%s", m.Topic, m.Partition, m.Offset,
		m.Timestamp, m.RocketMQ.Tag, m.RocketMQ.Keys, m.RocketMQ.ID, m.RocketMQ.Flag, describeBytes(m.Key))
	for _, h := range m.Headers {
		fmt.Fprintf(&out, " %q:%s", h.Name, describeBytes(h.Value))
	}
	return out.String() + " value=" + describeBytes(m.Value)
}

func describeBytes(data []byte) string {
	switch {
	case data == nil:
		return "null"
	case len(data) > 80:
		return fmt.Sprintf("(%d bytes, SHA-256 %x)", len(data), sha256.Sum256(data))
	}
	return fmt.Sprintf("%q", data)
}

// expectSame fails unless got holds exactly the wanted messages, each once, in any order.
func expectSame(t *testing.T, who string, got, want []message) {
	t.Helper()
	got = slices.SortedFunc(slices.Values(got), byPosition)
	want = slices.SortedFunc(slices.Values(want), byPosition)
	for i := range min(len(got), len(want)) {
		want[i].Timestamp = cmp.Or(want[i].Timestamp, got[i].Timestamp)
		want[i].RocketMQ.ID = cmp.Or(want[i].RocketMQ.ID, got[i].RocketMQ.ID)
		if got[i].describe() != want[i].describe() {
			t.Fatalf("%s: message %d of %d:\n got %s\nwant %s", who, i, len(want), got[i].describe(), want[i].describe())
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d messages, want %d", who, len(got), len(want))
	}
}

// expectInOrder fails unless offsets rise within each partition.
func expectInOrder(t *testing.T, who string, messages []message) {
	t.Helper()
	next := map[int]int64{}
	for _, m := range messages {
		if m.Offset < next[m.Partition] {
			t.Fatalf("%s: offset %d came after %d in partition %d", who, m.Offset, next[m.Partition]-1, m.Partition)
		}
		next[m.Partition] = m.Offset + 1
	}
}
