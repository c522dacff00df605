// Command gbdtlr-latency prints the nanoseconds that each call takes.
// Arguments: model, records, records a call, calls, and the visitor's fields.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gbdtlr"
	"gbdtlr/internal/jsonlines"
)

func main() {
	scorer := must(gbdtlr.Open(os.Args[1], gbdtlr.Options{}))
	records := must(jsonlines.ReadFile(os.Args[2]))
	size, calls := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	var shared, own []string
	for _, column := range scorer.Columns() {
		if size > 1 && slices.Contains(os.Args[5:], column.Name) {
			shared = append(shared, column.Name)
		} else {
			own = append(own, column.Name)
		}
	}
	var visitors, candidates []gbdtlr.Record
	for row, record := range records {
		if row%size == 0 {
			visitors = append(visitors, built(record, shared))
		}
		candidates = append(candidates, built(record, own))
	}
	times := make([]time.Duration, calls)
	for call := range times {
		first := call % (len(candidates) / size) * size
		start := time.Now()
		if size == 1 {
			must(scorer.Score(candidates[first]))
		} else {
			must(scorer.ScoreCandidates(visitors[first/size], candidates[first:first+size]))
		}
		times[call] = time.Since(start)
	}
	for _, taken := range times {
		fmt.Println(taken.Nanoseconds())
	}
}

// built makes a record as a service's code would, since parsing is not part of scoring.
func built(parsed gbdtlr.Record, names []string) gbdtlr.Record {
	record := gbdtlr.Record{}
	for _, name := range names {
		switch value := parsed[name].(type) {
		case json.Number:
			if whole, err := value.Int64(); err == nil {
				record[name] = whole
			} else {
				record[name] = must(value.Float64())
			}
		case string:
			record[name] = strings.Clone(value)
		default:
			record[name] = value
		}
	}
	return record
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
