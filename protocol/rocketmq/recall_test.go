package rocketmq

import (
	"errors"
	"testing"
)

func TestRecallHandle(t *testing.T) {
	handle := RecallHandle{Topic: "orders", BrokerName: "broker-a", DueAt: 1800000000000, UniqueKey: "o 1"}
	const text = "djEgb3JkZXJzIGJyb2tlci1hIDE4MDAwMDAwMDAwMDAgbyAx"
	if parsed, err := ParseRecallHandle(text); handle.String() != text || parsed != handle || err != nil {
		t.Errorf("wrote %s, read %+v, %v", handle, parsed, err)
	}
	// Empty, not base64, "v1 a b 1", "v2 a b 1 c" and "v1 a b x c".
	for _, bad := range []string{"", "?", "djEgYSBiIDE=", "djIgYSBiIDEgYw==", "djEgYSBiIHggYw=="} {
		if _, err := ParseRecallHandle(bad); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func FuzzRecallHandle(f *testing.F) {
	f.Add(RecallHandle{Topic: "t", BrokerName: "b", DueAt: 1, UniqueKey: "k"}.String())
	f.Fuzz(func(t *testing.T, text string) {
		handle, err := ParseRecallHandle(text)
		if err != nil {
			return
		}
		if again, err := ParseRecallHandle(handle.String()); again != handle || err != nil {
			t.Errorf("%+v became %+v, %v", handle, again, err)
		}
	})
}
