package remoting

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/rocketmqwire/wiretest"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func TestPullOutcomes(t *testing.T) {
	f := startWithTopic(t)
	f.sendTagged("a", "b", "c", "b")
	all := f.pull(pullFrom("orders", 0))
	f.want(all, rocketmq.ReplyOK, 4, "a", "b", "c", "b")
	if all.MinOffset != 0 || all.MaxOffset != 4 {
		t.Errorf("result = %+v", all.PullResult)
	}
	f.want(f.pull(pullFrom("orders", 1).Add("maxMsgNums", "2")), rocketmq.ReplyOK, 3, "b", "c")
	f.want(f.pull(pullFrom("orders", 0).Add("maxMsgNums", "0")), rocketmq.ReplyOK, 1, "a")
	f.want(f.pull(pullFrom("orders", 0).Add("maxMsgBytes", "1")), rocketmq.ReplyOK, 1, "a")
	f.want(f.pull(pullFrom("orders", 0).Add("subscription", "c || a")), rocketmq.ReplyOK, 4, "a", "c")
	f.want(f.pull(pullFrom("orders", 0).Add("subscription", "z")), rocketmq.ReplyPullAgain, 4)
	f.want(f.pull(pullFrom("orders", 4)), rocketmq.ReplyNothingNew, 4)
	f.want(f.pull(pullFrom("orders", 5)), rocketmq.ReplyOffsetMoved, 4)
	f.want(f.pull(pullFrom("orders", -1)), rocketmq.ReplyOffsetMoved, 0)
	for offset, want := range map[int64]string{5: "true", 4: "", -1: ""} {
		if got := f.Ask(pullFrom("orders", offset)).Text(rocketmq.FieldCutShort); got != want {
			t.Errorf("a pull from %d is marked as cut short with %q, want %q", offset, got, want)
		}
	}

	f.refuses(rocketmq.ReplyNoTopic, "absent", pullFrom("absent", 0))
	f.refuses(rocketmq.ReplyBadParameter, "no queue 2", pullFrom("orders", 0).Add("queueId", "2"))
	f.refuses(rocketmq.ReplyBadParameter, "group", pullFrom("orders", 0).Add("consumerGroup", "a.b"))
	f.refuses(rocketmq.ReplyBadFilter, "class", pullFrom("orders", 0).Add("sysFlag", "12"))
	f.refuses(replyNoSubscription, "heartbeat", pullFrom("orders", 0).Add("sysFlag", "0"))
	f.Expect(rocketmq.ReplyOK, updateTopic("orders", 2, 2, rocketmq.PermissionWrite))
	f.refuses(rocketmq.ReplyNoPermission, "read", pullFrom("orders", 4))
}

// hold starts a pull that may wait, and returns once it does.
func (f *fixture) hold(offset int64, tags string) <-chan *rocketmq.Command {
	f.t.Helper()
	command := pullFrom("orders", offset).Add("sysFlag", "6").AddInt("suspendTimeoutMillis", holdTime.Milliseconds()).Add("subscription", tags)
	replies, holds := make(chan *rocketmq.Command, 1), f.clock.holds.Load()
	go func() {
		if reply, err := f.Call(f.t.Context(), command); err == nil {
			replies <- reply
		}
	}()
	wiretest.Eventually(f.t, "the pull waits", func() bool { return f.clock.holds.Load() > holds })
	return replies
}

func TestHeldPulls(t *testing.T) {
	f := startWithTopic(t)
	held := f.hold(0, "b")
	f.sendTagged("a", "b") // on the connection of the held pull
	f.want(f.decodePull(wiretest.Receive(t, "the match", held)), rocketmq.ReplyOK, 2, "b")

	held = f.hold(2, "*")
	f.clock.Advance(holdTime)
	f.want(f.decodePull(wiretest.Receive(t, "the end of the hold", held)), rocketmq.ReplyNothingNew, 2)

	held = f.hold(2, "*")
	f.Expect(rocketmq.ReplyOK, request(rocketmq.RequestDeleteTopic, "topic", "orders"))
	if reply := wiretest.Receive(t, "the deletion", held); reply.Code != rocketmq.ReplyNoTopic {
		t.Errorf("a pull on a deleted topic got %d", reply.Code)
	}
}

