package store

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

const (
	kindNote     Kind = 16
	firstSegment      = "/data/commitlog/00000000000000000000"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recovered opens a store, and returns the notes that it replayed.
func recovered(files vfs.FS, directory string) (s *Store, notes []string, err error) {
	s, err = Open(Options{FS: files, Directory: directory, SegmentSize: 64 << 10, Random: rand.Reader, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, nil, err
	}
	_, _, err = s.Recover(func(fact Fact, _ int64) error {
		if fact.Kind == kindNote {
			notes = append(notes, string(fact.Body))
		}
		return nil
	})
	return s, notes, err
}

func write(t testing.TB, s *Store, fill func(*Entry)) {
	var entry Entry
	entry.Begin(Stamp{Term: 1, Index: s.committed.Index + 1}, 0)
	defer entry.Release()
	fill(&entry)
	must(t, s.Append(&entry))
	must(t, s.Commit(&entry, func(Fact, int64) error { return nil }))
}

func withNotes(t testing.TB, notes ...string) (*memfs.FS, *Store) {
	files := memfs.New()
	files.SetCapacity(1 << 20)
	s, _, err := recovered(files, "/data")
	must(t, err)
	for _, note := range notes {
		write(t, s, func(entry *Entry) { entry.Add(kindNote, []byte(note)) })
	}
	return files, s
}

func rewrite(t testing.TB, files vfs.FS, path string, change func([]byte)) {
	content, err := vfs.ReadFile(files, path)
	must(t, err)
	change(content)
	must(t, vfs.Replace(files, path, content))
}

// Even if the disk brings the old bytes back, the third entry follows a second that is gone.
func TestStaleTailCannotComeBack(t *testing.T) {
	files, _ := withNotes(t, "first", "stale", "third")
	old, err := vfs.ReadFile(files, firstSegment)
	must(t, err)
	files = files.AfterKill()
	second := bytes.Index(old, []byte("stale"))
	rewrite(t, files, firstSegment, func(content []byte) { content[second] = 0 })
	s, _, err := recovered(files, "/data")
	must(t, err)
	write(t, s, func(entry *Entry) { entry.Add(kindNote, []byte("fresh")) })

	files = files.AfterKill()
	rewrite(t, files, firstSegment, func(content []byte) { copy(content[second+len("stale"):], old[second+len("stale"):]) })
	if _, notes, err := recovered(files, "/data"); err != nil || !slices.Equal(notes, []string{"first", "fresh"}) {
		t.Fatalf("recovered %q and %v", notes, err)
	}
}

func TestUnknownFormatVersionsStopTheStart(t *testing.T) {
	for path, change := range map[string]func([]byte){
		firstSegment: func(content []byte) {
			content[7] = 9
			binary.BigEndian.PutUint32(content[24:], crc32.Checksum(content[:24], castagnoli))
		},
		"/data/checkpoint/00000000000000000000": func(content []byte) {
			content[11] = 9
			binary.BigEndian.PutUint32(content[4:], crc32.Checksum(content[8:], castagnoli))
		},
	} {
		files, s := withNotes(t, "first")
		must(t, s.Publish(s.Capture(nil, true)))
		must(t, s.Close())
		rewrite(t, files, path, change)
		if _, _, err := recovered(files, "/data"); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "version 9") {
			t.Errorf("with a newer %s the error is %v", path, err)
		}
	}
}

// On the real filesystem: attached payloads, the mapping while hot, and pread after a restart.
func TestBatchesOfEverySizeReadBack(t *testing.T) {
	directory := t.TempDir()
	s, _, err := recovered(vfs.System, directory)
	must(t, err)
	var want []byte
	offset := int64(0)
	for _, sizes := range [][]int{{0, 100}, {20_000, 1, 20_000}, {200_000}, {5}} {
		write(t, s, func(entry *Entry) {
			for _, size := range sizes {
				owner := buffer.Get(0)
				_, _ = rand.Read(owner.Extend(kafka.BatchHeaderSize + size))
				kafka.Batch(owner.Bytes).Seal(kafka.BatchHeader{BaseOffset: offset, LeaderEpoch: 1, Span: 1})
				entry.AddBatch(3, offset, &Batch{Records: owner.Bytes, Envelope: []byte("envelope"), Owner: owner})
				want, offset = append(want, owner.Bytes...), offset+1
				owner.Release()
			}
		})
	}
	for range 2 {
		got, queue := buffer.Get(0), s.Queue(3)
		must(t, queue.Scan(0, func(location Location) (bool, error) {
			batch, err := queue.Load(location, got)
			return string(batch.Envelope) == "envelope", err
		}))
		if !bytes.Equal(got.Bytes, want) {
			t.Fatalf("read %d bytes that differ from the %d written", len(got.Bytes), len(want))
		}
		must(t, s.Close())
		s, _, err = recovered(vfs.System, directory)
		must(t, err)
	}
	must(t, s.Close())
}

// Whatever overwrites the log or the checkpoint, a start refuses or replays a prefix.
func FuzzRecover(f *testing.F) {
	f.Add(false, uint16(90), []byte("TMQE"))
	f.Add(false, uint16(160), []byte{0xFF, 0xFF})
	f.Add(true, uint16(20), []byte{1})
	f.Fuzz(func(t *testing.T, inCheckpoint bool, at uint16, damage []byte) {
		want := []string{"first", "second", "third"}
		files, s := withNotes(t, want[0])
		must(t, s.Publish(s.Capture([][]byte{AppendFact(nil, kindNote, []byte(want[0]))}, false)))
		for _, note := range want[1:] {
			write(t, s, func(entry *Entry) { entry.Add(kindNote, []byte(note)) })
		}
		files = files.AfterKill()
		path := map[bool]string{false: firstSegment, true: "/data/checkpoint/00000000000000000000"}[inCheckpoint]
		rewrite(t, files, path, func(content []byte) { copy(content[int(at)%min(len(content), 400):], damage) })
		if _, notes, err := recovered(files, "/data"); err == nil && (len(notes) == 0 || !slices.Equal(notes, want[:len(notes)])) {
			t.Fatalf("recovered %q", notes)
		}
	})
}

func FuzzFacts(f *testing.F) {
	f.Add(AppendFact(AppendFact(nil, KindDrop, make([]byte, 8)), KindBatch, make([]byte, 100)))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var again []byte
		err := eachFact(encoded, nil, func(fact Fact, at, size int) error {
			if fact.Kind == KindBatch {
				queue, _ := indexEntry(fact, Stamp{}, 0, size)
				_, _ = splitBatch(fact.Body, queue)
			}
			again = AppendFact(again, fact.Kind, encoded[at:at+size])
			return nil
		})
		if err == nil && !bytes.Equal(again, encoded) {
			t.Fatalf("the facts of %x encode as %x", encoded, again)
		}
	})
}
