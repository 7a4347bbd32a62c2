package keyindex

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	chunkEntries = 1 << 11
	bucketBits   = 14
)

// memtable is entries in the order of their arrival, chained by key. It grows by chunks, so adding
// never copies, and a copy of the struct goes on seeing the entries that it counts.
type memtable struct {
	chunks []*chunk
	count  int
	// heads hold, for each bucket, one more than the number of its newest entry.
	heads *[1 << bucketBits]int32
}

type chunk struct {
	entries [chunkEntries]Entry
	older   [chunkEntries]int32
	// minKey spares a search for near timers the chunks that hold only hashes and far ones.
	minKey atomic.Uint64
}

func bucket(key uint64) uint64 {
	const oddMultiplier = 0x9E3779B97F4A7C15
	return key * oddMultiplier >> (64 - bucketBits)
}

func (m *memtable) add(entry Entry) {
	if m.heads == nil {
		m.heads = new([1 << bucketBits]int32)
	}
	slot := m.count % chunkEntries
	if slot == 0 {
		m.chunks = append(m.chunks, new(chunk))
	}
	last, head := m.chunks[len(m.chunks)-1], &m.heads[bucket(entry.Key)]
	if m.count++; slot == 0 || entry.Key < last.minKey.Load() {
		last.minKey.Store(entry.Key)
	}
	last.entries[slot], last.older[slot], *head = entry, *head, int32(m.count)
}

func (m *memtable) at(number int) *Entry {
	return &m.chunks[number/chunkEntries].entries[number%chunkEntries]
}

func (m *memtable) appendRange(found []Entry, span Span) []Entry {
	if m.count == 0 {
		return found
	}
	if span.From.Key != span.To.Key {
		for number, searched := range m.chunks {
			if searched.minKey.Load() > span.To.Key {
				continue
			}
			for index := range min(chunkEntries, m.count-number*chunkEntries) {
				if entry := &searched.entries[index]; entry.Key <= span.To.Key && span.holds(entry) {
					found = append(found, *entry)
				}
			}
		}
		return found
	}
	for number := int(m.heads[bucket(span.From.Key)]) - 1; number >= 0; {
		if entry := m.at(number); span.holds(entry) {
			found = append(found, *entry)
		}
		number = int(m.chunks[number/chunkEntries].older[number%chunkEntries]) - 1
	}
	return found
}

func (m *memtable) sorted() []Entry {
	entries := make([]Entry, 0, m.count)
	for _, source := range m.chunks {
		entries = append(entries, source.entries[:min(chunkEntries, m.count-len(entries))]...)
	}
	sortByPiles(entries, make([]Entry, m.count))
	return entries
}

// sortByPiles deals the entries out by where their keys lie in the range of all, and then sorts each
// pile likewise. Hashes and due times both spread well, so two or three rounds replace a full sort.
func sortByPiles(entries, scratch []Entry) {
	const pileBits, fewEntries = 8, 32
	least, most := uint64(math.MaxUint64), uint64(0)
	for index := range entries {
		least, most = min(least, entries[index].Key), max(most, entries[index].Key)
	}
	if len(entries) <= fewEntries || least == most {
		slices.SortFunc(entries, Compare)
		return
	}
	shift := max(bits.Len64(most-least)-pileBits, 0)
	var ends [1 << pileBits]int
	for index := range entries {
		ends[(entries[index].Key-least)>>shift]++
	}
	start := 0
	for pile, count := range ends {
		ends[pile], start = start, start+count
	}
	for _, entry := range entries {
		end := &ends[(entry.Key-least)>>shift]
		scratch[*end] = entry
		*end++
	}
	copy(entries, scratch)
	start = 0
	for _, end := range ends {
		if end-start > 1 {
			sortByPiles(entries[start:end], scratch[start:end])
		}
		start = end
	}
}
