package rocketmq

import (
	"bytes"
	"iter"
)

// MaxPropertiesSize is the most that a message's properties can hold: their length is an int16.
const MaxPropertiesSize = 32767

const (
	nameEnd  = 0x01
	valueEnd = 0x02
)

// Properties is a message's properties as on the wire: name 0x01 value 0x02, repeated, with no
// escaping. The last 0x02 is optional.
type Properties []byte

// All yields each name and value in order. Like the clients, it passes over a pair with no 0x01.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(p); len(rest) > 0; {
			pair := rest
			if end := bytes.IndexByte(rest, valueEnd); end >= 0 {
				pair, rest = rest[:end], rest[end+1:]
			} else {
				rest = nil
			}
			if split := bytes.IndexByte(pair, nameEnd); split >= 0 && !yield(pair[:split], pair[split+1:]) {
				return
			}
		}
	}
}

// Get returns the value of that name. The last one counts, as it does in the clients' maps.
func (p Properties) Get(name string) (value []byte, found bool) {
	for candidate, candidateValue := range p.All() {
		if string(candidate) == name {
			value, found = candidateValue, true
		}
	}
	return value, found
}

// AppendProperty adds one property. Neither name nor value may hold 0x01 or 0x02.
func AppendProperty[N, V ~string | ~[]byte](p Properties, name N, value V) Properties {
	if len(p) > 0 && p[len(p)-1] != valueEnd {
		p = append(p, valueEnd)
	}
	p = append(append(p, name...), nameEnd)
	return append(append(p, value...), valueEnd)
}
