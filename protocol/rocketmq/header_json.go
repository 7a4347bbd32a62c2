package rocketmq

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Every send carries a JSON header, so it is read and written by hand: encoding/json alone would
// cost more than all else that a broker does for a message.

// maxJSONDepth bounds the nesting of header members that are skipped.
const maxJSONDepth = 16

// jsonScanner reads one header. The first fault sticks, and moves the scanner to the end.
type jsonScanner struct {
	data     []byte
	position int
	text     []byte // receives the strings that hold escapes
	fault    string
	faultAt  int
}

func (s *jsonScanner) fail(fault string) {
	if s.fault == "" {
		s.fault, s.faultAt = fault, s.position
	}
	s.position = len(s.data)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.position < len(s.data); s.position++ {
		if b := s.data[s.position]; b > ' ' || (b != ' ' && b != '\t' && b != '\n' && b != '\r') {
			return b
		}
	}
	return 0
}

func (s *jsonScanner) accept(b byte) bool {
	if s.peek() != b {
		return false
	}
	s.position++
	return true
}

// nextMember steps to an object's next value and returns its name. The first call opens the object.
func (s *jsonScanner) nextMember(first bool) (name []byte, more bool) {
	switch {
	case first && !s.accept('{'):
		s.fail("expected an object")
	case s.accept('}'):
		return nil, false
	case !first && !s.accept(','):
		s.fail("expected a comma or a closing brace")
	}
	name = s.quoted()
	if !s.accept(':') {
		s.fail("expected a colon")
	}
	return name, s.fault == ""
}

func (s *jsonScanner) quoted() []byte {
	if !s.accept('"') {
		s.fail("expected a string")
		return nil
	}
	rest := s.data[s.position:]
	if end := plainRun(rest); end < len(rest) && rest[end] == '"' {
		s.position += end + 1
		return rest[:end:end]
	}
	return s.unescaped()
}

// plainRun counts the bytes before the first quote, backslash or control character, eight at a time.
func plainRun(text []byte) (count int) {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; len(text)-count >= 8; count += 8 {
		word := binary.LittleEndian.Uint64(text[count:])
		// A byte borrows if it is below what is taken from it. The lowest borrow is the first match.
		if found := (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')) &^ word & tops; found != 0 {
			return count + bits.TrailingZeros64(found)/8
		}
	}
	for count < len(text) && text[count] >= ' ' && text[count] != '"' && text[count] != '\\' {
		count++
	}
	return count
}

// unescaped reads the rest of a string into s.text.
func (s *jsonScanner) unescaped() []byte {
	start, run := len(s.text), s.position
	for s.position < len(s.data) {
		switch s.data[s.position] {
		case '"':
			s.text = append(s.text, s.data[run:s.position]...)
			s.position++
			return s.text[start:len(s.text):len(s.text)]
		case '\\':
			s.text = append(s.text, s.data[run:s.position]...)
			s.text = utf8.AppendRune(s.text, s.escape())
			run = s.position
		default:
			s.position += 1 + plainRun(s.data[s.position+1:])
		}
	}
	s.fail("a string has no end")
	return nil
}

// escape reads the sequence that starts at a backslash. Half a surrogate pair becomes U+FFFD.
func (s *jsonScanner) escape() rune {
	rest := s.data[s.position:]
	if unit, ok := codeUnit(rest); ok {
		s.position += 6
		if !utf16.IsSurrogate(unit) {
			return unit
		}
		low, _ := codeUnit(rest[6:])
		pair := utf16.DecodeRune(unit, low)
		if pair != utf8.RuneError {
			s.position += 6
		}
		return pair
	}
	if len(rest) >= 2 {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), rest[1]); i >= 0 {
			s.position += 2
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	s.fail("a string has a bad escape")
	return utf8.RuneError
}

