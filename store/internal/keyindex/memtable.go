package keyindex

import (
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

// sorted deals the entries out by their keys' top bits first. Most keys are hashes, which leaves a
// few entries to each pile, and a fraction of a full sort's work.
func (m *memtable) sorted() []Entry {
	shift := 64 - min(bits.Len(uint(m.count)), 16)
	ends := make([]int32, 1<<(64-shift))
	for number := range m.count {
		ends[m.at(number).Key>>shift]++
	}
	var start int32
	for pile, count := range ends {
		ends[pile], start = start, start+count
	}
	sorted := make([]Entry, m.count)
	for number := range m.count {
		entry := m.at(number)
		sorted[ends[entry.Key>>shift]] = *entry
		ends[entry.Key>>shift]++
	}
	start = 0
	for _, end := range ends {
		slices.SortFunc(sorted[start:end], Compare)
		start = end
	}
	return sorted
}
