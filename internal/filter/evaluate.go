package filter

import (
	"bytes"
	"slices"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// evaluate goes from left to right and no further than it must. That order is part of the verdict,
// because a failure counts only if it is reached.
func (n *node) evaluate(properties rocketmq.Properties) value {
	switch n.operator {
	case operatorLiteral:
		return n.literal
	case operatorProperty:
		return lookUp(properties, n.name)
	case operatorMinus:
		return n.operands[0].evaluate(properties).negated()
	}
	return value{kind: n.test(properties)}
}

// lookUp passes over empty values, as Java does when it reads properties.
func lookUp(properties rocketmq.Properties, name string) (found value) {
	for candidate, text := range properties.All() {
		if len(text) > 0 && string(candidate) == name {
			found = value{kind: kindText, text: text}
		}
	}
	return found
}

// test returns kindTrue, kindFalse, kindNull or kindFailure.
func (n *node) test(properties rocketmq.Properties) kind {
	switch n.operator {
	case operatorLiteral:
		return n.literal.kind
	case operatorProperty:
		// No text is true by itself, not even "true".
		if lookUp(properties, n.name).kind == kindNull {
			return kindNull
		}
		return kindFalse
	case operatorOr:
		return n.junction(properties, kindTrue)
	case operatorAnd:
		return n.junction(properties, kindFalse)
	case operatorNot:
		return n.operands[0].test(properties).not()
	}
	if n.operator >= operatorContains && len(n.texts[0]) == 0 {
		return kindFalse
	}
	subject := n.operands[0].evaluate(properties)
	if subject.kind == kindFailure {
		return kindFailure
	}
	return n.testSubject(subject, properties)
}

// junction stops at the first operand that is decisive, or fails.
func (n *node) junction(properties rocketmq.Properties, decisive kind) kind {
	result := decisive.not()
	for _, operand := range n.operands {
		switch verdict := operand.test(properties); verdict {
		case decisive, kindFailure:
			return verdict
		case kindNull:
			result = kindNull
		}
	}
	return result
}

func (n *node) testSubject(subject value, properties rocketmq.Properties) kind {
	switch n.operator {
	case operatorIsNull:
		return truth(subject.kind == kindNull)
	case operatorIsNotNull:
		return truth(subject.kind != kindNull)
	case operatorEqual:
		return equal(subject, n.operands[1].evaluate(properties))
	case operatorNotEqual:
		return equal(subject, n.operands[1].evaluate(properties)).not()
	}
	switch {
	case n.operator >= operatorContains:
		return truth(subject.kind == kindText && n.search(subject.text))
	case subject.kind == kindNull:
		return kindNull
	}
	switch n.operator {
	case operatorIn, operatorNotIn:
		_, found := slices.BinarySearchFunc(n.texts, subject.text, bytes.Compare)
		return truth(found == (n.operator == operatorIn))
	case operatorBetween:
		return n.between(subject, properties)
	case operatorNotBetween:
		return n.between(subject, properties).not()
	}
	return order(n.operator, subject, n.operands[1].evaluate(properties))
}

func (n *node) between(subject value, properties rocketmq.Properties) kind {
	low := order(operatorAtLeast, subject, n.operands[1].evaluate(properties))
	if low == kindFalse || low == kindFailure {
		return low
	}
	if high := order(operatorAtMost, subject, n.operands[2].evaluate(properties)); high != kindTrue {
		return high
	}
	return low
}

func (n *node) search(text []byte) bool {
	switch n.operator {
	case operatorContains, operatorNotContains:
		return bytes.Contains(text, n.texts[0]) == (n.operator == operatorContains)
	case operatorStartsWith, operatorNotStartsWith:
		return bytes.HasPrefix(text, n.texts[0]) == (n.operator == operatorStartsWith)
	}
	return bytes.HasSuffix(text, n.texts[0]) == (n.operator == operatorEndsWith)
}

// equal is not symmetric, because RocketMQ's is not. Its left side is never a failure.
func equal(left, right value) kind {
	switch {
	case right.kind == kindFailure:
		return kindFailure
	case right.kind == kindNull:
		return truth(left.kind == kindNull)
	case left.kind == kindNull:
		return kindNull
	case left.kind == kindText && right.kind == kindText:
		return truth(bytes.Equal(left.text, right.text))
	case left.kind == kindText && right.isTruth():
		return truth(truth(bytes.EqualFold(left.text, []byte("true"))) == right.kind)
	case left.isTruth() && right.kind == kindText:
		return kindFailure
	case left.isTruth() || right.isTruth():
		return truth(left.kind == right.kind)
	}
	return order(operatorEqual, left, right)
}

// order compares numbers. It reads a text as the type of the other side, and two texts as doubles.
func order(operation operator, left, right value) kind {
	switch {
	case right.kind == kindNull || right.kind == kindFailure:
		return right.kind
	case left.kind == kindText && right.kind == kindText:
		left, right = parseDouble(left.text), parseDouble(right.text)
	case left.kind == kindText:
		left = parseNumber(left.text, right.kind)
	case right.kind == kindText:
		right = parseNumber(right.text, left.kind)
	}
	if !left.isNumber() || !right.isNumber() {
		return kindFailure
	}
	sign := compareNumbers(left, right)
	switch operation {
	case operatorLess:
		return truth(sign < 0)
	case operatorAtMost:
		return truth(sign <= 0)
	case operatorGreater:
		return truth(sign > 0)
	case operatorAtLeast:
		return truth(sign >= 0)
	}
	return truth(sign == 0)
}
