package timer

import (
	"maps"
	"math"
	"math/bits"

	"github.com/twinmq/twinmq/internal/broker/codec"
)

// A chunk is small, so that one far timer among many near ones keeps little alive.
const chunkWords, chunkBits = 8, 8 * 64

// Bitmap is a set of offsets. The zero value is empty.
type Bitmap struct {
	chunks map[int64][chunkWords]uint64
	count  int64
}

// Len is the number of offsets in the set.
func (b *Bitmap) Len() int64 { return b.count }

// Has reports whether an offset is in the set.
func (b *Bitmap) Has(offset int64) bool {
	return offset >= 0 && b.chunks[offset/chunkBits][offset%chunkBits/64]&(1<<(offset%64)) != 0
}

// Set puts an offset, which is not negative, into the set or takes it out.
func (b *Bitmap) Set(offset int64, present bool) {
	if b.Has(offset) == present {
		return
	}
	chunk := b.chunks[offset/chunkBits]
	chunk[offset%chunkBits/64] ^= 1 << (offset % 64)
	if b.count--; present {
		b.count += 2
	}
	b.put(offset/chunkBits, chunk)
}

func (b *Bitmap) put(number int64, chunk [chunkWords]uint64) {
	switch {
	case chunk == [chunkWords]uint64{}:
		delete(b.chunks, number)
	case b.chunks == nil:
		b.chunks = map[int64][chunkWords]uint64{number: chunk}
	default:
		b.chunks[number] = chunk
	}
}

// Count returns how many offsets from one up to another are in the set.
func (b *Bitmap) Count(from, to int64) (count int64) {
	within := func(number int64, chunk [chunkWords]uint64) {
		for index, word := range chunk {
			first := number*chunkBits + int64(index)*64
			below := func(bound int64) uint64 { return 1<<min(max(bound-first, 0), 64) - 1 }
			count += int64(bits.OnesCount64(word & below(to) &^ below(from)))
		}
	}
	if (to-from)/chunkBits > int64(len(b.chunks)) {
		for number, chunk := range b.chunks {
			within(number, chunk)
		}
		return count
	}
	for number := from / chunkBits; number*chunkBits < to; number++ {
		within(number, b.chunks[number])
	}
	return count
}

// Lowest returns the least offset, or math.MaxInt64 if there is none.
func (b *Bitmap) Lowest() int64 {
	lowest := int64(math.MaxInt64)
	for number := range b.chunks {
		lowest = min(lowest, number)
	}
	for index, word := range b.chunks[lowest] {
		if word != 0 {
			return lowest*chunkBits + int64(index*64+bits.TrailingZeros64(word))
		}
	}
	return lowest
}

// Clone returns a copy that shares nothing.
func (b *Bitmap) Clone() Bitmap { return Bitmap{chunks: maps.Clone(b.chunks), count: b.count} }

// Encode adds the set to a fact.
func (b *Bitmap) Encode(body codec.Encoder) codec.Encoder {
	body = body.Count(len(b.chunks))
	for number, chunk := range b.chunks {
		body = body.Uint(uint64(number))
		for _, word := range chunk {
			body = body.Uint(word)
		}
	}
	return body
}

// DecodeBitmap undoes Encode.
func DecodeBitmap(in *codec.Decoder) (b Bitmap) {
	for range in.Count() {
		var chunk [chunkWords]uint64
		number := int64(in.Uint())
		for index := range chunk {
			chunk[index] = in.Uint()
			b.count += int64(bits.OnesCount64(chunk[index]))
		}
		b.put(number, chunk)
	}
	return b
}
