// Command gbdtlr-latency prints the nanoseconds that each call takes.
// Arguments: model, records, records a call, calls.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"gbdtlr"
	"gbdtlr/internal/jsonlines"
)

func main() {
	scorer := must(gbdtlr.Open(os.Args[1], gbdtlr.Options{}))
	records := must(jsonlines.ReadFile(os.Args[2]))
	size, calls := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	for _, record := range records { // parsing is not part of scoring
		for name, value := range record {
			if number, isNumber := value.(json.Number); isNumber {
				record[name] = must(number.Float64())
			}
		}
	}
	times := make([]time.Duration, calls)
	for call := range times {
		first := call * size % (len(records) - size)
		start := time.Now()
		must(scorer.ScoreBatch(records[first : first+size]))
		times[call] = time.Since(start)
	}
	for _, taken := range times {
		fmt.Println(taken.Nanoseconds())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
