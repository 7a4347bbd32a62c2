package broker_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/store"
)

// A new kind of fact fails this until TestKeepData writes one, and has been run with -keep-as format-N.
func TestKeptDataHoldsEveryKindOfFact(t *testing.T) {
	// No decision emits the first, and no checkpoint holds the second as facts.
	neverIn := map[string][]string{
		"commitlog": {"allocators", "queue", "pending"},
		"checkpoint": {
			"batch", "trim", "drop", "members", "topic-deleted", "producer-ids", "producers-expired", "group-deleted", "offsets-deleted",
			"sequence", "settled", "transactor-deleted", "steps-dropped",
		},
	}
	held := map[string]bool{}
	for _, directory := range keptFormats(t) {
		for _, part := range []string{"lone", "founder", "member"} {
			inspection, err := store.Inspect(copyKept(t, filepath.Join(directory, part)), "/data")
			must(t, err)
			_, err = inspection.Walk(store.Visitor{Fact: func(found *store.Found) error {
				if found.Replayed {
					held[fmt.Sprint(filepath.Base(filepath.Dir(found.File)), found.Kind)] = true
				}
				return nil
			}})
			inspection.Close()
			must(t, err)
		}
	}
	for number := range math.MaxUint8 + 1 {
		kind := store.Kind(number)
		name, _ := state.Describe(store.Fact{Kind: kind})
		for where, absent := range neverIn {
			if has, want := held[fmt.Sprint(where, kind)], state.Known(kind) && !slices.Contains(absent, name); has != want {
				t.Errorf("whether a kept %s has the fact %q is %v, want %v", where, name, has, want)
			}
		}
	}
}

func TestFactsAndTopicSettingsBelongToAFormatLevel(t *testing.T) {
	var kinds []string
	for number := range math.MaxUint8 + 1 {
		if name, _ := state.Describe(store.Fact{Kind: store.Kind(number)}); state.Known(store.Kind(number)) {
			kinds = append(kinds, name)
		}
	}
	brokertest.CheckLevels(t, "kinds of fact", kinds, strings.Fields(`
		batch trim drop members found start topic topic-deleted allocators queue producer-ids producers-expired group group-deleted offsets
		offsets-deleted pulls clamp locks value group-settings sequence half settled level pending holder stale ledger redriven transactor
		transactor-deleted enrolled staged-offsets step steps-dropped history group-config access quota link course leases pop-mode`))
	brokertest.CheckLevels(t, "topic settings", broker.SettingNames(),
		append(slices.Collect(maps.Keys(firstTopicSettings)), "twinmq.view.of", "twinmq.view.tag", "twinmq.view.sql"))
}

const firstFormat = keptDirectory + "/format-1"

// keptFile is where a kind of file has its version, and how it gets the checksum of another.
type keptFile struct {
	part, under, magic string
	versionAt          int
	reseal             func(content []byte)
}

