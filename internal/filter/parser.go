package filter

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ParseSQL reads a condition in RocketMQ's SQL92. Its error names the column, counted in characters from 1.
//
// RocketMQ stops reading at the first token that cannot continue a condition, and so takes
// "a = 1 b = 2" for "a = 1". Here that is an error.
func ParseSQL(expression string) (*Filter, error) {
	if err := checkLength(expression); err != nil {
		return nil, err
	}
	p := &parser{source: expression, token: nextToken(expression, 0)}
	condition := p.junction(operatorOr)
	// The last line may be a comment although no line break ends it.
	if p.token.class != tokenEnd && !strings.HasPrefix(expression[p.token.start:], "--") {
		p.unexpected("an operator or the end")
	}
	if p.requireCondition(condition); p.err != nil {
		return nil, p.err
	}
	var canonical strings.Builder
	canonical.WriteString("sql=")
	condition.write(&canonical, operatorOr)
	return newFilter(condition, canonical.String()), nil
}

// parser keeps its first error and from then on sees only the end, so its rules unwind without checks.
type parser struct {
	source string
	token  token
	depth  int
	err    error
}

func (p *parser) fail(at int, format string, arguments ...any) {
	if p.err != nil {
		return
	}
	before := p.source[:at]
	place := fmt.Sprintf("column %d", utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])+1)
	if breaks := strings.Count(before, "\n"); breaks > 0 {
		place = fmt.Sprintf("line %d, %s", breaks+1, place)
	}
	p.err = fmt.Errorf("%s: %s", place, fmt.Sprintf(format, arguments...))
	p.token = nextToken(p.source, len(p.source))
}

func (p *parser) unexpected(wanted string) {
	switch found := p.token; {
	case found.class == tokenInvalid:
		p.fail(found.start, "%s", found.text)
	case found.class == tokenEnd:
		p.fail(found.start, "expected %s, but the expression ends", wanted)
	case strings.EqualFold(found.text, "LIKE"):
		p.fail(found.start, "there is no LIKE: write CONTAINS, STARTSWITH or ENDSWITH")
	default:
		p.fail(found.start, "expected %s, found %.40q", wanted, p.source[found.start:found.end])
	}
}

func (p *parser) advance() (passed token) {
	passed, p.token = p.token, nextToken(p.source, p.token.end)
	return passed
}

func (p *parser) accept(symbol string) bool {
	found := p.token.class == tokenSymbol && p.token.text == symbol
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.unexpected(strconv.Quote(symbol))
	}
}

func (p *parser) acceptOneOf(operators ...operator) (operator, bool) {
	for _, candidate := range operators {
		if p.accept(spellings[candidate]) {
			return candidate, true
		}
	}
	return 0, false
}

func (p *parser) combine(operation operator, operands ...*node) *node {
	combined := &node{operator: operation, operands: operands, start: operands[0].start}
	for _, operand := range operands {
		combined.height = max(combined.height, operand.height+1)
	}
	p.checkDepth(combined.height)
	return combined
}

func (p *parser) checkDepth(depth int) {
	if depth > MaxDepth {
		p.fail(p.token.start, "the expression is nested more than %d deep", MaxDepth)
	}
}

// junction reads a run of ORs or of ANDs into one node.
func (p *parser) junction(joiner operator) *node {
	var operands []*node
	for more := true; more; more = p.accept(spellings[joiner]) {
		var operand *node
		if joiner == operatorOr {
			operand = p.junction(operatorAnd)
		} else {
			operand = p.equality()
		}
		if operand.operator == joiner {
			operands = append(operands, operand.operands...)
		} else {
			operands = append(operands, operand)
		}
	}
	if len(operands) == 1 {
		return operands[0]
	}
	for _, operand := range operands {
		p.requireCondition(operand)
	}
	return p.combine(joiner, operands...)
}

func (p *parser) equality() *node {
	left := p.comparison()
	for {
		if operation, found := p.acceptOneOf(operatorEqual, operatorNotEqual); found {
			right := p.comparison()
			p.requireEquatable(left, right)
			left = p.combine(operation, left, right)
			continue
		}
		if !p.accept("IS") {
			return left
		}
		operation := operatorIsNull
		if p.accept("NOT") {
			operation = operatorIsNotNull
		}
		p.expect("NULL")
		left = p.combine(operation, left)
	}
}

func (p *parser) comparison() *node {
	left := p.unary()
	for {
		if operation, found := p.acceptOneOf(operatorLess, operatorAtMost, operatorGreater, operatorAtLeast); found {
			left = p.ordering(operation, left, p.unary())
			continue
		}
		negated := p.accept("NOT")
		operation, found := p.acceptOneOf(operatorBetween, operatorIn, operatorContains, operatorStartsWith, operatorEndsWith)
		if !found {
			if negated {
				p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
			}
			return left
		}
		if negated {
			operation++ // each is followed by its negation
		}
		switch operation {
		case operatorBetween, operatorNotBetween:
			left = p.between(operation, left)
		case operatorIn, operatorNotIn:
			left = p.in(operation, left)
		default:
			left = p.combine(operation, left)
			left.texts = [][]byte{p.text()}
		}
	}
}

