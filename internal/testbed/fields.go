package testbed

import (
	"encoding/json"
	"reflect"
)

// EachField visits two values for every exported field of T, at any depth. Both have all
// fields set, and they differ in that one alone. Its path is like "Workspaces.Workspace.Name".
func EachField[T any](visit func(path string, before, after *T)) {
	var all filler
	all.fill(reflect.ValueOf(new(T)).Elem(), "")
	for _, path := range all.paths {
		before, after := new(T), new(T)
		new(filler).fill(reflect.ValueOf(before).Elem(), "")
		(&filler{edited: path}).fill(reflect.ValueOf(after).Elem(), "")
		visit(path[1:], before, after)
	}
}

type filler struct {
	edited string
	paths  []string
}

func (f *filler) fill(value reflect.Value, path string) {
	switch kind := value.Kind(); {
	case kind == reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() {
				f.fill(member, path+"."+field.Name)
			}
		}
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.fill(value.Elem(), path)
	case kind == reflect.Slice && value.Type() != reflect.TypeFor[json.RawMessage]():
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		f.fill(value.Index(0), path)
	case kind == reflect.Map:
		entry := reflect.New(value.Type().Elem()).Elem()
		f.fill(entry, path)
		value.Set(reflect.MakeMap(value.Type()))
		key := reflect.New(value.Type().Key()).Elem()
		if key.Kind() == reflect.String {
			key.SetString("key")
		}
		value.SetMapIndex(key, entry)
	default:
		f.paths = append(f.paths, path)
		setScalar(value, path == f.edited)
	}
}

func setScalar(value reflect.Value, edited bool) {
	number, text := int64(1), "1"
	if edited {
		number, text = 2, "2"
	}
	switch value.Kind() {
	case reflect.Bool:
		value.SetBool(edited)
	case reflect.String:
		value.SetString(text)
	case reflect.Slice:
		value.SetBytes([]byte(text))
	default:
		value.Set(reflect.ValueOf(number).Convert(value.Type()))
	}
}
