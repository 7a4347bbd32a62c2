package filter

import (
	"strconv"
	"strings"
)

// An operator is what a node does. They are listed from the loosest binding to the tightest.
type operator uint8

const (
	operatorOr operator = iota
	operatorAnd

	operatorEqual
	operatorNotEqual
	operatorIsNull
	operatorIsNotNull

	operatorLess
	operatorAtMost
	operatorGreater
	operatorAtLeast
	operatorBetween
	operatorNotBetween
	operatorIn
	operatorNotIn
	operatorContains
	operatorNotContains
	operatorStartsWith
	operatorNotStartsWith
	operatorEndsWith
	operatorNotEndsWith

	operatorNot
	operatorMinus
	operatorLiteral
	operatorProperty
)

var spellings = [...]string{
	operatorOr: "OR", operatorAnd: "AND",
	operatorEqual: "=", operatorNotEqual: "<>", operatorIsNull: "IS NULL", operatorIsNotNull: "IS NOT NULL",
	operatorLess: "<", operatorAtMost: "<=", operatorGreater: ">", operatorAtLeast: ">=",
	operatorBetween: "BETWEEN", operatorNotBetween: "NOT BETWEEN", operatorIn: "IN", operatorNotIn: "NOT IN",
	operatorContains: "CONTAINS", operatorNotContains: "NOT CONTAINS",
	operatorStartsWith: "STARTSWITH", operatorNotStartsWith: "NOT STARTSWITH",
	operatorEndsWith: "ENDSWITH", operatorNotEndsWith: "NOT ENDSWITH",
	operatorNot: "NOT", operatorMinus: "-",
}

// level returns the first of the operators that bind as tightly as this one.
func (o operator) level() operator {
	for _, first := range [...]operator{operatorNot, operatorLess, operatorEqual} {
		if o >= first {
			return first
		}
	}
	return o
}

// node is a part of an expression.
type node struct {
	operator operator
	operands []*node
	name     string   // of a property
	literal  value    // of a literal
	texts    [][]byte // IN's sorted set, or the one text of CONTAINS and its kin
	// start is the byte at which an error about this node points.
	start  int
	height int
}

// isBoolean reports whether a node yields nothing but TRUE, FALSE and NULL.
func (n *node) isBoolean() bool {
	return n.operator <= operatorNot || n.operator == operatorLiteral && n.literal.kind <= kindTrue
}

// write adds the node's canonical form, in parentheses if it binds more loosely than a level.
func (n *node) write(out *strings.Builder, level operator) {
	own := n.operator.level()
	if own < level {
		out.WriteByte('(')
		defer out.WriteByte(')')
	}
	switch n.operator {
	case operatorProperty:
		out.WriteString(n.name)
	case operatorLiteral:
		out.WriteString(n.literal.String())
	case operatorNot, operatorMinus:
		out.WriteString(spellings[n.operator] + " ")
		n.operands[0].write(out, own)
	default:
		n.writeInfix(out, own)
	}
}

func (n *node) writeInfix(out *strings.Builder, level operator) {
	n.operands[0].write(out, level)
	separator := " " + spellings[n.operator]
	if len(n.operands) == 1 {
		out.WriteString(separator)
	}
	for _, operand := range n.operands[1:] {
		out.WriteString(separator + " ")
		operand.write(out, level+1)
		if n.operator == operatorBetween || n.operator == operatorNotBetween {
			separator = " AND"
		}
	}
	quoted := make([]string, len(n.texts))
	for index, text := range n.texts {
		quoted[index] = quote(text)
	}
	if n.operator == operatorIn || n.operator == operatorNotIn {
		out.WriteString(" (" + strings.Join(quoted, ", ") + ")")
	} else if len(quoted) > 0 {
		out.WriteString(" " + quoted[0])
	}
}

func quote(text []byte) string { return "'" + strings.ReplaceAll(string(text), "'", "''") + "'" }

// String returns a literal that has this value and type.
func (v value) String() string {
	switch v.kind {
	case kindFalse:
		return "FALSE"
	case kindTrue:
		return "TRUE"
	case kindInt32, kindInt64:
		return strconv.FormatInt(v.integer, 10)
	case kindDouble:
		text := strconv.FormatFloat(v.double, 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text
	case kindText:
		return quote(v.text)
	}
	return "NULL"
}
