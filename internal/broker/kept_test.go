package broker_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/auth"
	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/offline"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/replication"
	"github.com/twinmq/twinmq/internal/rocketmqconfig"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

// Each directory in keptDirectory is data as a release wrote it, and never changes. If a check here fails, users
// would lose that part of theirs in an upgrade: mend the code. A later format adds checks for its own directory.
const keptDirectory = "testdata/kept"

// keptRound is the same work under other names, once for the checkpoint and once for the log after it.
type keptRound struct {
	name string
	at   time.Time
}

func (r keptRound) of(name string) string { return name + "-" + r.name }

var (
	// An idle transactional id expires between the rounds and keptAt, when the data is opened.
	keptRounds = [...]keptRound{{"checkpoint", epoch.Add(167*time.Hour + 55*time.Minute)}, {"log", epoch.Add(167*time.Hour + 56*time.Minute)}}
	keptAt     = epoch.Add(168*time.Hour + 8*time.Minute)

	keptOptions  = broker.Options{SegmentSize: 16 << 10, Retention: 24 * time.Hour, HalfCheckAfter: time.Millisecond, HalfCheckInterval: time.Millisecond, HalfCheckMax: 1}
	keptMember   = broker.Member{Party: broker.Party{Wire: broker.Kafka, Filter: "orders tag=Paid"}, ID: "one", SessionTimeout: time.Hour}
	keptSettings = broker.GroupSettings{MaxRetries: 3, RetryQueues: 2, BroadcastDisabled: true, Ordered: true, Backoff: []int64{100, 2000}}
)

const (
	keptOld, keptLatest   = 5, "2:c=1 3:a=2 4:b"
	keptToken             = -5
	keptNode, keptAddress = 4, "127.0.0.1:10912"
)

// firstTopicSettings has each topic setting of the first format level, but for those of views.
var firstTopicSettings = map[string]string{
	"cleanup.policy": "compact,delete", "delete.retention.ms": "1", "max.compaction.lag.ms": "3", "min.cleanable.dirty.ratio": "0.25",
	"min.compaction.lag.ms": "2", "segment.bytes": "14", "segment.ms": "4", "max.message.bytes": "500", "message.timestamp.after.max.ms": "5",
	"message.timestamp.before.max.ms": "6", "message.timestamp.type": "LogAppendTime", "min.insync.replicas": "2",
	"twinmq.index.record.keys": "false", "retention.bytes": "7", "retention.ms": "8",

	"compression.type": "zstd", "compression.gzip.level": "1", "compression.lz4.level": "2", "compression.zstd.level": "-3",
	"errors.deadletterqueue.group.enable": "false", "file.delete.delay.ms": "1", "flush.messages": "2", "flush.ms": "3",
	"follower.replication.throttled.replicas": "*", "index.interval.bytes": "4", "leader.replication.throttled.replicas": "0:1,1:2",
	"local.retention.bytes": "5", "local.retention.ms": "6", "max.decompressed.message.bytes": "7", "preallocate": "true",
	"remote.copy.lag.bytes": "8", "remote.copy.lag.ms": "9", "remote.log.copy.disable": "true", "remote.log.delete.on.disable": "true",
	"remote.storage.enable": "false", "segment.index.bytes": "10", "segment.jitter.ms": "11", "unclean.leader.election.enable": "true",
}

// link returns settings as internal/migrate stores them. A test there decodes those of the kept data.
func (r keptRound) link(name string) string {
	return `{"name":"` + r.of(name) + `",` + map[string]string{
		"link": `"from":{"url":"rocketmq://192.0.2.1:9876"},"topics":["mirror-.*"]}`,
		"kafka": `"from":{"url":"kafka://192.0.2.1:9092","user":"user","password":"password","mechanism":"plain","tls":true,"ca":"ca","cert":"cert","key":"key"},` +
			`"topics":["halted-.*"],"bytesPerSecond":1048576}`,
		"stopped": `"from":{"url":"kafka://192.0.2.1:9092"},"topics":["a","b"],"stopped":true}`,
	}[name]
}

