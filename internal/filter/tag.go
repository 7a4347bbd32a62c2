// Package filter decides which messages a subscription wants.
package filter

import (
	"hash/crc32"
	"slices"
	"strings"
)

// TagMask returns a tag's two bits. A batch's mask is the union over its messages, and is stored, so
// this function must never change.
func TagMask(tag []byte) uint64 {
	if len(tag) == 0 {
		return 0
	}
	// Multiplying spreads tags that differ in one character, which a CRC alone keeps in step.
	const oddMultiplier = 0x9E3779B97F4A7C15
	hash := uint64(crc32.Checksum(tag, castagnoli)) * oddMultiplier
	return 1<<(hash>>58) | 1<<(hash>>52&63)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Tags matches messages that have one of a set of tags. A nil *Tags matches every message.
type Tags struct {
	names []string
	masks []uint64
}

// ParseTags reads "*" or "a || b" as RocketMQ does. It reports false if the expression names no tag
// although it is not blank.
func ParseTags(expression string) (tags *Tags, valid bool) {
	if expression = strings.TrimSpace(expression); expression == "" || expression == "*" {
		return nil, true
	}
	tags = &Tags{}
	for name := range strings.SplitSeq(expression, "||") {
		if name = strings.TrimSpace(name); name != "" {
			tags.names, tags.masks = append(tags.names, name), append(tags.masks, TagMask([]byte(name)))
		}
	}
	return tags, len(tags.names) > 0
}

// MayMatch reports false only if no message of a batch with that mask can match.
func (t *Tags) MayMatch(batchMask uint64) bool {
	return t == nil || slices.ContainsFunc(t.masks, func(mask uint64) bool { return batchMask&mask == mask })
}

// Matches reports whether a message with that tag is wanted.
func (t *Tags) Matches(tag []byte) bool {
	return t == nil || slices.ContainsFunc(t.names, func(name string) bool { return name == string(tag) })
}
