package keyindex

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/twinmq/twinmq/internal/vfs"
)

// A run is blocks of 4 KiB. Each starts with magic, format version, the run's number, the block's
// number and a checksum, padded to an entry's size; sorted entries fill the rest.
const (
	magic           = "TMQI"
	formatVersion   = 1
	entrySize       = 32
	blockSize       = 4096
	entriesPerBlock = blockSize/entrySize - 1
	checksumAt      = entrySize - 4
	blocksPerWrite  = 64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged marks a run that is missing or does not match its checksums. Rebuild replaces it.
var ErrDamaged = errors.New("the key index is damaged")

// summary is what a checkpoint keeps of a run.
type summary struct {
	Number           uint32
	Count            int64
	MinKey, MaxKey   uint64
	MinTime, MaxTime int64
}

type run struct {
	summary
	// fences hold the first key of each block that a search has read, plus one.
	fences     []atomic.Uint64
	fencesOnce sync.Once
}

func (r *run) blocks() int64 { return (r.Count + entriesPerBlock - 1) / entriesPerBlock }

func appendBlockHeader(to []byte, number uint32, block int64) []byte {
	to = binary.BigEndian.AppendUint32(append(to, magic...), formatVersion)
	to = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(to, number), uint64(block))
	return append(to, make([]byte, entrySize-20)...)
}

// block is one block of a run, read and verified.
type block struct {
	bytes   [blockSize]byte
	entries []Entry
	storage [entriesPerBlock]Entry
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func getBlock() *block {
	pooled, _ := blocks.Get().(*block)
	return pooled
}

func (t *Table) readBlock(r *run, number int64, into *block) error {
	path := func() string { return t.directory.Path(r.Number) }
	handle, err := t.open.Acquire(r.Number, func() (vfs.File, error) { return t.files.Open(path()) })
	count := min(r.Count-number*entriesPerBlock, entriesPerBlock)
	raw := into.bytes[:(1+count)*entrySize]
	if err == nil {
		_, err = handle.ReadAt(raw, number*blockSize)
		handle.Release()
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %s is missing or too short", ErrDamaged, path())
	} else if err != nil {
		return err
	}
	var header [entrySize]byte
	if !bytes.Equal(raw[:checksumAt], appendBlockHeader(header[:0], r.Number, number)[:checksumAt]) ||
		binary.BigEndian.Uint32(raw[checksumAt:]) != crc32.Checksum(raw[entrySize:], castagnoli) {
		return fmt.Errorf("%w: %s, byte %d", ErrDamaged, path(), number*blockSize)
	}
	into.entries = into.storage[:count]
	for index := range into.entries {
		field := func(at int) uint64 { return binary.BigEndian.Uint64(raw[(1+index)*entrySize+8*at:]) }
		into.entries[index] = Entry{Key: field(0), Time: int64(field(1)), Queue: field(2), Offset: int64(field(3))}
	}
	return nil
}

// countBefore returns how many of a run's entries lie below a bound, or at it too if inclusive.
func (t *Table) countBefore(r *run, bound Entry, inclusive bool, scratch *block) (count int64, err error) {
	r.fencesOnce.Do(func() { r.fences = make([]atomic.Uint64, r.blocks()) })
	past := func(entry Entry) bool {
		order := Compare(entry, bound)
		return order > 0 || order == 0 && !inclusive
	}
	after := int64(sort.Search(int(r.blocks()), func(number int) bool {
		if fence := r.fences[number].Load(); fence != 0 && fence-1 != bound.Key {
			return fence-1 > bound.Key
		}
		if err == nil {
			err = t.readBlock(r, int64(number), scratch)
		}
		if err != nil {
			return true
		}
		r.fences[number].Store(scratch.entries[0].Key + 1)
		return past(scratch.entries[0])
	}))
	if err != nil || after == 0 {
		return 0, err
	}
	err = t.readBlock(r, after-1, scratch)
	within := sort.Search(len(scratch.entries), func(index int) bool { return past(scratch.entries[index]) })
	return (after-1)*entriesPerBlock + int64(within), err
}

// appendRange adds a run's entries within a span to found: the first or last limit of them.
func (t *Table) appendRange(found []Entry, r *run, span Span) ([]Entry, error) {
	oneKey := span.From.Key == span.To.Key
	if r.MaxKey < span.From.Key || r.MinKey > span.To.Key || oneKey && (r.MaxTime < span.From.Time || r.MinTime > span.To.Time) {
		return found, nil
	}
	scratch := getBlock()
	defer blocks.Put(scratch)
	from, err := t.countBefore(r, span.From, false, scratch)
	if err != nil {
		return nil, err
	}
	to, err := t.countBefore(r, span.To, true, scratch)
	if span.Last {
		from = max(from, to-int64(span.Limit))
	}
	for to = min(to, from+int64(span.Limit)); err == nil && from < to; {
		if err = t.readBlock(r, from/entriesPerBlock, scratch); err == nil {
			part := scratch.entries[from%entriesPerBlock:]
			part = part[:min(int64(len(part)), to-from)]
			found, from = append(found, part...), from+int64(len(part))
		}
	}
	return found, err
}

// runWriter writes entries that are given in order. A run with none has no file.
type runWriter struct {
	table   *Table
	file    vfs.File
	summary summary
	pending []byte
	written int64
}

func (w *runWriter) add(entry Entry) (err error) {
	if w.file == nil {
		if w.file, w.summary.Number, err = w.table.directory.Create(); err != nil {
			return err
		}
		w.summary.MinKey, w.summary.MinTime, w.summary.MaxTime = entry.Key, entry.Time, entry.Time
	}
	if w.summary.Count%entriesPerBlock == 0 {
		if len(w.pending) >= blocksPerWrite*blockSize {
			if err := w.flush(); err != nil {
				return err
			}
		}
		w.pending = appendBlockHeader(w.pending, w.summary.Number, w.summary.Count/entriesPerBlock)
	}
	for _, field := range [...]uint64{entry.Key, uint64(entry.Time), entry.Queue, uint64(entry.Offset)} {
		w.pending = binary.BigEndian.AppendUint64(w.pending, field)
	}
	w.summary.Count++
	w.summary.MaxKey = entry.Key
	w.summary.MinTime, w.summary.MaxTime = min(w.summary.MinTime, entry.Time), max(w.summary.MaxTime, entry.Time)
	return nil
}

func (w *runWriter) flush() error {
	for at := 0; at < len(w.pending); at += blockSize {
		entries := w.pending[at+entrySize : min(at+blockSize, len(w.pending))]
		binary.BigEndian.PutUint32(w.pending[at+checksumAt:], crc32.Checksum(entries, castagnoli))
	}
	_, err := w.file.WriteAt(w.pending, w.written)
	w.written, w.pending = w.written+int64(len(w.pending)), w.pending[:0]
	return err
}

// finish returns the run as a list, which is empty if nothing was added. It passes on an earlier error.
func (w *runWriter) finish(err error) ([]*run, error) {
	if w.file == nil {
		return nil, err
	}
	if err == nil {
		err = w.flush()
	}
	if err = errors.Join(err, w.file.Close()); err != nil {
		w.table.directory.Discard(w.summary.Number)
		return nil, err
	}
	return []*run{{summary: w.summary}}, nil
}
