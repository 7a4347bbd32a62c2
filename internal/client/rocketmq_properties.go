package client

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func toProperties(message Message) (rocketmq.Properties, error) {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	pairs := []Header{{property.ID, []byte(cmp.Or(message.ID, fmt.Sprintf("%X", id)))}}
	if message.Value == nil {
		pairs = append(pairs, Header{property.Tombstone, []byte("true")})
	}
	if len(message.Key) > 0 {
		pairs = append(pairs, Header{property.Keys, message.Key})
	}
	if message.Tag != "" {
		pairs = append(pairs, Header{property.Tag, []byte(message.Tag)})
	}
	if message.Delay > 0 {
		pairs = append(pairs, Header{property.DelayMillis, message.delayMilliseconds()})
	}

	var properties rocketmq.Properties
	for _, pair := range append(pairs, message.Headers...) {
		if text := pair.Name + " " + string(pair.Value); strings.ContainsAny(text, "\x01\x02") || !utf8.ValidString(text) {
			return nil, fmt.Errorf("the RocketMQ property %q must be UTF-8 text without the bytes 0x01 and 0x02", pair.Name)
		}
		if _, repeated := properties.Get(pair.Name); repeated {
			return nil, fmt.Errorf("the RocketMQ property %q cannot have two values", pair.Name)
		}
		properties = rocketmq.AppendProperty(properties, pair.Name, pair.Value)
	}
	if len(properties) > rocketmq.MaxPropertiesSize {
		return nil, fmt.Errorf("key, tag and headers take %d bytes; RocketMQ's limit is %d", len(properties), rocketmq.MaxPropertiesSize)
	}
	return properties, nil
}

func fromProperties(properties rocketmq.Properties, body []byte) Message {
	message := Message{Value: body}
	if body == nil {
		message.Value = []byte{}
	}
	for name, value := range properties.All() {
		switch string(name) {
		case property.Keys:
			message.Key = value
		case property.Tag:
			message.Tag = string(value)
		case property.ID:
			message.ID = string(value)
		case property.Tombstone:
			if len(body) == 0 && bytes.Equal(value, []byte("true")) {
				message.Value = nil
			}
		case property.Cluster, property.Region, "WAIT":
			// Brokers and producers add these for themselves.
		case property.DelayLevel, property.DelaySeconds, property.DelayMillis, property.DeliverAt, property.Half, property.ProducerGroup, property.CheckAfter:
			// These have acted, and would hold a forwarded message back a second time.
		default:
			message.Headers = append(message.Headers, Header{Name: string(name), Value: value})
		}
	}
	return message
}