func sumBefore(at int) func([]byte) {
	return func(content []byte) {
		binary.BigEndian.PutUint32(content[at:], crc32.Checksum(content[:at], castagnoli))
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// raise gives all files of the kind version 2, and returns the filesystem.
func (k keptFile) raise(t *testing.T) *memfs.FS {
	files, count := copyKept(t, filepath.Join(firstFormat, k.part)), 0
	for _, path := range files.Paths("/data") {
		if strings.HasPrefix(path, "/data/"+k.under) {
			content, err := vfs.ReadFile(files, path)
			must(t, err)
			equal(t, "the start of "+path, fmt.Sprint(string(content[:4]), binary.BigEndian.Uint32(content[k.versionAt:])), k.magic+"1")
			binary.BigEndian.PutUint32(content[k.versionAt:], 2)
			k.reseal(content)
			must(t, vfs.Replace(files, path, content))
			count++
		}
	}
	equal(t, "whether there is any "+k.under, count > 0, true)
	return files
}

func expectNewer(t *testing.T, what string, err error, names string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "format version 2") || !strings.Contains(err.Error(), names) || store.IsDamage(err) {
		t.Errorf("%s gives %v, want it to name %s and its version", what, err, names)
	}
}

func TestFilesOfALaterVersionAreRefusedAndNotRepaired(t *testing.T) {
	for _, kind := range []keptFile{
		{"lone", "commitlog/", "TMQL", 4, sumBefore(24)},
		{"lone", "checkpoint/", "TMQC", 8, func(content []byte) { binary.BigEndian.PutUint32(content[4:], crc32.Checksum(content[8:], castagnoli)) }},
		{"lone", "archive/", "TMQA", 4, sumBefore(32)},
		{"member", "member", "TMQM", 4, func(content []byte) {
			binary.BigEndian.PutUint32(content[len(content)-4:], crc32.ChecksumIEEE(content[:len(content)-4]))
		}},
	} {
		files := kind.raise(t)
		_, err := verifyOffline(t, files)
		expectNewer(t, "a verification", err, kind.under)
		switch n := unopened(t, files); kind.under {
		case "member":
			_, err = openMember(t, files, nil)
		case "archive/":
			n.start(files)
			_, err = n.fetch("old", 0, 0)
		default:
			_, err = broker.Open(n.options)
		}
		expectNewer(t, "a broker", err, kind.under)
	}

	n := unopened(t, copyKept(t, firstFormat+"/lone"))
	must(t, vfs.Replace(n.files, "/data/incoming/accepted", []byte("TMQX\x00\x00\x00\x02")))
	before := n.files.Paths("/data")
	n.expectRefusalToStart("incoming/accepted has format version 2")
	equal(t, "whether the exchange was left alone", slices.Equal(n.files.Paths("/data"), before), true)
}

func TestAValueFileOfALaterVersionIsNotCalledDamaged(t *testing.T) {
	files := memfs.New()
	must(t, vfs.Replace(files, "/data/kv-config.json", []byte(`{"checksum":"in another form","version":2}`)))
	_, err := verifyOffline(t, files)
	equal(t, "the error", fmt.Sprint(err), "/data/kv-config.json: the file has version 2, and this release reads only version 1")
}

func TestDerivedFilesOfALaterVersionAreNotMisread(t *testing.T) {
	for _, kind := range []keptFile{
		{"lone", "index/", "TMQI", 4, func([]byte) {}},
		// Each entry's checksum has the version in it.
		{"lone", "consumequeue/", "TMQQ", 4, func(content []byte) {
			for entry := range slices.Chunk(content[64:], 64) {
				entry[63]++
			}
		}},
	} {
		n := unopened(t, kind.raise(t))
		n.start(n.files)
		n.checkLone(false)
	}
}

func TestABackupOfALaterVersionIsRefusedAtItsStart(t *testing.T) {
	backup, err := os.ReadFile(firstFormat + "/backup.tar")
	must(t, err)
	header, err := tar.NewReader(bytes.NewReader(backup)).Next()
	must(t, err)
	const block = 512
	equal(t, "the first file", header.Name+" "+string(backup[block:block+header.Size]), "VERSION 1\n")
	backup[block] = '2'
	n := unopened(t, memfs.New())
	expectNewer(t, "a restore", broker.Restore(n.options, bytes.NewReader(backup[:2*block])), "the copy")
	equal(t, "the number of files left", len(n.files.Paths("/data")), 0)
}

// laterFacts appends an entry as a later release might.
type laterFacts struct{ store.Entry }

func (*laterFacts) Encoder() codec.Encoder { return nil }

func (l *laterFacts) Emit(kind store.Kind, body codec.Encoder) { l.Add(kind, body) }

func (n *node) openStore() *store.Store {
	stored, err := store.Open(store.Options{FS: n.files, Directory: "/data", SegmentSize: n.options.SegmentSize, Random: rand.Reader, Logger: n.options.Logger})
	must(n.t, err)
	return stored
}

// Such a checkpoint would hide the fact from the upgraded node.
func TestAFollowerTakesNoCheckpointPastAFactThatItCannotApply(t *testing.T) {
	n := unopened(t, copyKept(t, firstFormat+"/founder"))
	stored := n.openStore()
	defer stored.Close()
	follower, err := sequencer.Start(sequencer.Options{
		Store: stored, Machine: state.New(), Committed: func(store.Fact, int64) error { return nil },
		SegmentSize: n.options.SegmentSize, Clock: n.clock, Logger: n.options.Logger,
	})
	must(t, err)
	defer follower.Abandon()
	var later laterFacts
	later.Begin(store.Stamp{Term: 2, Index: stored.LastCommitted().Index + 1, Ahead: 1}, 0)
	later.Emit(200, nil)
	must(t, stored.Append(&later.Entry))
	equal(t, "whether the entry is refused", sequencer.Host{Sequencer: follower}.Commit(&later.Entry) != nil, true)
	equal(t, "whether a checkpoint is refused", follower.Checkpoint() != nil, true)
}

func TestFactsOfALaterReleaseStopTheStart(t *testing.T) {
	for cause, emit := range map[string]func(state.Emitter){
		"a fact of kind 200, which only a newer TwinMQ knows": func(out state.Emitter) { out.Emit(200, nil) },
		"its fields do not match its length": func(out state.Emitter) {
			out.Emit(state.KindGroupDeleted, out.Encoder().Text("group").Bool(true))
		},
		// Without the later setting, the messages that it keeps would expire.
		`topic new has a setting that only a newer TwinMQ knows: illegal setting: "a.later.one"`: func(out state.Emitter) {
			state.PutTopic(out, &state.Descriptor{Name: "new", Settings: map[string]string{"a.later.one": "1", "retention.ms": "-1"}})
		},
	} {
		n := newNode(t, broker.Options{})
		n.stop()
		stored := n.openStore()
		last, _, err := stored.Recover(func(store.Fact, int64) error { return nil })
		must(t, err)
		var later laterFacts
		last.Index++
		later.Begin(last, 0)
		emit(&later)
		must(t, stored.Append(&later.Entry))
		must(t, stored.Close())
		n.expectRefusalToStart(cause)
	}
}
