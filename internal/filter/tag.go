package filter

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/twinmq/twinmq/internal/property"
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

// ParseTags reads "a || b" as RocketMQ does. It returns nil for "*" and for a blank expression.
func ParseTags(expression string) (*Filter, error) {
	if err := checkLength(expression); err != nil {
		return nil, err
	}
	if expression = strings.TrimFunc(expression, isPadding); expression == "" || expression == "*" {
		return nil, nil
	}
	var tags [][]byte
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = strings.TrimFunc(tag, isPadding); tag != "" {
			tags = append(tags, []byte(tag))
		}
	}
	if len(tags) == 0 {
		return nil, fmt.Errorf("%.40q names no tag", expression)
	}
	tags = sortedSet(tags)
	in := &node{operator: operatorIn, operands: []*node{{operator: operatorProperty, name: property.Tag}}, texts: tags}
	return newFilter(in, canonicalTags(tags)), nil
}

// canonicalTags keeps a tag's last "|" apart from the separator, where it would pass to the next tag.
func canonicalTags(tags [][]byte) string {
	spelled := make([]string, len(tags))
	for index, tag := range tags {
		if spelled[index] = string(tag); bytes.HasSuffix(tag, []byte("|")) {
			spelled[index] += " "
		}
	}
	return "tag=" + strings.Join(spelled, "||")
}

// isPadding reports whether Java's String.trim removes a character. It leaves Unicode's other spaces.
func isPadding(character rune) bool { return character <= ' ' }

func sortedSet(texts [][]byte) [][]byte {
	slices.SortFunc(texts, bytes.Compare)
	return slices.CompactFunc(texts, bytes.Equal)
}

// tagMasks returns the masks of the only tags with which a condition can be true, or nil if it cannot tell.
func (n *node) tagMasks() (masks []uint64) {
	switch n.operator {
	case operatorIn:
		if n.operands[0].name == property.Tag {
			for _, tag := range n.texts {
				masks = append(masks, TagMask(tag))
			}
		}
	case operatorEqual:
		for index, operand := range n.operands {
			if other := n.operands[1-index].literal; operand.name == property.Tag && other.kind == kindText {
				return []uint64{TagMask(other.text)}
			}
		}
	case operatorAnd:
		for _, operand := range n.operands {
			if own := operand.tagMasks(); own != nil && (masks == nil || len(own) < len(masks)) {
				masks = own
			}
		}
	case operatorOr:
		for _, operand := range n.operands {
			own := operand.tagMasks()
			if own == nil {
				return nil
			}
			masks = append(masks, own...)
		}
	}
	return masks
}
