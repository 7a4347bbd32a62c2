package rocketmqconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// ValueFile holds the KV config in the data directory of a name server that has no broker.
const ValueFile = "kv-config.json"

const valueFileVersion = 1

// The checksum covers the values and not their layout. A file that someone has written has none.
type valueFileContent struct {
	Version    int                          `json:"version"`
	Checksum   *uint32                      `json:"checksum"`
	Namespaces map[string]map[string]string `json:"namespaces"`
}

func (c *valueFileContent) sum() uint32 {
	canonical, _ := json.Marshal(c.Namespaces) // it holds only text
	return crc32.ChecksumIEEE(canonical)
}

// EncodeValues returns the content of a ValueFile.
func EncodeValues(namespaces map[string]map[string]string) []byte {
	// As they will be read back: JSON replaces what is not UTF-8.
	content := valueFileContent{Version: valueFileVersion}
	text, _ := json.Marshal(namespaces)
	_ = json.Unmarshal(text, &content.Namespaces)
	content.Checksum = new(content.sum())
	text, _ = json.MarshalIndent(content, "", "  ")
	return text
}

// VersionError is the version of a ValueFile that is a later release's, and so not known to be damaged.
type VersionError int

func (version VersionError) Error() string {
	return fmt.Sprintf("the file has version %d, and this release reads only version %d", int(version), valueFileVersion)
}

// DecodeValues reads a ValueFile. Of a later version's it looks at nothing else, since that may have any form.
func DecodeValues(text []byte) (namespaces map[string]map[string]string, err error) {
	// An editor may have added a byte order mark.
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	var common struct{ Version int }
	if json.Unmarshal(text, &common) == nil && common.Version > valueFileVersion {
		return nil, VersionError(common.Version)
	}
	var content valueFileContent
	switch err := json.Unmarshal(text, &content); {
	case err != nil:
		return nil, fmt.Errorf("not the UTF-8 JSON of a KV config: %w", err)
	case content.Version != valueFileVersion:
		return nil, fmt.Errorf("the file has version %d, and this release reads only version %d", content.Version, valueFileVersion)
	case content.Checksum != nil && *content.Checksum != content.sum():
		return nil, errors.New("the values do not match their checksum; check them, and then delete the checksum's line")
	}
	return content.Namespaces, nil
}
