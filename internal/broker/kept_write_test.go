package broker_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/auth"
	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/rocketmqconfig"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

var keepAs = flag.String("keep-as", "", "have TestKeepData write testdata/kept/`NAME`, which must not exist")

// TestKeepData writes what the present code would keep, and checks it as if a release had.
func TestKeepData(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "new")
	if *keepAs != "" {
		directory = filepath.Join(keptDirectory, *keepAs)
	}
	files := map[string][]byte{
		"namesrv/" + rocketmqconfig.ValueFile: rocketmqconfig.EncodeValues(map[string]map[string]string{"space": {"key": "<välue>"}}),
	}
	writeLone(t, files)
	writeGroup(t, files)
	must(t, saveKept(directory, files))
	checkKept(t, directory)
	expectError(t, "a second writing", saveKept(directory, nil), fs.ErrExist)
}

func saveKept(directory string, files map[string][]byte) error {
	if err := os.Mkdir(directory, 0o755); err != nil {
		return fmt.Errorf("kept data is never replaced, so give a new format a new name: %w", err)
	}
	for name, content := range files {
		path := filepath.Join(directory, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// collect takes the files as a kill would leave them.
func collect(t *testing.T, from *memfs.FS, name string, into map[string][]byte) {
	from = from.AfterKill()
	for _, path := range from.Paths("/data") {
		content, err := vfs.ReadFile(from, path)
		must(t, err)
		if path != "/data/ballast" {
			into[name+strings.TrimPrefix(path, "/data")] = content
		}
	}
}

// stopCheckpoints leaves all later facts to the log alone.
func stopCheckpoints(files *memfs.FS) {
	files.SetHook(func(_ memfs.Operation, path string) error {
		if strings.HasPrefix(path, "/data/checkpoint/") {
			return errors.New("no more checkpoints")
		}
		return nil
	})
}

func (n *node) moveTo(moment time.Time) {
	n.t.Helper()
	if n.clock.Now().After(moment) {
		n.t.Fatalf("the clock is past %v", moment)
	}
	n.clock.Advance(moment.Sub(n.clock.Now()))
}

// note stores what only this writing knows, such as a random id, for the check to compare with.
func (n *node) note(key string, value any) {
	must(n.t, n.PutValue(n.t.Context(), "notes", key, fmt.Sprint(value)))
}

func writeLone(t *testing.T, files map[string][]byte) {
	n, ctx := newNode(t, keptOptions), t.Context()
	n.note("cluster", n.ClusterID())
	n.transactor("idle", true)
	n.writeArchive()

	n.moveTo(keptRounds[0].at.Add(5*time.Minute - broker.ProducerExpiry))
	idle := n.create("idle", 1, forEver).Queues[0]
	_, err := n.store("idle", 0, batchOf(kafka.Producer{ID: 7}, n.clock.Now().UnixMilli(), recordsOf("only")...))
	must(t, err)
	for _, group := range []string{"clamped", "released"} {
		_, err := n.ResumeOffset(ctx, group, idle, 0)
		must(t, err)
	}
	rebooted := n.files.AfterPowerLoss(rand.New(rand.NewPCG(1, 1)), 1)
	n.stop()
	n.options.SyncFlush = true // so that the kept data does not count as after a power loss on another machine
	n.start(rebooted)

	keptRounds[0].write(n)
	keptRounds[0].leaveUnfinished(n)
	n.stop()
	stopCheckpoints(n.files)
	n.start(n.files)
	keptRounds[0].checkUnfinished(n)
	keptRounds[1].write(n)
	idle = n.Topic("idle").Queues[0]
	_, err = n.ResumeOffset(ctx, "released", idle, 0)
	must(t, err)
	n.moveTo(keptAt.Add(-time.Minute))
	n.advanceUntil("the idle producers are forgotten", time.Millisecond, func() bool {
		producers, producersError := n.Producers(ctx, idle)
		status, _, err := n.Transaction(ctx, "idle")
		must(t, errors.Join(producersError, err))
		return len(producers) == 0 && status == nil
	})

	keptRounds[1].leaveUnfinished(n)

	var backup bytes.Buffer
	must(t, n.Backup(&backup))
	files["backup.tar"] = backup.Bytes()
	collect(t, n.files, "lone", files)
}

var forEver = map[string]string{"retention.ms": "-1"}

// writeArchive leaves messages, compacted ones and a timer whose segments are gone.
func (n *node) writeArchive() {
	n.create("old", 1, forEver)
	for index := range keptOld {
		n.act("old", withHeaders(fmt.Sprint("old-", index), "twinmq-keys", fmt.Sprint("key-", index)))
	}
	n.act("old", withHeaders("far", "twinmq-deliver-at", fmt.Sprint(keptAt.Add(time.Hour).UnixMilli())))
	n.create("latest", 1, eagerly("delete.retention.ms", fmt.Sprint(1<<40)))
	n.put("latest", "a=1", "b=1", "c=1")
	n.put("latest", "a=2", "b")
	n.create("expiring", 1, nil)
	n.fill("expiring", 8, 4<<10)
	n.clock.Advance(2 * keptOptions.Retention)
	n.advanceUntil("all is archived and compacted", 100*time.Millisecond, func() bool {
		return n.contents("latest") == keptLatest && !strings.HasSuffix(n.files.Paths("/data/commitlog")[0], "/00000000000000000000")
	})
	n.restart() // a crash takes back the compaction that no checkpoint has
}

func (r keptRound) write(n *node) {
	n.moveTo(r.at)
	r.writeMessages(n)
	r.writeSettings(n)
	r.writeBodies(n)
	r.writeGroups(n)
	r.writeTransactions(n)
	r.writeLeases(n)
	r.writeAccess(n)
	r.writeMirror(n)
	r.writeHalted(n)
	r.writeDeferred(n) // last, since it moves the clock
}

func (r keptRound) writeMessages(n *node) {
	t, ctx, name := n.t, n.t.Context(), r.of("orders")
	shape := spec(name, 3, map[string]string{"retention.ms": "-1", "twinmq.index.record.keys": "true"})
	shape.WriteQueues, shape.Ordered = 2, true
	topic, err := n.CreateTopic(ctx, shape, false)
	must(t, err)
	n.note(name, topic.ID)
	n.create(r.of("paid"), 1, viewOf(name, "tag", "Paid"))

	n.produce(name, "trimmed")
	producer, err := n.NewProducerID(ctx)
	must(t, err)
	n.note(r.of("producer"), producer)
	_, err = n.store(name, 0, r.idempotentBatch(t, producer))
	must(t, err)
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, err = packer.Write([]byte("native"))
	must(t, errors.Join(err, packer.Close()))
	n.send(name, broker.Message{
		Body: packed.Bytes(), Codec: broker.BodyZlib, Flag: 5, ReconsumeTimes: 2, BornTime: 42, BornHost: netip.MustParseAddrPort("192.0.2.1:5"),
		Properties: propertiesOf("TAGS", "Unpaid", "KEYS", "k1 k2", "UNIQ_KEY", "NATIVE", "own", "kept", "WAIT", "true"),
	})
	n.note(r.of("message"), topic.Queues[0].MessageID(3))
	must(t, n.deleteFirst(name, 1))

	gone := n.create(r.of("gone"), 1, nil)
	n.produce(gone.Name, "gone")
	n.note(gone.Name, gone.Queues[0].MessageID(0))
	must(t, errors.Join(n.DeleteTopic(ctx, gone.ID), n.PutValue(ctx, r.of("space"), "a", "1"), n.PutValue(ctx, r.of("space"), "b", "2"),
		n.DeleteValue(ctx, r.of("space"), "a")))
}

func (r keptRound) writeSettings(n *node) {
	n.create(r.of("settings"), 1, firstTopicSettings)
	n.create(r.of("own"), 1, viewOf(r.of("orders"), "sql", "own = 'kept' AND TAGS = 'Paid'"))
}

func (r keptRound) writeBodies(n *node) {
	n.create(r.of("packed"), 1, forEver)
	var packed bytes.Buffer
	packer := lz4.NewWriter(&packed)
	_, err := packer.Write([]byte("lz4"))
	must(n.t, errors.Join(err, packer.Close()))
	n.send(r.of("packed"), broker.Message{Body: packed.Bytes(), Codec: mapping.BodyLZ4})
	n.send(r.of("packed"), broker.Message{Body: zstd.EncodeTo(nil, []byte("zstd")), Codec: mapping.BodyZstd})
}

func (r keptRound) idempotentBatch(t *testing.T, producer int64) kafka.Batch {
	first := withHeaders("first", "twinmq-tag", "Paid", "twinmq-id", "FIRST", "own", "kept")
	first.Key = []byte("record-key")
	return gzipped(t, batchOf(kafka.Producer{ID: producer, Epoch: 3}, 1000, first, kafka.Record{Key: []byte("tombstone")}))
}

func (r keptRound) writeGroups(n *node) {
	t, ctx, topic, ship := n.t, n.t.Context(), n.Topic(r.of("orders")), r.of("ship")
	queues := topic.Queues
	n.settled(n.RecordGroup(broker.Group{Name: ship, ProtocolType: "consumer", Modern: true, Epoch: 9}))
	for _, group := range []string{ship, r.of("gone")} {
		n.settled(n.CommitOffsets(group, []broker.GroupOffset{{Queue: queues[0], Offset: 3, LeaderEpoch: 1, Metadata: "note"}, {Queue: queues[1]}}))
	}
	must(t, errors.Join(n.DeleteOffsets(ctx, ship, queues[1:2]), n.DeleteGroupFrom(ctx, broker.Kafka, r.of("gone"))))
	must(t, n.AlterGroupConfig(ctx, ship, func(config map[string]string) error {
		config["consumer.session.timeout.ms"] = "50000"
		return nil
	}, false))
	n.EnterGroup(ship, keptMember)
	_, err := n.AdmitPull(ctx, new(broker.Reader), ship, queues[0], 1)
	expectError(t, "a standby's pull", err, broker.ErrStandby)

	ordered := r.of("ordered")
	_, lockError := n.LockQueues(ctx, ordered, "owner", queues[:2])
	_, pullError := n.ResumeOffset(ctx, ordered, queues[0], 1)
	must(t, errors.Join(lockError, pullError, n.SetGroupSettings(ctx, ordered, keptSettings), n.SetPopMode(ctx, ordered, topic, broker.PopMode{Pops: true, Sharers: 2})))
	n.settled(n.UnlockQueues(ordered, "owner", queues[1:2]))
}

// writeTransactions leaves one committed, one aborted and one open.
func (r keptRound) writeTransactions(n *node) {
	t, ctx, to := n.t, n.t.Context(), place{r.of("payments"), 0}
	queue := n.create(to.topic, 1, forEver).Queues[0]
	n.act(to.topic, withHeaders("cancelled at the commit", "twinmq-delay", "30m", "twinmq-id", "A"),
		withHeaders("cancelled by the open one", "twinmq-delay", "30m", "twinmq-id", "B"))
	ended := n.transactor(r.of("ended"), false)
	must(t, errors.Join(ended.write(to, append(recordsOf("committed"), actionRecord("cancel", "A"))...), ended.end(true)))
	must(t, errors.Join(ended.write(to, recordsOf("aborted")...), ended.end(false)))

	open := &transactor{n: n, Claim: broker.Claim{TransactionalID: r.of("open"), Identity: broker.NoIdentity}, modern: true, sequences: map[place]int32{}}
	var err error
	open.Identity, err = n.InitTransactor(ctx, open.Claim, broker.MaxTransactionMillis)
	must(t, err)
	n.note(open.TransactionalID, open.ProducerID)
	must(t, open.write(to, kafka.Record{Value: []byte("open")}, withHeaders("staged", "twinmq-delay", "30m"), actionRecord("cancel", "B")))
	must(t, open.stage(r.of("staging"), queue, 77))
}

// leaveUnfinished leaves a committed half message that is not released, and two transactions that are ending.
func (r keptRound) leaveUnfinished(n *node) {
	t, ctx, to := n.t, n.t.Context(), place{r.of("unfinished"), 0}
	n.StopWorkers()
	topic := n.create(to.topic, 1, forEver)
	for _, id := range []string{"by a verdict", "by a step", "rolled back"} {
		n.act(to.topic, halfRecord(id, "twinmq-check-after", "20m"))
	}
	must(t, n.SettleByID(ctx, topic, "by a verdict", true))
	committing, aborting := n.transactor(r.of("committing"), false), n.transactor(r.of("aborting"), false)
	must(t, errors.Join(
		committing.write(to, kafka.Record{Value: []byte("committing")}, actionRecord("commit", "by a step"), actionRecord("rollback", "rolled back")),
		aborting.write(to, recordsOf("aborting")...),
		n.DecideOutcome(ctx, committing.TransactionalID, state.Committing), n.DecideOutcome(ctx, aborting.TransactionalID, state.Aborting)))
}

// receiveInOrder sends a message of each message group, and returns what an ordered consumer then gets.
func (r keptRound) receiveInOrder(n *node, groups ...string) string {
	name := r.of("in-order")
	for _, group := range groups {
		n.send(name, broker.Message{Body: []byte(group), Properties: propertiesOf("__SHARDINGKEY", group)})
	}
	asked := r.receiving(n)
	asked.Group, asked.Queues, asked.Ordered = name, n.Topic(name).Queues, true
	deliveries, err := n.Receive(n.t.Context(), asked)
	must(n.t, err)
	return listed(deliveries)
}

func (r keptRound) receiving(n *node) broker.Receiving {
	return broker.Receiving{
		Group: r.of("workers"), Wire: broker.RocketMQ, Queues: n.Topic(r.of("jobs")).Queues, MaxMessages: 10, MaxBytes: 1 << 20, Invisibility: time.Hour,
		Holder: keptToken, Start: func(*broker.Queue) (int64, error) { return 0, nil },
	}
}

// writeLeases leaves two leases, a dead letter, another that has been sent back, and a lease of a message group.
func (r keptRound) writeLeases(n *node) {
	t, ctx, group := n.t, n.t.Context(), r.of("workers")
	n.create(r.of("jobs"), 1, forEver)
	n.produce(r.of("jobs"), "leased", "accepted", "redriven", "dead", "settled later")
	deliveries, err := n.Receive(ctx, r.receiving(n))
	must(t, err)
	n.settled(n.SettleLeases(group, []broker.Settlement{{LeaseReceipt: deliveries[1].Receipt()}}))
	must(t, errors.Join(n.Reject(ctx, group, deliveries[2].Receipt()), n.Reject(ctx, group, deliveries[3].Receipt())))
	_, err = n.Redrive(ctx, n.Topic(broker.DeadLetterPrefix+group), anyMessage, broker.Bookmark{}, 1)
	must(t, err)
	n.create(r.of("in-order"), 1, forEver)
	equal(t, "what is leased in order", r.receiveInOrder(n, "busy"), "busy#1")
}

func (r keptRound) writeAccess(n *node) {
	t, ctx, user := n.t, n.t.Context(), r.of("user")
	n.setPassword(user, "secret")
	must(t, n.ChangeUser(ctx, n.Itself(), broker.UserChange{Name: r.of("locked"), Super: new(true), Disabled: new(true)}))
	must(t, errors.Join(n.ChangeUser(ctx, n.Itself(), broker.UserChange{Name: r.of("gone")}), n.DeleteUser(ctx, n.Itself(), r.of("gone"))))
	n.note("decoy", n.challengeOf("nobody"))

	allowed := auth.Rule{Resource: auth.Topic("pay"), Prefixed: true, Principal: auth.UserPrefix + user, Host: "192.0.2.0/24", Operation: auth.Write}
	denied, removed := allowed, allowed
	denied.Resource, denied.Prefixed, denied.Deny, removed.Operation = auth.Topic("payroll"), false, true, auth.Read
	_, addError := n.ChangeRules(ctx, n.Itself(), nil, []auth.Rule{allowed, denied, removed})
	_, removeError := n.ChangeRules(ctx, n.Itself(), func(rule auth.Rule) bool { return rule == removed }, nil)
	must(t, errors.Join(addError, removeError))
	must(t, n.ChangeQuota(ctx, n.Itself(), broker.QuotaEntity{User: named(user), Client: named("")}, map[broker.Direction]int64{broker.Producing: 1000, broker.Consuming: 2000}, false))
}

// writeMirror leaves a mirror that has been promoted, rolled back and promoted again.
func (r keptRound) writeMirror(n *node) {
	t, ctx := n.t, n.t.Context()
	must(t, n.PutLink(ctx, r.of("link"), r.link("link")))
	topic, err := n.PutMirror(ctx, broker.MirrorSpec{
		Name: r.of("mirror"), Link: r.of("link"), Wire: broker.RocketMQ, SourceID: "source", Places: []broker.Place{{Broker: "broker-b", Queue: 3}}, Settings: forEver,
	})
	must(t, err)
	queue, topics := topic.Queues[0], []*broker.Topic{topic}
	page := &broker.SourcePage{From: 10, Next: 11, Start: 10, End: 11, Messages: []broker.Message{{Body: []byte("imported"), Offset: 10, StoreTime: 5000}}}
	_, committed, err := n.Import(queue, page)
	n.settled(committed, err)
	must(t, n.Promote(ctx, topics, nil))
	n.produce(topic.Name, "returned")
	must(t, errors.Join(n.MoveMirrors(ctx, topics, broker.Promoted, broker.Fenced),
		n.NoteReturned(ctx, queue, 12, []broker.Echo{{Run: broker.Run{From: 11, To: 13}, Here: 11}}), n.FinishReturn(ctx, topic, []int64{12}), n.Promote(ctx, topics, nil)))
	n.produce(topic.Name, "echoed")
	must(t, n.NoteReturned(ctx, queue, 13, []broker.Echo{{Run: broker.Run{From: 20, To: 21}, Here: 12}}))
}

// writeHalted leaves a mirror whose source has lost what was copied, and a link that is stopped.
func (r keptRound) writeHalted(n *node) {
	t, ctx := n.t, n.t.Context()
	must(t, errors.Join(n.PutLink(ctx, r.of("kafka"), r.link("kafka")), n.PutLink(ctx, r.of("stopped"), r.link("stopped"))))
	topic, err := n.PutMirror(ctx, broker.MirrorSpec{Name: r.of("halted"), Link: r.of("kafka"), Wire: broker.Kafka, Places: []broker.Place{{}}, Settings: forEver})
	must(t, err)
	batch := batchOf(kafka.NoProducer, 5000, recordsOf("held", "lost")...)
	header := batch.Header()
	header.LeaderEpoch = 6
	batch.Seal(header)
	_, committed, err := n.Import(topic.Queues[0], &broker.SourcePage{Next: 2, End: 2, Batches: []kafka.Batch{batch}})
	n.settled(committed, err)
	must(t, n.NoteLost(ctx, topic.Queues[0], broker.Run{From: 1, To: 2}))
}

// mixedBatch is not stored as it was sent, so its sequence takes a fact of its own.
func mixedBatch() kafka.Batch {
	return batchOf(kafka.Producer{ID: 8}, 1000, withHeaders("at once"), withHeaders("delayed", "twinmq-delay", "30m", "twinmq-id", "DELAYED"))
}

func (r keptRound) writeDeferred(n *node) {
	name := r.of("later")
	n.create(name, 1, forEver)
	_, err := n.store(name, 0, mixedBatch())
	must(n.t, err)
	n.send(name, broker.Message{Body: []byte("level"), Properties: propertiesOf("DELAY", "17")})
	n.act(name, halfRecord("kafka half", "twinmq-check-after", "20m", "twinmq-delay", "40m"), halfRecord("rolled back", "twinmq-check-after", "20m"),
		actionRecord("rollback", "rolled back"))
	n.send(name, broker.Message{
		Body: []byte("native half"), Properties: propertiesOf("TRAN_MSG", "true", "PGROUP", "pay", "UNIQ_KEY", "native half", "CHECK_IMMUNITY_TIME_IN_SECONDS", "1200"),
	})
	parked := n.deferrals().Parked
	n.SetChecker(new(producers))
	n.act(name, halfRecord("parked"))
	n.advanceUntil("it is parked", time.Millisecond, func() bool { return n.deferrals().Parked > parked })
}

// writeGroup leaves a group of one twice: killed while it was founded, with its members only in the log, and
// after it has led, with them only in a checkpoint.
func writeGroup(t *testing.T, files map[string][]byte) {
	peers := map[int32]string{keptNode: keptAddress}
	founding := memfs.New()
	stopCheckpoints(founding)
	if _, err := openMember(t, founding, peers); err == nil || !strings.Contains(err.Error(), "no more checkpoints") {
		t.Fatalf("the founding gives %v, want it to fail at its checkpoint", err)
	}
	collect(t, founding, "founder", files)

	n, err := openMember(t, memfs.New(), peers)
	must(t, err)
	n.lead()
	n.create("orders", 1, forEver)
	n.produce("orders", "first", "last")
	n.produce("orders", "not known to be committed")
	collect(t, n.files, "member", files)
}
