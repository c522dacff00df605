// Command gbdtlr-score scores JSON Lines from standard input.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"gbdtlr"
	"gbdtlr/internal/jsonlines"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func run(arguments []string) error {
	if len(arguments) == 0 {
		return errors.New("usage: gbdtlr-score MODEL [OPTIONAL_FIELD ...] < records.jsonl")
	}
	scorer, err := gbdtlr.Open(arguments[0], gbdtlr.Options{Optional: arguments[1:]})
	if err != nil {
		return err
	}
	defer scorer.Close()
	out := json.NewEncoder(os.Stdout)
	return jsonlines.Each(os.Stdin, func(record gbdtlr.Record) error {
		score, err := scorer.Score(record)
		if err != nil {
			return err
		}
		return out.Encode(score)
	})
}
