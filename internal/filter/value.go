package filter

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// Values behave as Java's do, since RocketMQ compares Integer, Long, Double, Boolean and String.

type kind uint8

const (
	kindNull kind = iota
	kindFalse
	kindTrue
	kindInt32
	kindInt64
	kindDouble
	kindText
	// kindFailure rejects the message, whatever surrounds it. It is an exception in RocketMQ.
	kindFailure
)

func truth(holds bool) kind {
	if holds {
		return kindTrue
	}
	return kindFalse
}

func (k kind) not() kind {
	if k == kindTrue || k == kindFalse {
		return truth(k == kindFalse)
	}
	return k
}

type value struct {
	kind    kind
	integer int64
	double  float64
	text    []byte
}

var failure = value{kind: kindFailure}

func (v value) isTruth() bool { return v.kind == kindTrue || v.kind == kindFalse }

func (v value) isNumber() bool { return kindInt32 <= v.kind && v.kind <= kindDouble }

// negated is NULL for all but numbers, and so for every property.
func (v value) negated() value {
	if v.isNumber() || v.kind == kindFailure {
		return value{kind: v.kind, integer: -v.integer, double: -v.double}
	}
	return value{}
}

func (v value) asDouble() float64 {
	if v.kind == kindDouble {
		return v.double
	}
	return float64(v.integer)
}

func compareNumbers(left, right value) int {
	if left.kind != kindDouble && right.kind != kindDouble {
		return cmp.Compare(left.integer, right.integer)
	}
	return cmp.Compare(rank(left.asDouble()), rank(right.asDouble()))
}

// rank puts doubles in Java's order, where -0.0 is below 0.0 and NaN is above everything.
func rank(number float64) int64 {
	if math.IsNaN(number) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(number))
	if bits < 0 {
		return bits ^ math.MaxInt64
	}
	return bits
}

func parseNumber(text []byte, wanted kind) value {
	if wanted == kindDouble {
		return parseDouble(text)
	}
	negative, digits := cutSign(text)
	limit := uint64(math.MaxInt64)
	if wanted == kindInt32 {
		limit = math.MaxInt32
	}
	if negative {
		limit++
	}
	var magnitude uint64
	for rest := digits; len(rest) > 0; {
		character, size := utf8.DecodeRune(rest)
		digit, valid := digitValue(character)
		if !valid || magnitude > (limit-digit)/10 {
			return failure
		}
		magnitude, rest = magnitude*10+digit, rest[size:]
	}
	if len(digits) == 0 {
		return failure
	}
	if negative {
		magnitude = -magnitude
	}
	return value{kind: wanted, integer: int64(magnitude)}
}

// digitValue takes the digits of every script that fit a Java char, such as the full-width ones.
func digitValue(character rune) (digit uint64, valid bool) {
	for _, digits := range unicode.Nd.R16 {
		if rune(digits.Lo) <= character && character <= rune(digits.Hi) {
			return uint64(character-rune(digits.Lo)) % 10, true
		}
	}
	return 0, false
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// parseDouble takes what Java's Double.valueOf takes. It checks the form itself, because strconv
// takes other forms, and allocates to refuse one.
func parseDouble(text []byte) value {
	negative, unsigned := cutSign(bytes.TrimFunc(text, isPadding))
	source := unsafe.String(unsafe.SliceData(unsigned), len(unsigned)) // does not outlive the call
	number := value{kind: kindDouble}
	switch source {
	case "NaN":
		number.double = math.NaN()
	case "Infinity":
		number.double = math.Inf(1)
	default:
		length := measureDouble(source)
		if suffix := source[length:]; length == 0 || len(suffix) > 1 || strings.Trim(suffix, "fFdD") != "" {
			return failure
		}
		number.double, _ = strconv.ParseFloat(source[:length], 64) // too large is infinite, as in Java
	}
	if negative {
		return number.negated()
	}
	return number
}

// measureDouble returns the length of the unsigned decimal or hexadecimal number at the start, or 0.
func measureDouble(source string) int {
	start, digit, exponent := 0, isDigit, byte('e')
	if len(source) > 2 && source[0] == '0' && lower(source[1]) == 'x' {
		start, digit, exponent = 2, isHexDigit, 'p'
	}
	end := skip(source, start, digit)
	if strings.HasPrefix(source[end:], ".") {
		end = skip(source, end+1, digit)
	}
	length := skipExponent(source, end, exponent)
	if mantissa := source[start:end]; mantissa == "" || mantissa == "." || exponent == 'p' && length == end {
		return 0
	}
	return length
}

func isHexDigit(character byte) bool {
	return isDigit(character) || 'a' <= lower(character) && lower(character) <= 'f'
}