func keptFormats(t *testing.T) []string {
	directories, err := filepath.Glob(filepath.Join(keptDirectory, "format-*"))
	must(t, err)
	equal(t, "whether any data is kept", len(directories) > 0, true)
	return directories
}

func TestKeptDataOpensWhole(t *testing.T) {
	for _, directory := range keptFormats(t) {
		t.Run(filepath.Base(directory), func(t *testing.T) { checkKept(t, directory) })
	}
}

// copyKept returns a filesystem whose /data is a kept directory, without some of its parts.
func copyKept(t *testing.T, directory string, without ...string) *memfs.FS {
	t.Helper()
	files, kept := memfs.New(), os.DirFS(directory)
	must(t, fs.WalkDir(kept, ".", func(name string, entry fs.DirEntry, err error) error {
		if part, _, _ := strings.Cut(name, "/"); err != nil || entry.IsDir() || slices.Contains(without, part) {
			return err
		}
		content, err := fs.ReadFile(kept, name)
		return errors.Join(err, vfs.Replace(files, path.Join("/data", name), content))
	}))
	return files
}

func unopened(t *testing.T, files *memfs.FS) *node {
	n := &node{t: t, files: files, clock: clock.NewManual(keptAt), options: keptOptions}
	n.options.DataDir, n.options.FS, n.options.Clock, n.options.Logger = "/data", files, n.clock, slog.New(slog.DiscardHandler)
	n.options.Auth = true
	return n
}

func verifyOffline(t *testing.T, files *memfs.FS) (*offline.Report, error) {
	directory, err := offline.Open(offline.Options{DataDir: "/data", FS: files})
	must(t, err)
	defer directory.Close()
	return directory.Verify(t.Context())
}

func checkKept(t *testing.T, directory string) {
	lone := filepath.Join(directory, "lone")
	for name, without := range map[string][]string{"as it is": nil, "without derived files": {"consumequeue", "index"}} {
		t.Run(name, func(t *testing.T) {
			n := unopened(t, copyKept(t, lone, without...))
			n.start(n.files)
			n.checkLone(false)
		})
	}
	t.Run("through a new checkpoint", func(t *testing.T) {
		n := unopened(t, copyKept(t, lone))
		n.start(n.files)
		n.restart()
		n.checkLone(false)
	})
	t.Run("backup", func(t *testing.T) {
		backup, err := os.ReadFile(filepath.Join(directory, "backup.tar"))
		must(t, err)
		n := unopened(t, memfs.New())
		must(t, broker.Restore(n.options, bytes.NewReader(backup)))
		n.start(n.files)
		n.checkLone(true)
	})
	t.Run("group", func(t *testing.T) { checkGroup(t, directory) })
	t.Run("verify", func(t *testing.T) {
		for _, part := range []string{"lone", "founder", "member", "namesrv"} {
			report, err := verifyOffline(t, copyKept(t, filepath.Join(directory, part)))
			must(t, err)
			equal(t, "the findings in "+part, fmt.Sprint(report.Findings, report.Losses), "[] []")
		}
	})
	t.Run("name server", func(t *testing.T) {
		text, err := os.ReadFile(filepath.Join(directory, "namesrv", rocketmqconfig.ValueFile))
		must(t, err)
		values, err := rocketmqconfig.DecodeValues(text)
		must(t, err)
		equal(t, "the values", fmt.Sprint(values), "map[space:map[key:<välue>]]")
	})
}

