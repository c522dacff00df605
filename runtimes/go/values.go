package gbdtlr

// The rules for one value, which are those of the Python package.

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

type kind int

const (
	numericKind kind = iota
	stringKind
	integerKind
)

var kinds = map[string]kind{"numeric": numericKind, "string": stringKind, "integer": integerKind}

var expected = [...]string{
	numericKind: "a number",
	stringKind:  "a string",
	integerKind: "a whole-number id of up to 64 bits (a float keeps only 53)",
}

// field is a column of the model, as records fill it.
type field struct {
	name    string
	kind    kind
	leftOut cell // its value where no record gives one; absent if it is required
	addsUp  bool // whether a candidate's value adds to the visitor's, or else replaces it
}

// refusal says why the record has no usable value for the field.
func (f *field) refusal(record Record) error {
	value, isGiven := record[f.name]
	if !isGiven {
		return fmt.Errorf("%w: field '%s' is absent; give null for a missing value, or make it optional",
			ErrInput, f.name)
	}
	return fmt.Errorf("%w: field '%s' holds %.40q (%T), but the model expects %s",
		ErrInput, f.name, fmt.Sprint(value), value, expected[f.kind])
}

// cell is a value in the one type that its field has. It is laid out as gbdtlr_value in gbdtlr.h.
type cell struct {
	holds  int32
	length uint32 // of text
	bits   uint64 // a number's or an id's; for text, where it starts in the request's
}

const (
	absent  = 0
	missing = 1
	number  = 2
	id      = 4
	text    = 6
)

// read gives an absent cell if the value does not suit the kind of field.
func (r *request) read(k kind, value any) cell {
	switch v := value.(type) {
	case nil:
		return cell{holds: missing}
	case string:
		return r.readText(k, v)
	case float64:
		return readFloat(k, v, 1<<53)
	case int64:
		return readInteger(k, uint64(v), float64(v))
	case int:
		return readInteger(k, uint64(v), float64(v))
	case json.Number:
		return readDigits(k, v)
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Float32:
		return readFloat(k, v.Float(), 1<<24)
	case v.CanFloat():
		return readFloat(k, v.Float(), 1<<53)
	case v.CanInt():
		return readInteger(k, uint64(v.Int()), float64(v.Int()))
	case v.CanUint():
		return readInteger(k, v.Uint(), float64(v.Uint()))
	case v.Kind() == reflect.String:
		return r.readText(k, v.String())
	case v.Kind() == reflect.Bool && v.Bool():
		return readInteger(k, 1, 1)
	case v.Kind() == reflect.Bool:
		return readInteger(k, 0, 0)
	case v.Kind() == reflect.Pointer && v.IsNil():
		return cell{holds: missing}
	case v.Kind() == reflect.Pointer:
		return r.read(k, v.Elem().Interface())
	}
	return cell{}
}

func (r *request) readText(k kind, value string) cell {
	switch {
	case k == stringKind && uint64(len(value)) <= math.MaxUint32:
		start := len(r.text)
		r.text = append(r.text, value...)
		return cell{text, uint32(len(value)), uint64(start)}
	case value == "":
		return cell{holds: missing}
	}
	return cell{}
}

// readFloat takes a float as an id only below the size from which its type rounds whole numbers.
func readFloat(k kind, value, roundedFrom float64) cell {
	switch {
	case math.IsNaN(value):
		return cell{holds: missing}
	case k == numericKind:
		return cell{holds: number, bits: math.Float64bits(value)}
	case k == integerKind && value == math.Trunc(value) && math.Abs(value) < roundedFrom:
		return cell{holds: id, bits: uint64(int64(value))}
	}
	return cell{}
}

// readInteger knows an id, signed or not, by its 64 bits.
func readInteger(k kind, bits uint64, value float64) cell {
	switch k {
	case numericKind:
		return cell{holds: number, bits: math.Float64bits(value)}
	case integerKind:
		return cell{holds: id, bits: bits}
	}
	return cell{}
}

func readDigits(k kind, digits json.Number) cell {
	if n, err := digits.Int64(); err == nil {
		return readInteger(k, uint64(n), float64(n))
	}
	if n, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
		return readInteger(k, n, float64(n))
	}
	if n, err := digits.Float64(); err == nil || math.IsInf(n, 0) {
		return readFloat(k, n, 1<<53)
	}
	return cell{}
}
