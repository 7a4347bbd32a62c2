package compression

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

type sample struct {
	codec Codec
	data  []byte
}

func through[W io.WriteCloser](t testing.TB, open func(io.Writer) W, plain []byte) []byte {
	var out bytes.Buffer
	writer := open(&out)
	_, err := writer.Write(plain)
	if err = errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func samples(t testing.TB, plain []byte) []sample {
	return []sample{
		{Gzip, through(t, gzip.NewWriter, plain)},
		{Zlib, through(t, zlib.NewWriter, plain)},
		{LZ4, through(t, lz4.NewWriter, plain)},
		{Zstd, zstd.EncodeTo(nil, plain)},
		{Snappy, snappy.Encode(nil, plain)},
		{Snappy, xerial.Encode(nil, plain)},
	}
}

func TestEveryCodecInflatesAndRefusesACutStream(t *testing.T) {
	for _, plain := range [][]byte{[]byte("x"), []byte("a short text"), make([]byte, 3<<20)} {
		for _, sample := range samples(t, plain) {
			if _, err := Inflate(sample.codec, sample.data[:len(sample.data)-1], MaxInflatedSize); err == nil {
				t.Errorf("codec %d takes a cut stream of %d bytes", sample.codec, len(plain))
			}
			if inflated, err := Inflate(sample.codec, sample.data, MaxInflatedSize); err != nil || !bytes.Equal(inflated.Bytes, plain) {
				t.Errorf("codec %d does not give %d bytes back: %v", sample.codec, len(plain), err)
			}
		}
	}
}

func TestInflatingStopsAtTheLimit(t *testing.T) {
	frame := zstd.EncodeTo(nil, make([]byte, 1<<20))
	if _, err := Inflate(Zstd, bytes.Repeat(frame, 1000), MaxInflatedSize); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}
