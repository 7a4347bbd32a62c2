package filter

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// The generator draws from small pools, so that expressions and properties often meet.
var (
	namePool    = []string{"a", "a", "b", "b", "TAGS", "TAGS", "A", "$x_1"}
	textPool    = []string{"Paid", "Paid", "Sent", "aid", "Pa", "", "it's", "已付", "1", "2", "1.5", "true", " ", "--", "/*"}
	integerPool = []string{"0", "1", "1", "2", "3L", "10l", "2147483647", "2147483648", "9007199254740993", "9223372036854775807"}
	decimalPool = []string{"1.0", "1.5", ".5", "2.", "1e1", "15E-1", "02.5e+0", "4.9e-324", "1.7e308", "9007199254740992.0"}
	oddValues   = []string{
		"TRUE", "tRuE", "false", "yes", "+1", "-0", "-0.0", "0.0", "01", " 1", "1 ", "\t1.5\n", "1.5f", "2D", "1fd", "1L", "1e1", "1e", "1_0",
		".", ".5", "2.", "-", "+", "- 1", "--1", "0x1", "0x1p1", "0X1.8P0d", "0x.p1", "NaN", "-NaN", "nan", "Infinity", "-Infinity", "inf",
		"1e999", "1e-999", "１", "٢", "１.５", "𝟏", "2147483647", "2147483648", "-2147483648", "-2147483649",
		"9007199254740993", "9223372036854775807", "9223372036854775808", "-9223372036854775808", "00000000000000000000000000000000000002",
	}
	strays = []string{
		"(", ")", ",", "'", "=", "==", "!=", "<>", "<", "&&", "||", "+", "-", "*", "/", "--", "/*", "*/", ".", `"a"`, "a.b", "名", "\u00a0", "\v",
		"AND", "OR", "NOT", "IS", "NULL", "IN", "BETWEEN", "LIKE", "TRUE", "a", "'x'", "1", "007", "0x1F", "0.0", "1e-400", "1e400", "9223372036854775808",
	}
	blanks = []string{"", "", "  ", "\t", "\r\n", "\f", "/* a ** b */", "/**/", " -- it's\n", "--\r"}
)

// zeroWithL is left out: RocketMQ reads "0L" as 0 and then stops reading, where this package goes on.
var zeroWithL = regexp.MustCompile(`\b0[lL]`)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(count int) bool { return g.IntN(count) == 0 }

func (g generator) message() map[string]string {
	message := map[string]string{}
	for _, name := range slices.Compact(slices.Clone(namePool)) {
		switch draw := g.IntN(10); {
		case draw < 2:
		case draw < 4 || name == "TAGS":
			message[name] = g.pick(textPool...)
		case draw < 7:
			message[name] = g.pick("-1", "0", "1", "2", "3", "10", "1.5")
		default:
			message[name] = g.pick(oddValues...)
		}
	}
	return message
}

// expression is mostly valid. One in four has a token dropped, added or replaced.
func (g generator) expression() string {
	tokens := g.condition(g.IntN(4))
	if at := g.IntN(len(tokens)); g.oneIn(4) {
		tokens = slices.Replace(tokens, at, at+g.IntN(2), []string{g.pick(strays...)}[:min(g.IntN(3), 1)]...)
	}
	var out strings.Builder
	for _, word := range tokens {
		if slices.Contains(keywords[:], word) && g.oneIn(3) {
			word = strings.ToLower(word)
		}
		if out.WriteString(word); g.oneIn(20) {
			out.WriteString(g.pick(blanks...))
		} else {
			out.WriteByte(' ')
		}
	}
	if g.oneIn(40) {
		out.WriteString("-- the end")
	}
	if zeroWithL.MatchString(out.String()) {
		return g.expression()
	}
	return out.String()
}

func parenthesised(tokens []string) []string {
	return slices.Concat([]string{"("}, tokens, []string{")"})
}

func (g generator) condition(depth int) []string {
	if depth <= 0 {
		return g.predicate(g.operand(), 0)
	}
	switch inner := g.condition(depth - 1); g.IntN(9) {
	case 0:
		return parenthesised(inner)
	case 1, 2:
		return slices.Concat([]string{"NOT"}, parenthesised(inner))
	case 3:
		if g.oneIn(2) {
			inner = parenthesised(inner)
		}
		return g.predicate(inner, depth-1)
	default:
		return slices.Concat(inner, []string{g.pick("AND", "OR")}, g.condition(g.IntN(depth)))
	}
}

func (g generator) predicate(subject []string, depth int) []string {
	negation := []string{"NOT"}[:g.IntN(2)]
	switch g.IntN(16) {
	case 0:
		return subject
	case 1:
		return slices.Concat(subject, []string{"IS"}, negation, []string{"NULL"})
	case 2, 3:
		return slices.Concat(subject, negation, []string{"BETWEEN"}, g.number(), []string{"AND"}, g.number())
	case 4, 5:
		list := []string{g.text()}
		for range g.IntN(6) {
			list = append(list, ",", g.text())
		}
		return slices.Concat(subject, negation, []string{"IN"}, parenthesised(list))
	case 6, 7:
		return slices.Concat(subject, negation, []string{g.pick("CONTAINS", "STARTSWITH", "ENDSWITH"), g.text()})
	case 8, 9, 10, 11:
		return slices.Concat(subject, []string{g.pick("<", "<=", ">", ">=")}, g.number())
	}
	other := g.literal()
	if depth > 0 {
		other = parenthesised(g.condition(depth - 1))
	} else if g.oneIn(4) {
		other = g.operand()
	}
	return slices.Concat(subject, []string{g.pick("=", "<>")}, other)
}

func (g generator) operand() []string {
	switch g.IntN(20) {
	case 0, 1, 2:
		return g.literal()
	case 3:
		return slices.Concat([]string{g.pick("+", "-", "NOT")}, g.operand())
	case 4:
		return slices.Concat([]string{g.pick("+", "-")}, parenthesised(g.condition(0)))
	}
	return []string{g.pick(namePool...)}
}

func (g generator) literal() []string {
	switch g.IntN(5) {
	case 0:
		return []string{g.pick("TRUE", "TRUE", "FALSE", "FALSE", "NULL")}
	case 1, 2:
		return []string{g.text()}
	}
	return g.number()
}

func (g generator) number() []string {
	switch g.IntN(8) {
	case 0:
		return slices.Concat([]string{"-"}, g.number())
	case 1, 2:
		return g.operand()
	case 3, 4, 5:
		return []string{g.pick(decimalPool...)}
	}
	return []string{g.pick(integerPool...)}
}

func (g generator) text() string { return quote([]byte(g.pick(textPool...))) }