// checkLone allows for a restore being a power loss, which aborts open transactions and clamps groups.
func (n *node) checkLone(restored bool) {
	t, ctx := n.t, n.t.Context()
	equal(t, "the cluster's id", n.ClusterID(), n.noted("cluster"))
	equal(t, "what SCRAM shows of an unknown user", n.challengeOf("nobody"), n.noted("decoy"))
	n.expectValues("old", []string{"old-0", "old-1", "old-2", "old-3", "old-4"})
	equal(t, "an archived message by its key", n.foundBy("old", "key-3", false), "old-3")
	equal(t, "the compacted topic", n.contents("latest"), keptLatest)
	equal(t, "an expired topic's bounds", fmt.Sprint(n.Topic("expiring").Queues[0].Bounds()), "8 8")

	idle := n.Topic("idle").Queues[0]
	producers, producersError := n.Producers(ctx, idle)
	status, _, statusError := n.Transaction(ctx, "idle")
	clamped, clampedError := n.ResumeOffset(ctx, "clamped", idle, 50)
	released, releasedError := n.ResumeOffset(ctx, "released", idle, 50)
	must(t, errors.Join(producersError, statusError, clampedError, releasedError))
	equal(t, "the idle producers", fmt.Sprint(producers, status), "[] <nil>")
	equal(t, "where a group resumes after a power loss", clamped, 1)
	equal(t, "whether one that has resumed is held back", released < 50, restored)
	equal(t, "the count of level 17", n.deferrals().Levels[16], broker.LevelCount{Scheduled: 2, LastTime: keptRounds[1].at.UnixMilli()})

	for _, r := range keptRounds {
		r.checkUnfinished(n)
		r.checkTopics(n)
		r.checkMessages(n)
		r.checkGroups(n)
		r.checkTransactions(n, restored)
		r.checkLeases(n)
		r.checkAccess(n)
		r.checkMirror(n)
		r.checkHalted(n)
		r.checkDeferred(n)
	}
	n.checkWhatFallsDue(restored)
}

func (n *node) noted(key string) string {
	notes, err := n.Values(n.t.Context(), "notes")
	must(n.t, err)
	equal(n.t, "whether there is a note of "+key, notes[key] != "", true)
	return notes[key]
}

func (n *node) notedNumber(key string) int64 {
	number, err := strconv.ParseInt(n.noted(key), 10, 64)
	must(n.t, err)
	return number
}

func (n *node) foundBy(topic, key string, unique bool) string {
	n.t.Helper()
	found, err := n.FindByKey(n.t.Context(), n.Topic(topic), broker.KeyQuery{Key: key, Unique: unique, To: math.MaxInt64, Limit: 10})
	must(n.t, err)
	var bodies []string
	for _, stored := range found {
		bodies = append(bodies, string(stored.Body))
	}
	return strings.Join(bodies, ", ")
}

// pulled returns what a RocketMQ consumer gets from the start of a topic's first queue.
func (n *node) pulled(topic string, wanted *broker.Filter) (messages []broker.Message) {
	n.t.Helper()
	_, err := n.ReadMessages(n.Topic(topic), 0, n.startOf(topic), 100, wanted, func(message *broker.Message) bool {
		kept := *message
		kept.Body, kept.Properties = bytes.Clone(message.Body), bytes.Clone(message.Properties)
		messages = append(messages, kept)
		return true
	})
	must(n.t, err)
	return messages
}

func (n *node) bodies(topic string) string {
	n.t.Helper()
	var bodies []string
	for _, message := range n.pulled(topic, nil) {
		bodies = append(bodies, string(message.Body))
	}
	return strings.Join(bodies, ", ")
}

func (r keptRound) checkTopics(n *node) {
	t, topic := n.t, n.Topic(r.of("orders"))
	equal(t, "the topic's id", fmt.Sprint(topic.ID), n.noted(topic.Name))
	equal(t, "the topic", fmt.Sprint(topic.ReadQueues, topic.WriteQueues, topic.Permission, topic.Ordered, topic.Settings),
		"3 2 6 true map[retention.ms:-1 twinmq.index.record.keys:true]")
	equal(t, "the view", n.bodies(r.of("paid")), "first")
	equal(t, "the view by SQL", n.bodies(r.of("own")), "first")
	equal(t, "all settings", fmt.Sprint(n.Topic(r.of("settings")).Settings), fmt.Sprint(firstTopicSettings))
	equal(t, "the deleted topic", n.Topic(r.of("gone")), nil)
	again := n.create(r.of("gone"), 1, nil)
	n.produce(again.Name, "new")
	n.expectValues(again.Name, []string{"new"})
	_, err := n.MessageByID(n.notedNumber(again.Name))
	expectError(t, "the id of a deleted message", err, broker.ErrUnknownMessage)
	values, err := n.Values(t.Context(), r.of("space"))
	must(t, err)
	equal(t, "the name server's values", fmt.Sprint(values), "map[b:2]")
}

