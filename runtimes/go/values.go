package gbdtlr

// The rules for one value, which are those of the Python package.

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

var expected = map[string]string{
	"numeric": "a number",
	"string":  "a string",
	"integer": "a whole-number id of up to 64 bits (a float keeps only 53)",
}

// A reader gives a tensor's cell for a plain value, and whether the value suits the column.
type reader[T any] func(c *column, value any) (T, bool)

// fill lays records out row by row, taking from shared the fields that they lack.
func fill[T any](columns []column, shared Record, records []Record, read reader[T]) ([]T, error) {
	cells := make([]T, 0, len(records)*len(columns))
	for _, record := range records {
		for at := range columns {
			c := &columns[at]
			value, found := record[c.Name]
			if !found {
				value, found = shared[c.Name]
			}
			if !found && !c.optional {
				return nil, fmt.Errorf(
					"%w: field '%s' is absent; give null for a missing value, or make it optional",
					ErrInput, c.Name)
			}
			narrowed := plain(value)
			if narrowed == "" && c.Kind != "string" {
				narrowed = nil
			}
			cell, suits := read(c, narrowed)
			if !suits {
				return nil, fmt.Errorf("%w: field '%s' holds %.40q (%T), but the model expects %s",
					ErrInput, c.Name, fmt.Sprint(value), value, expected[c.Kind])
			}
			cells = append(cells, cell)
		}
	}
	return cells, nil
}

// plain narrows a usable value to nil, string, int64, uint64, float32 or float64.
func plain(value any) any {
	switch v := value.(type) {
	case nil, string, int64:
		return value
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return n
		}
		if n, err := v.Float64(); err == nil || math.IsInf(n, 0) {
			return n
		}
		return value
	}
	switch v := reflect.ValueOf(value); {
	case v.CanFloat() && math.IsNaN(v.Float()), v.Kind() == reflect.Pointer && v.IsNil():
		return nil
	case v.Kind() == reflect.Float32:
		return float32(v.Float())
	case v.CanFloat():
		return v.Float()
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return v.Uint()
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Bool && v.Bool():
		return int64(1)
	case v.Kind() == reflect.Bool:
		return int64(0)
	case v.Kind() == reflect.Pointer:
		return plain(v.Elem().Interface())
	}
	return value
}

func asNumber[T float32 | float64](_ *column, value any) (T, bool) {
	switch v := value.(type) {
	case nil:
		return T(math.NaN()), true
	case float64:
		return T(v), true
	case float32:
		return T(v), true
	case int64:
		return T(float64(v)), true
	case uint64:
		return T(float64(v)), true
	}
	return 0, false
}

func asID(c *column, value any) (int64, bool) {
	isWhole := func(v, limit float64) bool { return v == math.Trunc(v) && math.Abs(v) < limit }
	switch v := value.(type) {
	case nil:
		id, err := strconv.ParseInt(c.Missing, 10, 64)
		return id, err == nil
	case int64:
		return v, true
	case uint64:
		return int64(v), true // an unsigned id is known by its 64 bits
	case float64:
		return int64(v), isWhole(v, 1<<53)
	case float32:
		return int64(v), isWhole(float64(v), 1<<24)
	}
	return 0, false
}

func asText(c *column, value any) (string, bool) {
	if value == nil {
		return c.Missing, true
	}
	text, isText := value.(string)
	// A C string would end at NUL, so the graph knows such strings by a second spelling.
	if strings.IndexByte(text, 0) >= 0 {
		text = "\x1b" + hex.EncodeToString([]byte(text))
	}
	return text, isText
}
