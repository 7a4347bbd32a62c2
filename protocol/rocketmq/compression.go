package rocketmq

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// PlainBody returns the body as the application wrote it: Body itself, or a new slice inflated from
// it. A body that inflates to more than limit bytes is an error.
func (m *Message) PlainBody(limit int) ([]byte, error) {
	if m.SysFlag&SysFlagCompressed == 0 {
		return m.Body, nil
	}
	inflater, err := newInflater(m.SysFlag&SysFlagCodecMask, bytes.NewReader(m.Body))
	if err != nil {
		return nil, malformed("a compressed body: %v", err)
	}
	defer func() { _ = inflater.Close() }() // it reports nothing that reading did not
	body, err := io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
	if err != nil {
		return nil, malformed("a compressed body: %v", err)
	}
	if len(body) > limit {
		return nil, malformed("a compressed body inflates to more than %d bytes", limit)
	}
	return body, nil
}

func newInflater(codec int32, compressed io.Reader) (io.ReadCloser, error) {
	switch codec {
	case 0, SysFlagZlib:
		return zlib.NewReader(compressed)
	case SysFlagLZ4:
		return io.NopCloser(lz4.NewReader(compressed)), nil
	case SysFlagZstd:
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<27))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("unknown codec %d", codec>>8)
}