func (r keptRound) checkMessages(n *node) {
	t, name := n.t, r.of("orders")
	equal(t, "what Kafka reads", n.contents(name), "1:record-key=first 2:tombstone 3:k1 k2=native")
	batches := n.batches(name)
	producer := n.notedNumber(r.of("producer"))
	equal(t, "the first batch", fmt.Sprint(batches[0].Attributes().Codec(), batches[0].MaxTimestamp(), batches[0].Producer()), fmt.Sprintf("1 1000 {%d 3 0}", producer))
	expectPairs(t, mapOf(n.recordsIn(batches[1])[0].Headers.All()), "twinmq-tag", "Unpaid", "twinmq-id", "NATIVE", "own", "kept")

	messages := n.pulled(name, nil)
	equal(t, "the number that RocketMQ reads", len(messages), 3)
	expectPairs(t, mapOf(messages[0].Properties.All()), "TAGS", "Paid", "KEYS", "record-key", "UNIQ_KEY", "FIRST", "own", "kept")
	native := messages[2]
	expectPairs(t, mapOf(native.Properties.All()), "TAGS", "Unpaid", "KEYS", "k1 k2", "UNIQ_KEY", "NATIVE", "own", "kept", "WAIT", "true")
	equal(t, "the native message", fmt.Sprint(native.Offset, native.Codec == broker.BodyZlib, native.Flag, native.ReconsumeTimes, native.BornTime, native.BornHost), "3 true 5 2 42 192.0.2.1:5")
	equal(t, "its store time", native.StoreTime, r.at.UnixMilli())
	equal(t, "the number with its tag", len(n.pulled(name, filterOf(t, "TAG", "Unpaid"))), 1)

	n.expectValues(r.of("packed"), []string{"lz4", "zstd"})
	packed := n.pulled(r.of("packed"), nil)
	equal(t, "the other codecs", [2]mapping.BodyCodec{packed[0].Codec, packed[1].Codec}, [2]mapping.BodyCodec{mapping.BodyLZ4, mapping.BodyZstd})

	for _, found := range []string{n.foundBy(name, "record-key", false), n.foundBy(name, "FIRST", true)} {
		equal(t, "a Kafka record by its key and id", found, "first")
	}
	equal(t, "the native message by a key", n.foundBy(name, "k2", false), string(native.Body))
	byID, err := n.MessageByID(n.notedNumber(r.of("message")))
	must(t, err)
	equal(t, "the message with its id", fmt.Sprint(byID.TopicName, byID.Offset), name+"3")

	repeated, repeatError := n.store(name, 0, r.idempotentBatch(t, producer))
	next, err := n.NewProducerID(t.Context())
	must(t, errors.Join(repeatError, err))
	equal(t, "the offset of a repeated batch", repeated, 1)
	equal(t, "whether a new producer's id is new", next > producer && n.OwnsProducerID(producer), true)
}

