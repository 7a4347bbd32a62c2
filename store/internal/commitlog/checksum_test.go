package commitlog

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestKnownChecksumExtendsLikeItsBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, data := rand.New(source), make([]byte, 1<<24+1)
	_, _ = source.Read(data)
	lengths := []int{0, 1, 255, 256, 1 << 16, len(data)}
	for range 200 {
		lengths = append(lengths, random.IntN(1<<random.IntN(20)))
	}
	for _, length := range lengths {
		piece, sum := Piece{Bytes: data[:length], Summed: true, Before: random.Uint32()}, random.Uint32()
		piece.After = crc32.Update(piece.Before, castagnoli, piece.Bytes)
		if got, want := piece.Extend(sum), crc32.Update(sum, castagnoli, piece.Bytes); got != want {
			t.Errorf("over %d bytes: %08x, want %08x", length, got, want)
		}
	}
}
