package kafkaapi

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/twinmq/twinmq/internal/broker"
)

const clientFilterForm = "write [twinmq:TOPIC tag=A||B] or [twinmq:TOPIC sql=EXPRESSION]"

var (
	filterOpening = regexp.MustCompile(`(?i)\[\s*twinmq\s*:`)
	filterHead    = regexp.MustCompile(`(?i)^\s*([^\s\]]+)\s+(tag|sql)\s*=`)
	// strayFilter finds a filter whose opening is mistyped, and leaves alone a name such as app@twinmq:9092.
	strayFilter = regexp.MustCompile(`(?is)twinmq.*\s(tags?|sql(92)?)\s*=`)
	// secondClause would otherwise pass for a part of a tag.
	secondClause = regexp.MustCompile(`(?i)\s(tag|sql)\s*=|\[\s*twinmq\s*:`)
)

// clientFilters holds the filters of a client id by topic. A nil filter selects all.
type clientFilters map[string]*broker.Filter

// parseClientFilters finds the filters in a client id, whose other text is the client's own.
// Its error is a refusal with the code INVALID_CONFIG, which no client retries in silence.
func parseClientFilters(clientID string) (clientFilters, error) {
	var filters clientFilters
	for rest := clientID; ; {
		opening := filterOpening.FindStringIndex(rest)
		outside := rest
		if opening != nil {
			outside = rest[:opening[0]]
		}
		if stray := strayFilter.FindString(outside); stray != "" {
			return nil, refuse(kerr.InvalidConfig, "client.id holds %.200q, which is no filter; %s", stray, clientFilterForm)
		}
		if opening == nil {
			return filters, nil
		}
		topic, filter, after, err := cutClientFilter(rest[opening[1]:])
		if _, repeated := filters[topic]; repeated && err == nil {
			err = fmt.Errorf("topic %s has a filter already", topic)
		}
		if err != nil {
			return nil, refuse(kerr.InvalidConfig, "the filter at byte %d of client.id: %v", len(clientID)-len(rest)+opening[0]+1, err)
		}
		if filters == nil {
			filters = clientFilters{}
		}
		filters[topic], rest = filter, after
	}
}

// cutClientFilter reads a filter from after its opening, and returns what follows its bracket.
func cutClientFilter(text string) (topic string, filter *broker.Filter, rest string, err error) {
	head := filterHead.FindStringSubmatch(text)
	if head == nil {
		return "", nil, "", errors.New("it must start with a topic and then tag= or sql=; " + clientFilterForm)
	}
	topic, text = head[1], text[len(head[0]):]
	if err := broker.CheckKafkaName(topic); err != nil {
		return "", nil, "", err
	}
	isTag := strings.EqualFold(head[2], "tag")
	end := closingBracket(text, !isTag)
	if end < 0 {
		return "", nil, "", errors.New("it has no closing ], or a quote is left open")
	}
	switch expression := text[:end]; {
	case strings.TrimSpace(expression) == "":
		err = errors.New("its expression is empty")
	case !isTag:
		filter, err = broker.ParseFilter("SQL92", expression)
	case secondClause.MatchString(expression):
		err = errors.New("each pair of brackets takes one tag= or one sql=")
	default:
		filter, err = broker.ParseFilter("TAG", expression)
	}
	return topic, filter, text[end+1:], err
}

// closingBracket returns the index of the first ], or -1. With quoting, one in an SQL string does not count.
func closingBracket(text string, quoting bool) int {
	quoted := false
	for index := range len(text) {
		switch {
		case text[index] == '\'' && quoting:
			quoted = !quoted // a doubled quote leaves the string and enters it again
		case text[index] == ']' && !quoted:
			return index
		}
	}
	return -1
}

// String is the same for client ids that differ only in their own text or in how they order and
// space their filters. It is empty if nothing is filtered.
func (f clientFilters) String() string {
	var text strings.Builder
	for _, topic := range slices.Sorted(maps.Keys(f)) {
		if f[topic] != nil {
			fmt.Fprintf(&text, "[twinmq:%s %s]", topic, f[topic])
		}
	}
	return text.String()
}
