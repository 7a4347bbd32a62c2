package rocketmq

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// RecallHandle names a pending timer in [RequestRecall]. It is not opaque: Java reads the broker's
// name from it.
type RecallHandle struct {
	Topic, BrokerName string
	DueAt             int64
	UniqueKey         string
}

// String returns the handle as the reply to a send carries it.
func (h RecallHandle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.BrokerName, h.DueAt, h.UniqueKey))
}

// ParseRecallHandle is the inverse of [RecallHandle.String].
func ParseRecallHandle(handle string) (RecallHandle, error) {
	text, err := base64.URLEncoding.DecodeString(handle)
	if parts := strings.SplitN(string(text), " ", 5); err == nil && len(parts) == 5 && parts[0] == "v1" {
		if dueAt, err := strconv.ParseInt(parts[3], 10, 64); err == nil {
			return RecallHandle{Topic: parts[1], BrokerName: parts[2], DueAt: dueAt, UniqueKey: parts[4]}, nil
		}
	}
	return RecallHandle{}, malformed("%.80q is not a recall handle", handle)
}