func (p *parser) ordering(operation operator, operands ...*node) *node {
	for _, operand := range operands {
		switch {
		case operand.operator == operatorNot:
			p.fail(operand.start, "NOT binds more tightly than %s: put the comparison in parentheses", spellings[operation])
		case operand.isBoolean() || operand.literal.kind == kindText:
			p.fail(operand.start, "%s compares only numbers and properties", spellings[operation])
		}
	}
	return p.combine(operation, operands...)
}

func (p *parser) between(operation operator, subject *node) *node {
	low := p.unary()
	p.expect("AND")
	high := p.unary()
	if operation == operatorBetween && low.literal.isNumber() && high.literal.isNumber() && compareNumbers(low.literal, high.literal) > 0 {
		p.fail(low.start, "the lower bound %v is above the upper bound %v", low.literal, high.literal)
	}
	return p.ordering(operation, subject, low, high)
}

func (p *parser) in(operation operator, subject *node) *node {
	if subject.operator != operatorProperty {
		p.fail(subject.start, "%s needs a property on its left", spellings[operation])
	}
	in := p.combine(operation, subject)
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		in.texts = append(in.texts, p.text())
	}
	p.expect(")")
	in.texts = sortedSet(in.texts)
	return in
}

func (p *parser) unary() *node {
	p.checkDepth(p.depth)
	p.depth++
	defer func() { p.depth-- }()
	start := p.token.start
	if p.accept("+") {
		return p.unary()
	}
	if p.accept("(") {
		inner := p.junction(operatorOr)
		p.expect(")")
		return inner
	}
	operation, found := p.acceptOneOf(operatorNot, operatorMinus)
	if !found {
		return p.atom()
	}
	operand := p.unary()
	if operation == operatorNot {
		p.requireCondition(operand)
	}
	prefixed := p.combine(operation, operand)
	prefixed.start = start
	return prefixed
}

func (p *parser) atom() *node {
	atom := &node{operator: operatorLiteral, start: p.token.start}
	switch {
	case p.token.class == tokenName:
		atom.operator, atom.name = operatorProperty, p.advance().text
	case p.token.class == tokenText:
		atom.literal = value{kind: kindText, text: p.text()}
	case p.token.class == tokenInteger:
		atom.literal = p.integer(p.advance())
	case p.token.class == tokenDecimal:
		atom.literal = p.decimal(p.advance())
	case p.accept("TRUE"):
		atom.literal.kind = kindTrue
	case p.accept("FALSE"):
		atom.literal.kind = kindFalse
	case !p.accept("NULL"):
		p.unexpected("a property or a value")
	}
	return atom
}

func (p *parser) text() []byte {
	if p.token.class != tokenText {
		p.unexpected("a text in single quotes")
		return nil
	}
	quoted := p.advance().text
	return []byte(strings.ReplaceAll(quoted[1:len(quoted)-1], "''", "'"))
}

// integer takes its type from its size. An L changes nothing.
func (p *parser) integer(literal token) value {
	digits := strings.TrimRight(literal.text, "lL")
	number, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case len(digits) > 1 && digits[0] == '0':
		p.fail(literal.start, "an integer cannot start with 0")
	case err != nil:
		p.fail(literal.start, "an integer can be at most %d", int64(math.MaxInt64))
	case number > math.MaxInt32:
		return value{kind: kindInt64, integer: number}
	}
	return value{kind: kindInt32, integer: number}
}

func (p *parser) decimal(literal token) value {
	number, err := strconv.ParseFloat(literal.text, 64)
	if err != nil {
		p.fail(literal.start, "a decimal can be at most %G", math.MaxFloat64)
	} else if number == 0 {
		p.fail(literal.start, "a decimal cannot be zero, as in RocketMQ: write 0 for integer properties, or 1E-300")
	}
	return value{kind: kindDouble, double: number}
}

func (p *parser) requireCondition(operand *node) {
	if !operand.isBoolean() && operand.operator != operatorProperty {
		p.fail(operand.start, "expected a condition, found only a value")
	}
}

func (p *parser) requireEquatable(operands ...*node) {
	for _, operand := range operands {
		if operand.operator == operatorLiteral && operand.literal.kind == kindNull {
			p.fail(operand.start, "nothing equals NULL: write IS NULL or IS NOT NULL")
		}
	}
	literals := !slices.ContainsFunc(operands, func(operand *node) bool { return operand.operator != operatorLiteral })
	if left, right := operands[0], operands[1]; literals && left.isBoolean() && !right.isBoolean() {
		p.fail(right.start, "%v cannot be compared with a number or a text", left.literal)
	}
}
