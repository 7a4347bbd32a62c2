package filter

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

type tokenClass uint8

const (
	tokenEnd tokenClass = iota
	// tokenSymbol is punctuation, or a keyword in upper case.
	tokenSymbol
	tokenName
	tokenInteger
	tokenDecimal
	tokenText
	// tokenInvalid has the reason as its text.
	tokenInvalid
)

type token struct {
	class      tokenClass
	text       string
	start, end int
}

var keywords = [...]string{"AND", "OR", "NOT", "IS", "NULL", "TRUE", "FALSE", "IN", "BETWEEN", "CONTAINS", "STARTSWITH", "ENDSWITH"}

// advice is for characters that other languages have taught people to write.
var advice = map[rune]string{
	'!': "write <> or NOT", '&': "write AND", '|': "write OR", '"': "text goes in single quotes",
	'*': "there is no arithmetic, and TRUE selects every message", '/': "there is no arithmetic",
}

// nextToken returns the first token at or after a byte of the source.
func nextToken(source string, start int) token {
	start = skipBlanks(source, start)
	rest := source[start:]
	take := func(class tokenClass, length int) token { return token{class, rest[:length], start, start + length} }
	invalid := func(reason string) token { return token{tokenInvalid, reason, start, len(source)} }
	switch {
	case rest == "":
		return take(tokenEnd, 0)
	case isDigit(rest[0]) || len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]):
		return take(measureNumber(rest))
	case isNamePart(rest[0]):
		word := take(tokenName, skip(rest, 0, isNamePart))
		for _, keyword := range keywords {
			if strings.EqualFold(word.text, keyword) {
				word.class, word.text = tokenSymbol, keyword
			}
		}
		return word
	case rest[0] == '\'':
		if length := measureText(rest); length > 0 {
			return take(tokenText, length)
		}
		return invalid("this text has no closing quote")
	case strings.HasPrefix(rest, "<>") || strings.HasPrefix(rest, "<=") || strings.HasPrefix(rest, ">="):
		return take(tokenSymbol, 2)
	case strings.IndexByte("=<>(),+-", rest[0]) >= 0:
		return take(tokenSymbol, 1)
	case strings.HasPrefix(rest, "/*"):
		return invalid("this comment has no closing */")
	}
	character, _ := utf8.DecodeRuneInString(rest)
	if hint, found := advice[character]; found {
		return invalid(fmt.Sprintf("unexpected %q: %s", character, hint))
	}
	return invalid(fmt.Sprintf("unexpected %q", character))
}

// skipBlanks passes white space and comments. As in RocketMQ, "--" with no line break after it is two signs.
func skipBlanks(source string, at int) int {
	for {
		at = skip(source, at, func(character byte) bool { return strings.IndexByte(" \t\n\r\f", character) >= 0 })
		length, closer := -1, 0
		if comment, found := strings.CutPrefix(source[at:], "--"); found {
			length, closer = strings.IndexAny(comment, "\n\r"), 1
		} else if comment, found := strings.CutPrefix(source[at:], "/*"); found {
			length, closer = strings.Index(comment, "*/"), 2
		}
		if length < 0 {
			return at
		}
		at += 2 + length + closer
	}
}

func measureNumber(source string) (class tokenClass, length int) {
	class, length = tokenInteger, skip(source, 0, isDigit)
	if strings.HasPrefix(source[length:], ".") {
		class, length = tokenDecimal, skip(source, length+1, isDigit)
	}
	if end := skipExponent(source, length, 'e'); end > length {
		return tokenDecimal, end
	}
	if class == tokenInteger && length < len(source) && lower(source[length]) == 'l' {
		length++
	}
	return class, length
}

// skipExponent passes a letter in either case, an optional sign and digits, or else nothing.
func skipExponent(source string, at int, letter byte) int {
	if at == len(source) || lower(source[at]) != letter {
		return at
	}
	digits := at + 1
	if digits < len(source) && (source[digits] == '+' || source[digits] == '-') {
		digits++
	}
	if end := skip(source, digits, isDigit); end > digits {
		return end
	}
	return at
}

// measureText returns the length of a quoted text, in which two quotes stand for one, or 0 if it has no end.
func measureText(source string) (length int) {
	for length < len(source) && source[length] == '\'' {
		inside := strings.IndexByte(source[length+1:], '\'')
		if inside < 0 {
			return 0
		}
		length += inside + 2
	}
	return length
}

func skip(source string, at int, passes func(byte) bool) int {
	for at < len(source) && passes(source[at]) {
		at++
	}
	return at
}

// lower is meaningful only when its result is compared with a letter.
func lower(character byte) byte { return character | ('a' - 'A') }

func isDigit(character byte) bool { return '0' <= character && character <= '9' }

func isNamePart(character byte) bool {
	return 'a' <= lower(character) && lower(character) <= 'z' || isDigit(character) || character == '_' || character == '$'
}