func TestAnEmptyBodyIsServedCompressed(t *testing.T) {
	f := startWithTopic(t)
	f.Expect(rocketmq.ReplyOK, send("orders", 0, ""))
	f.appendKafkaRecord("orders", nil)
	got := f.pull(pullFrom("orders", 0))
	f.want(got, rocketmq.ReplyOK, 2, "", "")
	for _, message := range got.messages {
		if len(message.Body) == 0 || message.SysFlag != rocketmq.SysFlagCompressed {
			t.Errorf("message = %+v", message)
		}
	}
}

func TestOldClientsGetOnlyCodecsThatTheyKnow(t *testing.T) {
	f := startWithTopic(t)
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	compressed, flag := encoder.EncodeAll([]byte("text"), nil), rocketmq.SysFlagCompressed|rocketmq.SysFlagZstd
	f.Expect(rocketmq.ReplyOK, send("orders", 0, string(compressed)).AddInt("f", int64(flag)))
	for version, want := range map[int32]int32{317: 0, 401: flag} {
		command := pullFrom("orders", 0)
		command.Version = version
		got := f.pull(command)
		if f.want(got, rocketmq.ReplyOK, 1, "text"); got.messages[0].SysFlag != want {
			t.Errorf("version %d got sysFlag %#x", version, got.messages[0].SysFlag)
		}
	}
}

func TestClusterIsAddedOnlyIfMissing(t *testing.T) {
	f := startWithTopic(t)
	f.Expect(rocketmq.ReplyOK, send("orders", 0, "x", "CLUSTER", "Origin"))
	if message := f.pull(pullFrom("orders", 0)).messages[0]; bytes.Count(message.Properties, []byte("CLUSTER")) != 1 || propertyOf(message, "CLUSTER") != "Origin" {
		t.Errorf("properties = %q", message.Properties)
	}
}

func (f *fixture) appendKafkaRecord(topic string, value []byte) {
	f.t.Helper()
	record := kmsg.Record{Key: []byte("key"), Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := f.clock.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	receipt, err := f.broker.Append(f.broker.Topic(topic), 0, data, nil)
	if err == nil {
		err = receipt.Committed.Wait(f.t.Context())
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func TestKafkaRecordsLargerThanAFrame(t *testing.T) {
	f := start(t, broker.Options{})
	spec := broker.TopicSpec{
		Name: "big", ReadQueues: 1, WriteQueues: 1, Permission: readWrite, Settings: map[string]string{"max.message.bytes": "20000000"},
	}
	if _, err := f.broker.CreateTopic(t.Context(), spec, false); err != nil {
		t.Fatal(err)
	}
	text, noise := strings.Repeat("x", rocketmq.MaxFrameSize), make([]byte, rocketmq.MaxFrameSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, value := range [][]byte{[]byte("small"), []byte(text), noise, []byte("after")} {
		f.appendKafkaRecord("big", value)
	}
	f.want(f.pull(pullFrom("big", 0)), rocketmq.ReplyOK, 1, "small")
	f.want(f.pull(pullFrom("big", 1)), rocketmq.ReplyOK, 2, text)
	got := f.pull(pullFrom("big", 2))
	f.want(got, rocketmq.ReplyOK, 3, "")
	f.want(f.pull(pullFrom("big", 3)), rocketmq.ReplyOK, 4, "after")
	if marked := got.messages[0]; propertyOf(marked, property.ValueOmitted) != strconv.Itoa(len(noise)) || propertyOf(marked, "KEYS") != "key" {
		t.Errorf("properties = %q", marked.Properties)
	}
}
