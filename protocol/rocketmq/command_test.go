package rocketmq

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// javaSend is a compact send's header in the shape that Java 5 writes.
const javaSend = `{"code":310,"extFields":{"a":"pay","b":"orders","c":"TBW102","d":"4","e":"3","f":"0",` +
	`"g":"1798203576000","h":"7","i":"KEYS\u0001o-1\u0002UNIQ_KEY\u00017F00000104D218B4AAC2807A1F3B0000\u0002` +
	`WAIT\u0001true\u0002TAGS\u0001Paid\u0002","j":"0","k":"false","m":"false","n":"broker-a"},` +
	`"flag":0,"language":"JAVA","opaque":41,"serializeTypeCurrentRPC":"JSON","version":513}`

func jsonFrame(header, body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header+body...)
}

func fieldMap(c *Command) map[string]string {
	fields := map[string]string{}
	for _, field := range c.Fields {
		fields[string(field.Name)] = string(field.Value)
	}
	return fields
}

func sameCommand(a, b *Command) bool {
	return a.Code == b.Code && a.Language.String() == b.Language.String() && a.Version == b.Version &&
		a.Opaque == b.Opaque && a.Flag == b.Flag && a.Remark == b.Remark && bytes.Equal(a.Body, b.Body) &&
		reflect.DeepEqual(fieldMap(a), fieldMap(b))
}

func TestDecodeJavaSend(t *testing.T) {
	frame := jsonFrame(javaSend, "body")
	original := bytes.Clone(frame)
	var command Command
	var header SendHeader
	if err := errors.Join(command.Decode(frame), header.Decode(&command)); err != nil {
		t.Fatal(err)
	}
	want := SendHeader{
		ProducerGroup: []byte("pay"), Topic: []byte("orders"), DefaultTopic: []byte("TBW102"), DefaultTopicQueues: 4,
		QueueID: 3, BornTime: 1798203576000, Flag: 7,
		Properties: Properties("KEYS\x01o-1\x02UNIQ_KEY\x017F00000104D218B4AAC2807A1F3B0000\x02WAIT\x01true\x02TAGS\x01Paid\x02"),
	}
	if !reflect.DeepEqual(header, want) {
		t.Errorf("header = %+v", header)
	}
	if command.Code != RequestSendCompact || command.Opaque != 41 || command.Version != 513 || string(command.Body) != "body" {
		t.Errorf("command = %+v", command)
	}
	if !bytes.Equal(frame, original) {
		t.Error("decoding changed the frame")
	}
}

func TestBinaryLayout(t *testing.T) {
	command := &Command{Codec: CodecBinary, Code: 105, Language: LanguageGo, Version: 317, Opaque: 2, Flag: 1, Remark: "r", Body: []byte("B")}
	got := hex.EncodeToString(command.Add("k", "vv").Append(nil))
	want := "00000024" + "0100001f" + "0069" + "09" + "013d" + "00000002" + "00000001" + "0000000172" +
		"00000009" + "00016b" + "000000027676" + "42"
	if got != want {
		t.Errorf("frame = %s\nwant    %s", got, want)
	}
	command.Code = 200050
	var decoded Command
	if err := decoded.Decode(command.Append(nil)[4:]); err != nil || decoded.Codec != CodecJSON || decoded.Code != 200050 {
		t.Errorf("a code beyond 16 bits came back as %d in codec %d: %v", decoded.Code, decoded.Codec, err)
	}
}

func TestJSONHeaderForms(t *testing.T) {
	for header, want := range map[string]map[string]string{
		`{}`:                 {},
		`{"extFields":null}`: {},
		"\t{\r\n\t\"extFields\" : { \"a\" : \"b\" } } \n":                   {"a": "b"},
		`{"extFields":{"n":-5,"t":true,"gone":null,"e":""}}`:                {"n": "-5", "t": "true", "e": ""},
		`{"extFields":{"a":"\"\\\/\b\f\n\r\t\u00e9\uD83D\ude00"}}`:          {"a": "\"\\/\b\f\n\r\té😀"},
		`{"extFields":{"a":"\ud83dx\ude00"}}`:                               {"a": "\uFFFDx\uFFFD"},
		`{"x":[1,{"y":["}"]},[]],"remark":null,"extFields":{"\u0061":"b"}}`: {"a": "b"},
	} {
		var command Command
		if err := command.Decode(jsonFrame(header, "")); err != nil || !reflect.DeepEqual(fieldMap(&command), want) {
			t.Errorf("%s: fields %q, error %v", header, fieldMap(&command), err)
		}
	}
}

