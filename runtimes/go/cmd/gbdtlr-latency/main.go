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
	"time"

	"gbdtlr"
	"gbdtlr/internal/jsonlines"
)

func main() {
	scorer := must(gbdtlr.Open(os.Args[1], gbdtlr.Options{}))
	records := must(jsonlines.ReadFile(os.Args[2]))
	size, calls := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	var visitors, candidates []gbdtlr.Record
	for _, record := range records {
		visitor, candidate := gbdtlr.Record{}, gbdtlr.Record{}
		for name, value := range record {
			if size > 1 && slices.Contains(os.Args[5:], name) {
				visitor[name] = parsed(value)
			} else {
				candidate[name] = parsed(value)
			}
		}
		visitors, candidates = append(visitors, visitor), append(candidates, candidate)
	}
	times := make([]time.Duration, calls)
	for call := range times {
		first := call % (len(records) / size) * size
		start := time.Now()
		if size == 1 {
			must(scorer.Score(candidates[first]))
		} else {
			must(scorer.ScoreCandidates(visitors[first], candidates[first:first+size]))
		}
		times[call] = time.Since(start)
	}
	for _, taken := range times {
		fmt.Println(taken.Nanoseconds())
	}
}

// parsed gives a number its Go type, since parsing is not part of scoring.
func parsed(value any) any {
	digits, isNumber := value.(json.Number)
	if !isNumber {
		return value
	}
	if whole, err := digits.Int64(); err == nil {
		return whole
	}
	return must(digits.Float64())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