func (r keptRound) checkGroups(n *node) {
	t, ctx, topic, ship, ordered := n.t, n.t.Context(), n.Topic(r.of("orders")), r.of("ship"), r.of("ordered")
	group, _, groupError := n.Group(ctx, ship)
	_, found, goneError := n.Group(ctx, r.of("gone"))
	offsets, err := n.Offsets(ctx, ship)
	must(t, errors.Join(groupError, goneError, err))
	equal(t, "the group", group, broker.Group{Name: ship, ProtocolType: "consumer", Modern: true, Epoch: 9})
	equal(t, "whether the deleted group exists", found, false)
	equal(t, "the number of offsets", len(offsets), 1)
	equal(t, "the offset", offsets[0], broker.GroupOffset{Queue: topic.Queues[0], Offset: 3, LeaderEpoch: 1, Metadata: "note"})
	equal(t, "the group's config", fmt.Sprint(n.GroupConfig(ship)), "map[consumer.session.timeout.ms:50000]")

	holder, _ := n.Holder(ship)
	equal(t, "the holder", holder, keptMember.Party)
	n.EnterGroup(ship, keptMember)
	n.ExitGroup(ship, broker.Kafka, keptMember.ID)
	next, err := n.AdmitPull(ctx, new(broker.Reader), ship, topic.Queues[0], 1)
	must(t, err)
	equal(t, "where the former standby goes on", next, 3)

	granted, lockError := n.LockQueues(ctx, ordered, "rival", topic.Queues[:2])
	mode, err := n.PopMode(ctx, ordered, topic)
	must(t, errors.Join(lockError, err))
	equal(t, "a rival's locks", fmt.Sprint(granted), "[false true]")
	equal(t, "the mode", mode, broker.PopMode{Pops: true, Sharers: 2})
	equal(t, "the settings", fmt.Sprint(n.GroupSettings(ordered)), fmt.Sprint(keptSettings))
}

func (r keptRound) checkTransactions(n *node, restored bool) {
	t, ctx, name := n.t, n.t.Context(), r.of("payments")
	ended, _, err := n.Transaction(ctx, r.of("ended"))
	must(t, err)
	equal(t, "the ended transaction", fmt.Sprint(ended.Phase == broker.TransactionAborted, ended.TimeoutMillis), "true 60000")
	equal(t, "what is committed", fmt.Sprint(n.visible(name)), "[committed]")
	claim := broker.Claim{TransactionalID: r.of("open"), Identity: broker.Identity{ProducerID: n.notedNumber(r.of("open"))}}
	if _, err = n.EndTransaction(ctx, claim, true, true); restored {
		expectError(t, "the commit after a restore", err, broker.ErrFenced)
		return
	}
	staged, _, offsetError := n.Offset(ctx, r.of("staging"), n.Topic(name).Queues[0])
	must(t, errors.Join(err, offsetError))
	equal(t, "what is committed with the open transaction", fmt.Sprint(n.visible(name)), "[committed open]")
	equal(t, "its offset", staged.Offset, 77)
}

func (r keptRound) checkUnfinished(n *node) {
	t, name := n.t, r.of("unfinished")
	for id, phase := range map[string]broker.TransactionPhase{"committing": broker.TransactionCommitted, "aborting": broker.TransactionAborted} {
		n.advanceUntil("the transaction has ended", 0, func() bool {
			status, _, err := n.Transaction(t.Context(), r.of(id))
			must(t, err)
			return status.Phase == phase
		})
	}
	n.advanceUntil("the committed half messages have come", 0, func() bool { return len(n.pulled(name, nil)) >= 3 })
	equal(t, "what was left unfinished", strings.Join(slices.Sorted(slices.Values(n.visible(name))), ", "), "by a step, by a verdict, committing")
	expectError(t, "a verdict after the step's", n.SettleByID(t.Context(), n.Topic(name), "rolled back", true), broker.ErrNotPending)
}

func (r keptRound) checkLeases(n *node) {
	t, group := n.t, r.of("workers")
	deliveries, err := n.Receive(t.Context(), r.receiving(n))
	must(t, err)
	equal(t, "what is received while the leases last", listed(deliveries), "")
	settlements := []broker.Settlement{{LeaseReceipt: broker.LeaseReceipt{Queue: n.Topic(r.of("jobs")).Queues[0], From: 4, To: 5, Token: keptToken}}}
	n.settled(n.SettleLeases(group, settlements))
	letters, err := n.DeadLetters(t.Context(), n.Topic(broker.DeadLetterPrefix+group), anyMessage, broker.Bookmark{}, 10)
	must(t, errors.Join(settlements[0].Err, err))
	equal(t, "the letters that wait", shownValues(letters.Items), "[dead]")
	equal(t, "the one that was sent back", n.bodies(broker.RetryPrefix+group), "redriven")
	equal(t, "what is received while a message group is leased", r.receiveInOrder(n, "busy", "free"), "free#1")
}

