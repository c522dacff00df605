// Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE.
package gbdtlr_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gbdtlr"
	"gbdtlr/internal/jsonlines"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(name string) string { return filepath.Join(os.Getenv("GBDTLR_SUITE"), name) }

func lines(name string) []gbdtlr.Record { return must(jsonlines.ReadFile(file(name))) }

func texts(list any) (found []string) {
	for _, item := range list.([]any) {
		found = append(found, item.(string))
	}
	return found
}

func open(t *testing.T) (*gbdtlr.Scorer, []gbdtlr.Record) {
	if os.Getenv("GBDTLR_SUITE") == "" {
		t.Skip("needs the models that make test-runtimes writes")
	}
	scorer := must(gbdtlr.Open(file("old.onnx"), gbdtlr.Options{}))
	t.Cleanup(func() { scorer.Close() })
	return scorer, lines("old.jsonl")
}

func matches(scores []gbdtlr.Score, expected []gbdtlr.Record) bool {
	return slices.EqualFunc(scores, expected, func(score gbdtlr.Score, want gbdtlr.Record) bool {
		prediction := must(want["prediction"].([]any)[0].(json.Number).Float64())
		return score.ModelID == want["model_id"] && math.Abs(score.Prediction[0]-prediction) <= 1e-7
	})
}

func with(record, changes gbdtlr.Record) gbdtlr.Record {
	changed := maps.Clone(record)
	maps.Copy(changed, changes)
	return changed
}

func TestDescribesTheModelAndScoresBatches(t *testing.T) {
	scorer, records := open(t)
	expected := lines("old.expected.jsonl")
	site := gbdtlr.Column{Name: "site", Kind: "string"}
	if scorer.ModelID() != expected[0]["model_id"] || scorer.Columns()[1] != site || len(scorer.Classes()) != 2 {
		t.Error("wrong description:", scorer.ModelID(), scorer.Columns(), scorer.Classes())
	}
	if !matches(must(scorer.ScoreBatch(records)), expected) || len(must(scorer.ScoreBatch(nil))) > 0 {
		t.Error("scores differ from Python's")
	}
}

func TestCandidatesTakeTheVisitorsFieldsUnlessTheyHaveTheirOwn(t *testing.T) {
	scorer, records := open(t)
	var candidates, whole []gbdtlr.Record
	for _, record := range records {
		candidate := gbdtlr.Record{"site": record["site"], "price": record["price"]}
		candidates, whole = append(candidates, candidate), append(whole, with(records[0], candidate))
	}
	if !reflect.DeepEqual(must(scorer.ScoreCandidates(records[0], candidates)), must(scorer.ScoreBatch(whole))) {
		t.Error("candidates score differently from whole records")
	}
}

func TestAValuesTypeDoesNotChangeItsScore(t *testing.T) {
	type site string
	scorer, records := open(t)
	price, nan := float32(2.5), math.NaN()
	for _, alike := range [][2]gbdtlr.Record{
		{{"price": 2.5, "site": "é", "user": int64(3)}, {"price": &price, "site": site("é"), "user": uint8(3)}},
		{{"price": nil, "site": nil, "user": nil}, {"price": (*int)(nil), "site": nan, "user": nan}},
	} {
		for _, record := range records {
			scores := must(scorer.ScoreBatch([]gbdtlr.Record{with(record, alike[0]), with(record, alike[1])}))
			if !reflect.DeepEqual(scores[0], scores[1]) {
				t.Fatal("scores differ for", alike)
			}
		}
	}
	for _, rounded := range []any{float64(1 << 53), float32(1 << 24)} {
		if _, err := scorer.Score(with(records[0], gbdtlr.Record{"user": rounded})); !errors.Is(err, gbdtlr.ErrInput) {
			t.Error("took a rounded id:", rounded)
		}
	}
}

func TestKeepsTheOldModelWhenANewOneIsRefused(t *testing.T) {
	scorer, records := open(t)
	for _, name := range []string{"failing", "foreign", "truncated", "future", "absent"} {
		if scorer.Reload(file(name+".onnx")) == nil || scorer.ForceReload(file(name+".onnx")) == nil {
			t.Error("accepted", name)
		}
	}
	if !matches(must(scorer.ScoreBatch(records)), lines("old.expected.jsonl")) {
		t.Error("the old model is gone")
	}
	scorer.Close()
	if _, err := scorer.Score(records[0]); !errors.Is(err, gbdtlr.ErrClosed) {
		t.Error("scored after Close:", err)
	}
}

func TestRefusesAVersionThatWouldBreakCallersUnlessForced(t *testing.T) {
	open(t)
	for _, test := range lines("reloads.jsonl") {
		scorer := must(gbdtlr.Open(file("old.onnx"), gbdtlr.Options{Optional: texts(test["optional"])}))
		defer scorer.Close()
		if err := scorer.Reload(file(test["from"].(string))); err != nil {
			t.Fatal(err)
		}
		before, next, causes := scorer.ModelID(), file(test["to"].(string)), texts(test["causes"])
		err := scorer.Reload(next)
		for _, cause := range causes {
			if !errors.Is(err, gbdtlr.ErrBreaking) || !strings.Contains(err.Error(), cause) {
				t.Errorf("expected %q, got %v", cause, err)
			}
		}
		if len(causes) > 0 {
			if must(scorer.Score(lines("old.jsonl")[0])).ModelID != before {
				t.Error("the old model is gone after", next)
			}
			err = scorer.ForceReload(next)
		}
		if err != nil || scorer.ModelID() != test["model_id"] {
			t.Error("did not switch to", next, err)
		}
	}
}

func TestAnswersEachCallFromOneVersionWhileReloading(t *testing.T) {
	scorer, records := open(t)
	old, fresh := lines("old.expected.jsonl"), lines("new.expected.jsonl")
	var done atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			for !done.Load() {
				if scores := must(scorer.ScoreBatch(records)); !matches(scores, old) && !matches(scores, fresh) {
					t.Error("an answer is from neither version")
					return
				}
			}
		}()
	}
	for _, name := range []string{"new", "old", "new", "old", "new"} {
		if err := scorer.Reload(file(name + ".onnx")); err != nil {
			t.Error(err)
		}
	}
	done.Store(true)
	callers.Wait()
	if !matches(must(scorer.ScoreBatch(records)), fresh) {
		t.Error("the last version is not in service")
	}
}
