package fair

import (
	"reflect"
	"time"
)

// SizeOf estimates the memory that a value of plain data refers to, such as one
// of package api. What it refers to twice is counted twice. It must hold no cycle.
func SizeOf(value any) int64 {
	if value == nil {
		return 0
	}
	return whole(reflect.ValueOf(value))
}

// SizeOfValue is SizeOf for one who has reflected already.
func SizeOfValue(value reflect.Value) int64 { return whole(value) }

func whole(value reflect.Value) int64 { return int64(value.Type().Size()) + beyond(value) }

// beyond is the size of what a value points to.
func beyond(value reflect.Value) (size int64) {
	switch value.Kind() {
	case reflect.String:
		return int64(value.Len())
	case reflect.Pointer, reflect.Interface:
		if !value.IsNil() {
			return whole(value.Elem())
		}
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return int64(value.Len())
		}
		for i := range value.Len() {
			size += whole(value.Index(i))
		}
	case reflect.Map:
		// A map's table is about half empty.
		size = int64(value.Len()) * int64(value.Type().Key().Size()+value.Type().Elem().Size())
		for key, element := range value.Seq2() {
			size += whole(key) + whole(element)
		}
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[time.Time]() {
			return 0 // its zone is shared
		}
		for i := range value.NumField() {
			size += beyond(value.Field(i))
		}
	}
	return size
}
