// Package filter decides which messages a subscription wants, by their tag or by RocketMQ's SQL92.
//
// A Filter never changes once it is parsed, so any goroutine may use it, and matching allocates nothing.
// SQL92 gives RocketMQ's verdict on every message, oddities included: a group that moves between the
// two brokers must get the same messages from both.
package filter

import (
	"fmt"
	"slices"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// MaxLength bounds an expression, in bytes.
	MaxLength = 64 << 10
	// MaxDepth bounds how deeply SQL92 nests. A run of ANDs or of ORs is one level, however long.
	MaxDepth = 256
)

// Filter selects messages. A nil *Filter selects all.
type Filter struct {
	condition *node
	// masks holds the TagMask of each tag that a match can have, or is nil if it can have any.
	masks     []uint64
	canonical string
}

func newFilter(condition *node, canonical string) *Filter {
	masks := condition.tagMasks()
	slices.Sort(masks)
	return &Filter{condition: condition, masks: slices.Compact(masks), canonical: canonical}
}

func checkLength(expression string) error {
	if len(expression) > MaxLength {
		return fmt.Errorf("the expression has %d bytes, and may have %d", len(expression), MaxLength)
	}
	return nil
}

// MayMatch reports false only if no message of a batch with that tag mask can match.
func (f *Filter) MayMatch(tagMask uint64) bool {
	if f == nil || f.masks == nil {
		return true
	}
	for _, mask := range f.masks {
		if tagMask&mask == mask {
			return true
		}
	}
	return false
}

// Matches reports whether a message with those properties is wanted.
func (f *Filter) Matches(properties rocketmq.Properties) bool {
	return f == nil || f.condition.evaluate(properties).kind == kindTrue
}

// String returns "tag=" or "sql=" and the expression, or nothing for nil. Spacing, comments, the case of
// keywords, needless parentheses and the order of a list make no difference to it.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.canonical
}

// EquatedNames returns the first two properties that are compared by = or <>, or nothing. That is legal,
// but more often a text that has lost its quotes.
func (f *Filter) EquatedNames() (left, right string) {
	if f == nil {
		return "", ""
	}
	return f.condition.equatedNames()
}

func (n *node) equatedNames() (left, right string) {
	if (n.operator == operatorEqual || n.operator == operatorNotEqual) &&
		n.operands[0].operator == operatorProperty && n.operands[1].operator == operatorProperty {
		return n.operands[0].name, n.operands[1].name
	}
	for _, operand := range n.operands {
		if left, right = operand.equatedNames(); left != "" {
			break
		}
	}
	return left, right
}
