// Package jsonlines reads one JSON object a line, keeping all 64 bits of an id.
package jsonlines

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"unicode/utf8"
)

// Each calls use for every record. An error names its line.
func Each(source io.Reader, use func(map[string]any) error) error {
	lines := bufio.NewScanner(source)
	lines.Buffer(nil, math.MaxInt)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		var record map[string]any
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		err := decoder.Decode(&record)
		if err == nil && (record == nil || int(decoder.InputOffset()) < len(line)) {
			err = errors.New("a line must hold one JSON object")
		}
		if err == nil && !isUnicode(line) {
			err = errors.New("it holds a lone surrogate, or text that is not UTF-8")
		}
		if err == nil {
			err = use(record)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return lines.Err()
}

var escapes = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

// isUnicode finds the text that the decoder turns into U+FFFD, which may be a category.
func isUnicode(line []byte) bool {
	isLone := func(escape [][]byte) bool { return escape[1] != nil }
	return utf8.Valid(line) && !slices.ContainsFunc(escapes.FindAllSubmatch(line, -1), isLone)
}

// ReadFile returns all of a file's records.
func ReadFile(path string) ([]map[string]any, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var records []map[string]any
	err = Each(file, func(record map[string]any) error {
		records = append(records, record)
		return nil
	})
	return records, err
}
