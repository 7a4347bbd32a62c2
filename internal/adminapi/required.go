package adminapi

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// CheckRequired refuses a body, which has been decoded, that lacks a key without omitempty at any depth. Decoding
// leaves such a field at zero, which may well mean something: a tombstone, or the first offset.
func (r Route) CheckRequired(body []byte) error {
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return checkRequired("", r.Request, value)
}

func checkRequired(path string, kind reflect.Type, value any) error {
	switch kind.Kind() {
	case reflect.Pointer:
		if value != nil {
			return checkRequired(path, kind.Elem(), value)
		}
	case reflect.Slice:
		items, _ := value.([]any)
		for index, item := range items {
			if err := checkRequired(fmt.Sprintf("%s[%d]", path, index), kind.Elem(), item); err != nil {
				return err
			}
		}
	case reflect.Struct:
		object, _ := value.(map[string]any)
		for _, field := range reflect.VisibleFields(kind) {
			if err := checkField(path, field, object); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

func checkField(parent string, field reflect.StructField, object map[string]any) error {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" || name == "-" {
		return nil
	}
	path, required := strings.TrimPrefix(parent+"."+name, "."), !strings.Contains(options, "omit")
	// Null is a value of bytes and lists. In place of a number or a string, it would be taken for zero.
	nullable := field.Type.Kind() == reflect.Slice || field.Type.Kind() == reflect.Pointer
	given := false
	for key, value := range object {
		if !strings.EqualFold(key, name) { // as encoding/json matches them
			continue
		}
		if given = true; value == nil && required && !nullable {
			return fmt.Errorf("%q cannot be null", path)
		} else if value == nil {
			continue
		}
		if err := checkRequired(path, field.Type, value); err != nil {
			return err
		}
	}
	if required && !given {
		return fmt.Errorf("%q is missing", path)
	}
	return nil
}