func (r keptRound) checkAccess(n *node) {
	t, name := n.t, r.of("user")
	user := n.loginAs(name, "secret")
	_, signError := n.signAs(name, "secret")
	users, usersError := n.Users(n.Itself())
	quotas, err := n.Quotas(n.Itself())
	must(t, errors.Join(signError, usersError, err))
	users = slices.DeleteFunc(users, func(info broker.UserInfo) bool { return !strings.HasSuffix(info.Name, r.name) })
	equal(t, "the number of users", len(users), 2)
	equal(t, "the locked user", fmt.Sprintln(users[0].Name, users[0].Super, users[0].Disabled), r.of("locked")+" true true\n")
	equal(t, "the user's hashes", fmt.Sprint(slices.Sorted(maps.Keys(users[1].Iterations))), "[SCRAM-SHA-256 SCRAM-SHA-512]")
	rights := []bool{user.May(auth.Write, auth.Topic("payments")), user.May(auth.Write, auth.Topic("payroll")), user.May(auth.Read, auth.Topic("payments"))}
	equal(t, "the rights that are allowed, denied and removed", fmt.Sprint(rights), "[true false false]")
	equal(t, "the quota", quotas[broker.QuotaEntity{User: named(name), Client: named("")}], broker.Rates{broker.Producing: 1000, broker.Consuming: 2000})
}

func (r keptRound) checkMirror(n *node) {
	t, topic := n.t, n.Topic(r.of("mirror"))
	links, linksError := n.Links(t.Context())
	standings, standingsError := n.Standings(t.Context(), topic)
	own, err := n.OwnRun(topic.Queues[0], 0)
	must(t, errors.Join(linksError, standingsError, err))
	equal(t, "the link", links[r.of("link")], r.link("link"))
	equal(t, "the mirror", fmt.Sprint(*topic.Mirror), fmt.Sprint(broker.Mirror{
		Link: r.of("link"), Wire: uint8(broker.RocketMQ), Phase: broker.Promoted, SourceID: "source", Settings: forEver,
		Places: []broker.Place{{Broker: "broker-b", Queue: 3}}, PromotedAt: r.at.UnixMilli(),
	}))
	course := standings[topic.Queues[0]].Course
	equal(t, "its course", fmt.Sprint(course.Detours, course.PromotedAt, course.Cursor, course.Returned, course.Echoes, course.Uneven), "[{{11 11} {12 13}}] {12 13} 13 13 [{20 21}] true")
	equal(t, "its messages", n.bodies(topic.Name), "imported, returned, echoed")
	equal(t, "the imported one's store time", n.pulled(topic.Name, nil)[0].StoreTime, 5000)
	equal(t, "those that were not imported", own, broker.Run{From: 11, To: 13})
}

func (r keptRound) checkHalted(n *node) {
	t, topic := n.t, n.Topic(r.of("halted"))
	standings, err := n.Standings(t.Context(), topic)
	must(t, err)
	course := standings[topic.Queues[0]].Course
	equal(t, "what the source has lost, and the last epoch copied", fmt.Sprint(course.Lost, course.Epoch, course.EpochKnown), "{1 2} 6 true")
	equal(t, "the halted mirror", n.bodies(topic.Name), "held, lost")
}

