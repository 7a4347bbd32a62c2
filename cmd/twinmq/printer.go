package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/twinmq/twinmq/internal/client"
)

var errReaderGone = errors.New("nothing reads standard output")

// printer writes consumed messages, one to a line.
type printer struct {
	output *bufio.Writer
	topic  string
	// encoder is nil for text.
	encoder *json.Encoder
	// terminal keeps a message from sending commands to the terminal. A pipe gets the exact bytes.
	terminal bool
}

func newPrinter(output io.Writer, topic string, asJSON bool) *printer {
	p := &printer{output: bufio.NewWriterSize(output, 64<<10), topic: topic}
	if asJSON {
		p.encoder = json.NewEncoder(p.output)
		p.encoder.SetEscapeHTML(false)
	}
	if file, isFile := output.(*os.File); isFile {
		status, err := file.Stat()
		p.terminal = err == nil && status.Mode()&os.ModeCharDevice != 0
	}
	return p
}

// print returns nil only once the messages are written, because they are committed next.
func (p *printer) print(messages []client.Message) error {
	err := p.write(messages)
	if isBrokenPipe(err) {
		return errReaderGone
	}
	return err
}

func (p *printer) write(messages []client.Message) error {
	for _, message := range messages {
		if p.encoder != nil {
			if err := p.encoder.Encode(toJSON(p.topic, message)); err != nil {
				return err
			}
			continue
		}
		text := message.Value
		if p.terminal {
			text = escapeControls(text)
		}
		// The writer keeps its first error for Flush.
		_, _ = p.output.Write(text)
		_ = p.output.WriteByte('\n')
	}
	return p.output.Flush()
}

func escapeControls(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for len(text) > 0 {
		character, size := utf8.DecodeRune(text)
		invalid := character == utf8.RuneError && size == 1
		if invalid || unicode.IsControl(character) && character != '\n' && character != '\t' {
			quoted := strconv.Quote(string(text[:size]))
			escaped = append(escaped, quoted[1:len(quoted)-1]...)
		} else {
			escaped = append(escaped, text[:size]...)
		}
		text = text[size:]
	}
	return escaped
}

type jsonPosition struct {
	Topic     string `json:"topic"`
	Broker    string `json:"broker,omitempty"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

type jsonMessage struct {
	jsonPosition
	Timestamp string       `json:"timestamp"`
	ID        string       `json:"id,omitempty"`
	Key       any          `json:"key"`
	Tag       string       `json:"tag,omitempty"`
	Headers   []jsonHeader `json:"headers,omitempty"`
	Value     any          `json:"value"`
}

type jsonHeader struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
}

func toJSON(topic string, message client.Message) jsonMessage {
	result := jsonMessage{
		jsonPosition: jsonPosition{topic, message.Broker, message.Partition, message.Offset},
		Timestamp:    message.Time.UTC().Format("2006-01-02T15:04:05.000Z"),
		ID:           message.ID,
		Key:          jsonBytes(message.Key),
		Tag:          message.Tag,
		Value:        jsonBytes(message.Value),
	}
	for _, header := range message.Headers {
		result.Headers = append(result.Headers, jsonHeader{header.Name, jsonBytes(header.Value)})
	}
	return result
}

// jsonBytes loses nothing: bytes become null, a string, or {"base64": ...} if they are not UTF-8.
func jsonBytes(data []byte) any {
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data):
		return string(data)
	}
	return map[string][]byte{"base64": data}
}
