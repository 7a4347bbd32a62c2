package sdk

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

type textCarrier interface{ Set(name, value string) }

// fixedPropagator injects the same fields into every message.
type fixedPropagator[Carrier textCarrier] map[string]string

func (p fixedPropagator[Carrier]) Inject(_ context.Context, carrier Carrier) {
	for name, value := range p {
		carrier.Set(name, value)
	}
}

func (fixedPropagator[Carrier]) Extract(ctx context.Context, _ Carrier) context.Context { return ctx }

func TestATraceNeverFailsOrOverwritesASend(t *testing.T) {
	type fields = map[string]string
	filler := strings.Repeat("x", maxPropertiesSize-30)
	for name, c := range map[string]struct{ own, injected, want fields }{
		"plain":                  {nil, fields{traceParent: "p", traceState: "s"}, fields{traceParent: "p", traceState: "s"}},
		"a parent of its own":    {fields{traceParent: "own"}, fields{traceParent: "p", traceState: "s", "baggage": "b"}, fields{traceParent: "own", "baggage": "b"}},
		"what no property holds": {nil, fields{"baggage": "a\x02DELAY\x013", "DELAY": "3", "": "x", traceParent: "p"}, fields{traceParent: "p"}},
		"no room":                {fields{"big": filler}, fields{traceParent: strings.Repeat("p", 55)}, fields{"big": filler}},
	} {
		var chosen settings
		WithPropagator(fixedPropagator[textCarrier](c.injected))(&chosen)
		out, err := (&producer{propagator: chosen.propagator}).encode(t.Context(), &Message{Topic: "orders", ID: "i", Body: []byte("x"), Properties: c.own})
		if err != nil {
			t.Fatal(name, err)
		}
		got := fields{}
		for name, value := range rocketmq.Properties(out.properties.Bytes).All() {
			got[string(name)] += string(value)
		}
		if delete(got, property.ID); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %.100q", name, got)
		}
	}
}

func TestAPropagatorThatCannotWorkIsRefused(t *testing.T) {
	type otherCarrier interface {
		textCarrier
		Delete(name string)
	}
	for _, option := range []Option{WithPropagator[textCarrier](nil), WithPropagator(fixedPropagator[otherCarrier]{})} {
		chosen := defaultSettings()
		option(&chosen)
		if err := chosen.check(); err == nil || !strings.Contains(err.Error(), "WithPropagator") {
			t.Errorf("got %v", err)
		}
	}
}
