package commitlog

import "hash/crc32"

// Piece is a part of an entry.
type Piece struct {
	Bytes []byte
	// If Summed is set, these bytes are known to take a CRC-32C from Before to After, and are not read
	// again. A producer's own checksum then guards its records all the way to the disk.
	Summed        bool
	Before, After uint32
}

// Extend returns the checksum of what gave sum, followed by the piece. A CRC is linear, so two runs
// over the same bytes end as far apart as their starts would after that many zeros.
func (p Piece) Extend(sum uint32) uint32 {
	if !p.Summed {
		return crc32.Update(sum, castagnoli, p.Bytes)
	}
	apart := sum ^ p.Before
	for place, length := 0, len(p.Bytes); length > 0; place, length = place+1, length>>8 {
		apart = multiply(apart, zeroFactors[place][length&0xFF])
	}
	return apart ^ p.After
}

// zeroFactors[place][digit] is what digit<<(8*place) zero bytes multiply a CRC by.
var zeroFactors = func() (factors [4][256]uint32) {
	const one = 1 << 31 // bits are reflected
	step := uint32(one >> 8)
	for place := range factors {
		factor := uint32(one)
		for digit := range factors[place] {
			factors[place][digit], factor = factor, multiply(factor, step)
		}
		step = factor
	}
	return factors
}()

// multiply returns the product of two polynomials modulo Castagnoli's.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