func (r keptRound) checkDeferred(n *node) {
	t, name := n.t, r.of("later")
	repeated, err := n.store(name, 0, mixedBatch())
	must(t, err)
	equal(t, "the offset of a repeated batch with a timer", repeated, 0)
	equal(t, "what has come so far", n.bodies(name), "at once")
	equal(t, "a pending timer by its id", n.foundBy(name, "DELAYED", true), "delayed")
	expectError(t, "a second verdict", n.SettleByID(t.Context(), n.Topic(name), "rolled back", true), broker.ErrNotPending)
	must(t, errors.Join(n.SettleByID(t.Context(), n.Topic(name), "kafka half", true), n.SettleByID(t.Context(), n.Topic(name), "parked", true)))
	n.advanceUntil("the parked message has come", 0, func() bool { return n.bodies(name) == "at once, parked" })
}

func (n *node) checkWhatFallsDue(restored bool) {
	t, checker := n.t, new(producers)
	n.SetChecker(checker)
	n.advanceUntil("only parked messages are pending", 10*time.Second, func() bool {
		counts := n.deferrals()
		return counts.Timers+counts.Halves == 0
	})
	equal(t, "the number of checks", len(checker.seen()), len(keptRounds))
	equal(t, "the archived timer", n.bodies("old"), "old-0, old-1, old-2, old-3, old-4, far")
	equal(t, "whether it was early", n.pulled("old", nil)[keptOld].StoreTime < keptAt.Add(time.Hour).UnixMilli(), false)
	n.clock.Advance(time.Hour)
	for index, r := range keptRounds {
		check := checker.seen()[index]
		equal(t, "the check", fmt.Sprint(check.TopicName, " ", string(check.Body), " ", mapOf(check.Properties.All())["PGROUP"]), r.of("later")+" native half pay")
		equal(t, "what has come", n.bodies(r.of("later")), "at once, parked, delayed, kafka half, level")
		want := "committed, open, staged"
		if restored {
			want = "committed, cancelled by the open one"
		}
		equal(t, "what the transactions have let come", n.bodies(r.of("payments")), want)
		deliveries, err := n.Receive(t.Context(), r.receiving(n))
		must(t, err)
		equal(t, "what is received once the leases are over", listed(deliveries), "leased#2")
	}
}

// openMember opens a group's only member, which therefore calls nobody.
func openMember(t *testing.T, files *memfs.FS, peers map[int32]string) (n *node, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n = unopened(t, files)
	n.options.NodeID, n.options.Node = keptNode, replication.Listen(replication.Options{
		FS: files, Directory: "/data", Listener: listener, Node: keptNode, Address: keptAddress, Peers: peers,
		Clock: n.clock, Random: rand.Reader, Logger: n.options.Logger,
	})
	if n.options.Founders, err = n.options.Node.Prepare(t.Context(), nil); err == nil {
		n.Broker, err = broker.Open(n.options)
	}
	t.Cleanup(func() {
		if n.options.Node.Close(); n.Broker != nil {
			_ = n.Close()
		}
	})
	return n, err
}

func (n *node) lead() {
	n.advanceUntil("it leads", 10*time.Millisecond, func() bool { return n.Assume(uint64(n.Term())) == nil })
}

func checkGroup(t *testing.T, directory string) {
	for part, term := range map[string]uint64{"founder": 0, "member": 2} {
		files := copyKept(t, filepath.Join(directory, part))
		identity, err := replication.LoadIdentity(files, "/data")
		must(t, err)
		equal(t, "the ballot of the "+part, fmt.Sprint(identity.Term, identity.Vote == identity.ID, identity.Founding), fmt.Sprint(term, part == "member", part == "founder"))
		n, err := openMember(t, files, nil)
		must(t, err)
		n.lead()
		view, _ := n.Cluster()
		equal(t, "the number of members", len(view.Members), 1)
		equal(t, "the member", view.Members[0].Member, replication.Member{ID: identity.ID, Node: keptNode, Address: keptAddress, Voter: true})
		equal(t, "whether the term has risen", view.Term > term, true)
		if part == "member" {
			n.expectValues("orders", []string{"first", "last", "not known to be committed"})
		}
	}
}