func TestMalformedFrames(t *testing.T) {
	frames := [][]byte{nil, {0, 0, 0}, {2, 0, 0, 0}, {0, 0, 0, 9, '{', '}'}, {1, 0, 0, 2, 0, 0}}
	for _, header := range []string{
		``, `[]`, `{`, `{"code"}`, `{"code":}`, `{"code":1,}`, `{"code":1 "flag":2}`, `{"code":"x"}`, `{"code":2147483648}`,
		`{}x`, "{}\x00", `{"extFields":[]}`, `{"extFields":"x"}`, `{"extFields":{"a":{}}}`, `{"extFields":{"a":"\x"}}`,
		`{"extFields":{"a":"\u12"}}`, `{"remark":"open`, `{"x":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`,
		`{"extFields":{` + strings.Repeat(`"a":"b",`, maxFields) + `"a":"b"}}`,
	} {
		frames = append(frames, jsonFrame(header, ""))
	}
	for _, frame := range frames {
		if err := new(Command).Decode(frame); !errors.Is(err, ErrMalformed) {
			t.Errorf("%.60q: %v", frame, err)
		}
	}
	if CheckFrameStart(MaxFrameSize-4, []byte{0, 0, 0, 2}) != nil || CheckFrameStart(MaxFrameSize-3, []byte{0, 0, 0, 2}) == nil {
		t.Error("the frame limit is not 16 MiB with the length bytes")
	}
}

func TestRandomCommandsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		letters := []rune("ab\"\\/\x00\x01\x02\n é世😀")
		runes := make([]rune, random.IntN(12))
		for i := range runes {
			runes[i] = letters[random.IntN(len(letters))]
		}
		return string(runes)
	}
	var decoded Command
	for range 2000 {
		command := &Command{
			Codec: Codec(random.IntN(2)), Code: Code(random.IntN(1000)), Language: Language(random.IntN(14)),
			Version: random.Int32N(600), Opaque: int32(random.Uint32()), Flag: random.Int32N(4), Remark: text(), Body: []byte(text()),
		}
		for range random.IntN(20) {
			command.Add(text(), text())
		}
		frame := command.Append(nil)
		if int(binary.BigEndian.Uint32(frame)) != len(frame)-4 {
			t.Fatalf("wrong length in %q", frame)
		}
		if err := decoded.Decode(frame[4:]); err != nil {
			t.Fatal(err)
		}
		if command.Codec == CodecJSON {
			var standard struct{ ExtFields map[string]string }
			err := json.Unmarshal(frame[8:len(frame)-len(command.Body)], &standard)
			if err != nil || !reflect.DeepEqual(standard.ExtFields, fieldMap(command)) {
				t.Fatalf("encoding/json reads %q as %q: %v", frame, standard.ExtFields, err)
			}
		}
		clone := decoded.Clone()
		clear(frame)
		decoded.Reset()
		decoded.Add("overwrites", "the storage of the original")
		if !sameCommand(clone, command) {
			t.Fatalf("%+v came back as %+v", command, clone)
		}
	}
}

func TestFieldReaderNamesTheFirstFault(t *testing.T) {
	command := NewRequest(RequestPull).Add("word", "x").AddInt("wide", math.MaxInt32+1).AddInt("least", math.MinInt64)
	for want, read := range map[string]func(*FieldReader){
		"absent is missing": func(r *FieldReader) { r.Text("absent"); r.Int64("word") },
		`word is "x"`:       func(r *FieldReader) { r.Int64Or("word", 1) },
		"beyond 32 bits":    func(r *FieldReader) { r.Int32("wide") },
	} {
		reader := command.Read()
		if read(&reader); !errors.Is(reader.Err(), ErrMalformed) || !strings.Contains(reader.Err().Error(), want) {
			t.Errorf("error = %v, want %s", reader.Err(), want)
		}
	}
	if r := command.Read(); r.Int64("least") != math.MinInt64 || r.Int32Or("absent", 9) != 9 || r.Err() != nil {
		t.Errorf("good fields failed: %v", r.Err())
	}
}

