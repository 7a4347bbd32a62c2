package sdk

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const sqlExpressionType = "SQL92"

// messageFilter travels with every pull, so what a consumer gets never depends on another's heartbeat.
type messageFilter struct {
	expression, expressionType string
	tags                       []string // nil unless it selects by tag
	version                    int64    // of a group's filters, a stock broker keeps the highest
}

func newMessageFilter(tags, sql string) (messageFilter, error) {
	filter := messageFilter{expressionType: "TAG", version: time.Now().UnixMilli()}
	if sql != "" {
		filter.expression, filter.expressionType = sql, sqlExpressionType
		if tags != "" {
			return filter, fmt.Errorf("%w: Tags and SQL are both set; test TAGS in the condition instead", ErrInvalidSubscription)
		}
		return filter, nil
	}
	filter.expression = cmp.Or(strings.TrimSpace(tags), "*")
	if filter.tags = remote.SplitTags(filter.expression); filter.tags == nil && filter.expression != "*" {
		return filter, fmt.Errorf("%w: Tags %q names no tag", ErrInvalidSubscription, tags)
	}
	return filter, nil
}

func (f *messageFilter) subscriptionTo(topic string) rocketmq.Subscription {
	return rocketmq.Subscription{Topic: topic, Expression: f.expression, ExpressionType: f.expressionType, Version: f.version}
}

// admits checks the tag, of which a stock broker compares only a hash.
func (f *messageFilter) admits(message *rocketmq.Message) bool {
	if f.tags == nil {
		return true
	}
	tag, _ := message.Properties.Get(property.Tag)
	return slices.ContainsFunc(f.tags, func(wanted string) bool { return wanted == string(tag) })
}

// checkFilter must precede a queue's first pull: a stock broker takes a condition that it cannot parse
// for no filter at all.
func (l *queueLink) checkFilter(ctx context.Context) error {
	if l.filter.expressionType != sqlExpressionType {
		return nil
	}
	_, err := l.callWithBody(ctx, rocketmq.RequestCheckFilter, map[string]any{
		"clientId": l.cluster.ClientID(), "group": l.group, "subscriptionData": l.filter.subscriptionTo(l.queue.Topic),
	})
	// The system error is a stock broker's without enablePropertyFilter.
	if remote.HasCode(err, rocketmq.ReplyBadFilter) || remote.HasCode(err, rocketmq.ReplySystemError) {
		//nolint:errorlint // it must not pass for ErrUnavailable
		return fmt.Errorf("%w: %s refuses the SQL %q: %v", ErrInvalidSubscription, l.queue.BrokerName, l.filter.expression, err)
	}
	return err
}
