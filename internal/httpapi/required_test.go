package httpapi

import (
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/adminapi"
)

func TestARequiredKeyMustBeGiven(t *testing.T) {
	n := startNode(t)
	n.accepts(`POST /topics {"name":"orders"}`)
	const send, seed = "POST /topics/orders/messages ", `POST /groups/ship/offsets {"topic":"orders","offsets":`
	for request, words := range map[string]string{
		send + `{"key":"k"}`:      `"value" is missing`,
		"POST /cluster/remove {}": `"node" is missing`,
		send + `null`:             `"value" is missing`,
		send + `{"value":"v","headers":[{"name":"a"}]}`:        `"headers[0].value" is missing`,
		seed + `[{"partition":0,"offset":0},{"partition":0}]}`: `"offsets[1].offset" is missing`,
		seed + `[{"partition":0,"offset":null}]}`:              `"offsets[0].offset" cannot be null`,
		seed + `[null]}`: `"offsets[0].partition" is missing`,
		`POST /migrations {"name":"m","from":{"user":"u"},"topics":["orders"]}`: `"from.url" is missing`,
	} {
		n.refuses(request, adminapi.CodeInvalidRequest, words)
	}
	n.refuses("GET /groups/ship", adminapi.CodeUnknownGroup, "ship")
	if place := n.accepts(send + `{"key":"k","Value":null,"headers":[{"name":"a","value":null}]}`); !strings.Contains(string(place), `"offset":0`) {
		t.Errorf("the first message that is accepted is at %s", place)
	}
}