// codeUnit reads a leading \uXXXX.
func codeUnit(text []byte) (unit rune, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	for _, digit := range text[2:6] {
		switch lower := digit | 0x20; {
		case '0' <= digit && digit <= '9':
			unit = unit<<4 | rune(digit-'0')
		case 'a' <= lower && lower <= 'f':
			unit = unit<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return unit, true
}

// scalar reads a string, or the text of a number or boolean, which C++ clients send unquoted.
func (s *jsonScanner) scalar() (value []byte, present bool) {
	if s.peek() == '"' {
		return s.quoted(), true
	}
	start := s.position
	for s.position < len(s.data) && isLiteralByte(s.data[s.position]) {
		s.position++
	}
	value = s.data[start:s.position:s.position]
	if len(value) == 0 {
		s.fail("expected a value")
	}
	return value, string(value) != "null"
}

func isLiteralByte(b byte) bool {
	return '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || b == '-' || b == '+' || b == '.' || b == 'E'
}

func (s *jsonScanner) int32() int32 {
	text, present := s.scalar()
	value, ok := parseInt(text)
	if present && (!ok || value != int64(int32(value))) {
		s.fail("expected a 32-bit integer")
	}
	return int32(value)
}

func (s *jsonScanner) skip(depth int) {
	switch {
	case depth > maxJSONDepth:
		s.fail("values nest too deeply")
	case s.peek() == '{':
		for _, more := s.nextMember(true); more; _, more = s.nextMember(false) {
			s.skip(depth + 1)
		}
	case s.accept('['):
		for first := true; s.fault == "" && !s.accept(']'); first = false {
			if !first && !s.accept(',') {
				s.fail("expected a comma or a closing bracket")
			}
			s.skip(depth + 1)
		}
	default:
		s.scalar()
	}
}

func (c *Command) decodeJSONHeader(header []byte) error {
	s := jsonScanner{data: header, text: c.text}
	for name, more := s.nextMember(true); more; name, more = s.nextMember(false) {
		switch string(name) {
		case "code":
			c.Code = Code(s.int32())
		case "language":
			language, _ := s.scalar()
			c.Language = languageNamed(language)
		case "version":
			c.Version = s.int32()
		case "opaque":
			c.Opaque = s.int32()
		case "flag":
			c.Flag = s.int32()
		case "remark":
			if remark, present := s.scalar(); present {
				c.Remark = string(remark)
			}
		case "extFields":
			c.decodeJSONFields(&s)
		default:
			s.skip(0)
		}
	}
	if s.peek(); s.position < len(header) {
		s.fail("text follows the header")
	}
	c.text = s.text
	if s.fault != "" {
		return malformed("JSON header, byte %d: %s", s.faultAt, s.fault)
	}
	return nil
}

func (c *Command) decodeJSONFields(s *jsonScanner) {
	if s.peek() != '{' {
		if _, present := s.scalar(); present {
			s.fail("extFields is not an object")
		}
		return
	}
	for name, more := s.nextMember(true); more; name, more = s.nextMember(false) {
		if len(c.Fields) == maxFields {
			s.fail("more than " + strconv.Itoa(maxFields) + " fields")
		} else if value, present := s.scalar(); present {
			c.Fields = append(c.Fields, Field{name, value})
		}
		c.decodeCompactFields(s)
	}
}

// decodeCompactFields reads on while fields have the form `,"a":"text"`, as most of a send's do.
func (c *Command) decodeCompactFields(s *jsonScanner) {
	const valueAt = len(`,"a":"`)
	for rest := s.data[s.position:]; len(rest) > valueAt && len(c.Fields) < maxFields; {
		if rest[0] != ',' || rest[1] != '"' || rest[2]-'a' > 'z'-'a' || string(rest[3:valueAt]) != `":"` {
			return
		}
		end := valueAt + plainRun(rest[valueAt:])
		if end == len(rest) || rest[end] != '"' {
			return
		}
		c.Fields = append(c.Fields, Field{rest[2:3:3], rest[valueAt:end:end]})
		rest, s.position = rest[end+1:], s.position+end+1
	}
}

// appendJSONHeader always writes extFields, because Java dereferences it in some replies.
func (c *Command) appendJSONHeader(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(c.Code), 10)
	dst = append(dst, `,"extFields":{`...)
	for i, field := range c.Fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendQuoted(append(appendQuoted(dst, field.Name), ':'), field.Value)
	}
	dst = strconv.AppendInt(append(dst, `},"flag":`...), int64(c.Flag), 10)
	dst = append(append(dst, `,"language":"`...), c.Language.String()...)
	dst = strconv.AppendInt(append(dst, `","opaque":`...), int64(c.Opaque), 10)
	if c.Remark != "" {
		dst = appendQuoted(append(dst, `,"remark":`...), []byte(c.Remark))
	}
	dst = strconv.AppendInt(append(dst, `,"version":`...), int64(c.Version), 10)
	return append(dst, '}')
}

func appendQuoted(dst, text []byte) []byte {
	for dst = append(dst, '"'); ; {
		run := plainRun(text)
		if dst = append(dst, text[:run]...); run == len(text) {
			return append(dst, '"')
		}
		if b := text[run]; b < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&15])
		} else {
			dst = append(dst, '\\', b)
		}
		text = text[run+1:]
	}
}