func TestSendAndPullHeadersRoundTrip(t *testing.T) {
	for _, code := range []Code{RequestSend, RequestSendCompact, RequestSendBatch} {
		sent := SendHeader{
			ProducerGroup: []byte("p"), Topic: []byte("t"), DefaultTopic: []byte("d"), DefaultTopicQueues: 1, QueueID: -1,
			SysFlag: 3, BornTime: 4, Flag: 5, Properties: Properties("a\x01b"), ReconsumeTimes: 6, Batch: true,
		}
		command, read := NewRequest(code), SendHeader{}
		sent.Encode(command)
		if err := read.Decode(command); err != nil || !reflect.DeepEqual(read, sent) {
			t.Errorf("code %d: %+v, %v", code, read, err)
		}
		if _, spelled := command.Field("bornTimestamp"); spelled != (code == RequestSend) {
			t.Errorf("code %d has the fields %q", code, fieldMap(command))
		}
	}
	sent := PullHeader{"g", "t", 1, 2, 3, 4, 5, 6, 7, "a||b", 8, "TAG"}
	command, read := NewRequest(RequestPull), PullHeader{}
	sent.Encode(command)
	if err := read.Decode(command); err != nil || read != sent {
		t.Errorf("pull: %+v, %v", read, err)
	}
}

// serveSend is what a broker does with the codecs for each send.
type serveSend struct {
	request, reply Command
	header         SendHeader
	ids, out       []byte
}

func (s *serveSend) run(frame []byte) error {
	if err := s.request.Decode(frame); err != nil {
		return err
	}
	if err := s.header.Decode(&s.request); err != nil {
		return err
	}
	s.ids = AppendOffsetID(s.ids[:0], storeHost, 1<<40)
	s.reply.ResetAsReply(&s.request, ReplyOK)
	result := SendResult{MessageIDs: s.ids, QueueID: s.header.QueueID, QueueOffset: 123456}
	result.Encode(&s.reply)
	s.out = s.reply.Append(s.out[:0])
	return nil
}

func sendFrames(t testing.TB) map[string][]byte {
	var command Command
	frame := jsonFrame(javaSend, "body")
	if err := command.Decode(frame); err != nil {
		t.Fatal(err)
	}
	command.Codec = CodecBinary
	return map[string][]byte{"json": frame, "binary": command.Append(nil)[4:]}
}

func TestServingASendAllocatesNothing(t *testing.T) {
	for name, frame := range sendFrames(t) {
		var server serveSend
		allocations := testing.AllocsPerRun(100, func() {
			if err := server.run(frame); err != nil {
				t.Fatal(err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkServeSend(b *testing.B) {
	for name, frame := range sendFrames(b) {
		b.Run(name, func(b *testing.B) {
			var server serveSend
			for b.Loop() {
				if err := server.run(frame); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func FuzzCommand(f *testing.F) {
	for _, frame := range sendFrames(f) {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var command, again Command
		if command.Decode(frame) != nil {
			return
		}
		_, _ = new(SendHeader).Decode(&command), new(PullHeader).Decode(&command)
		if err := again.Decode(command.Append(nil)[4:]); err != nil || !sameCommand(&command, &again) {
			t.Fatalf("%+v came back as %+v: %v", command, again, err)
		}
	})
}

// FuzzJSONFields holds the hand-written scanner to encoding/json, wherever that finds only strings.
func FuzzJSONFields(f *testing.F) {
	f.Add(`{"a":"b\u0001\ud83d\ude00","\n":"\ud800\u0041"}`)
	f.Fuzz(func(t *testing.T, fields string) {
		var want map[string]string
		if !utf8.ValidString(fields) || strings.Contains(fields, "null") || strings.Count(fields, ":") > maxFields ||
			json.Unmarshal([]byte(fields), &want) != nil {
			return
		}
		var command Command
		err := command.Decode(jsonFrame(`{"extFields":`+fields+`}`, ""))
		if err != nil || !reflect.DeepEqual(fieldMap(&command), want) {
			t.Fatalf("fields %q, want %q: %v", fieldMap(&command), want, err)
		}
	})
}

func FuzzParseInt(f *testing.F) {
	for _, text := range []string{"0", "-", "-9223372036854775808", "9223372036854775808", "18446744073709551617", "1e3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		got, ok := parseInt([]byte(text))
		if ok && (err != nil || got != want) || !ok && err == nil && strconv.FormatInt(want, 10) == text {
			t.Fatalf("parseInt(%q) = %d, %t", text, got, ok)
		}
	})
}
