package migrate

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
)

func TestALinksFieldsBelongToAFormatLevel(t *testing.T) {
	var names []string
	for _, field := range append(reflect.VisibleFields(reflect.TypeFor[settings]()), reflect.VisibleFields(reflect.TypeFor[adminapi.Source]())...) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
			names = append(names, name)
		}
	}
	brokertest.CheckLevels(t, "fields of a link", names, strings.Fields("name from topics bytesPerSecond stopped url user password mechanism tls ca cert key"))
}

func TestALinkThatCannotBeResumedShowsWhy(t *testing.T) {
	core := brokertest.Open(t, broker.Options{})
	if err := core.PutLink(t.Context(), "move", `{"name":"move","from":{"url":"kafka://source:9092","token":"secret"},"topics":["orders"],"stopped":true}`); err != nil {
		t.Fatal(err)
	}
	m := Open(core)
	defer m.Close()
	list, err := m.List(t.Context())
	if err != nil || len(list) != 1 || !strings.Contains(list[0].Problem, `unknown field "token"`) || strings.Contains(list[0].Problem, "secret") {
		t.Fatalf("the list is %+v, %v", list, err)
	}
	if _, err := m.Status(t.Context(), adminapi.MigrationPart{Name: "move"}); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), list[0].Problem) {
		t.Errorf("its status gives %v", err)
	}
	again := adminapi.NewMigration{Name: "move", From: adminapi.Source{URL: "kafka://source:9092"}, Topics: []string{"orders"}}
	if err := m.store(t.Context(), settings{NewMigration: again, Stopped: true}); err != nil {
		t.Fatal(err)
	}
	if list, err = m.List(t.Context()); err != nil || len(list) != 1 || list[0].Problem != "" {
		t.Errorf("once it is replaced the list is %+v, %v", list, err)
	}
}
