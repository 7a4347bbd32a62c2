package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
)

// stampSize is the room at the front of a payload for its round and its index in that round.
const stampSize = 8

// poolSize exceeds the window of every Kafka codec, so that reuse does not make random bytes compress.
const poolSize = 16<<20 + 1

// payloads makes each message from its stamp and a slice of one fixed pool. That is a single copy,
// the same on every run, and lets a reader check the bytes without remembering them.
type payloads struct {
	size int
	pool []byte
}

// pools has a maker for each kind of payload. A pool runs past poolSize by the largest message.
var pools = map[string]func() []byte{
	"random": sync.OnceValue(func() []byte {
		pool := make([]byte, poolSize+maxSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(pool) // never fails
		return pool
	}),
	"json": sync.OnceValue(func() (pool []byte) {
		for random := rand.New(rand.NewPCG(0, 0)); len(pool) < poolSize+maxSize; {
			pool = appendOrder(pool, random)
		}
		return pool
	}),
}

func newPayloads(kind string, size int) *payloads { return &payloads{size: size, pool: pools[kind]()} }

func appendOrder(text []byte, random *rand.Rand) []byte {
	statuses := [...]string{"created", "paid", "packed", "shipped", "delivered", "refunded"}
	regions := [...]string{"eu-west", "eu-north", "us-east", "us-west", "ap-south"}
	return fmt.Appendf(text,
		`{"order":%d,"customer":"customer-%d","status":%q,"region":%q,"amount":%d.%02d,"currency":"EUR"}`+"\n",
		random.IntN(1e9), random.IntN(1e5), statuses[random.IntN(len(statuses))], regions[random.IntN(len(regions))],
		random.IntN(1000), random.IntN(100))
}

// fill writes a message's payload to the front of into.
func (p *payloads) fill(into []byte, round, index int) {
	binary.BigEndian.PutUint32(into, uint32(round))
	binary.BigEndian.PutUint32(into[4:], uint32(index))
	copy(into[stampSize:], p.filler(index))
}

func (p *payloads) filler(index int) []byte {
	start := int64(index) * int64(p.size) % poolSize
	return p.pool[start:][:p.size-stampSize]
}

// identify returns the index of an intact payload of the round.
func (p *payloads) identify(payload []byte, round int) (int, error) {
	if len(payload) != p.size {
		return 0, fmt.Errorf("a message arrived with %d bytes instead of %d", len(payload), p.size)
	}
	stamped, index := binary.BigEndian.Uint32(payload), binary.BigEndian.Uint32(payload[4:])
	if stamped != uint32(round) || index >= maxMessages {
		return 0, fmt.Errorf("a message arrived that is not of this round: it starts with %x", payload[:stampSize])
	}
	if !bytes.Equal(payload[stampSize:], p.filler(int(index))) {
		return 0, fmt.Errorf("message %d arrived with altered bytes", index)
	}
	return int(index), nil
}
