// Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE.
// GBDTLR_SUFFIX says which kind of file to test: ".onnx" or ".so".
package gbdtlr_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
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

var suffix = cmp.Or(os.Getenv("GBDTLR_SUFFIX"), ".onnx")

func model(name string) string { return file(name + suffix) }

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
	scorer := must(gbdtlr.Open(model("old"), gbdtlr.Options{}))
	t.Cleanup(func() { scorer.Close() })
	return scorer, lines("old.jsonl")
}

// matches asks of a native file that its scores have Python's very bits.
func matches(scores []gbdtlr.Score, expected []gbdtlr.Record, suffix string) bool {
	tolerance := map[string]float64{".onnx": 1e-7, ".so": 0}[suffix]
	return slices.EqualFunc(scores, expected, func(score gbdtlr.Score, want gbdtlr.Record) bool {
		prediction := must(want["prediction"].([]any)[0].(json.Number).Float64())
		return score.ModelID == want["model_id"] && math.Abs(score.Prediction[0]-prediction) <= tolerance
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
	if !matches(must(scorer.ScoreBatch(records)), expected, suffix) || len(must(scorer.ScoreBatch(nil))) > 0 {
		t.Error("scores differ from Python's")
	}
}

func TestALongMulticlassBatchScoresAsItsRecordsDo(t *testing.T) {
	scorer, records := open(t)
	if err := scorer.ForceReload(model("multiclass")); err != nil {
		t.Fatal(err)
	}
	var many []gbdtlr.Record
	for len(many) < 9000 {
		many = append(many, records...)
	}
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-7 }
	for row, score := range must(scorer.ScoreBatch(many)) {
		if len(score.Raw) != 3 || !slices.EqualFunc(score.Raw, must(scorer.Score(many[row])).Raw, near) {
			t.Fatal("scores differ in row", row)
		}
	}
}

func TestCandidatesTakeTheVisitorsFieldsUnlessTheyHaveTheirOwn(t *testing.T) {
	scorer, records := open(t)
	var candidates, whole []gbdtlr.Record
	for row := range 64 { // every choice of fields, starting with none
		candidate := gbdtlr.Record{}
		for at, column := range scorer.Columns() {
			if row>>at&1 == 1 {
				candidate[column.Name] = records[row][column.Name]
			}
		}
		candidates, whole = append(candidates, candidate), append(whole, with(records[7], candidate))
		for _, first := range []int{0, row / 2, row} {
			scores := must(scorer.ScoreCandidates(records[7], candidates[first:]))
			if !reflect.DeepEqual(scores, must(scorer.ScoreBatch(whole[first:]))) {
				t.Fatal("candidates score differently from whole records:", candidates[first:])
			}
		}
	}
}

func TestAVisitorsValueIsCheckedOnlyWhereItIsUsed(t *testing.T) {
	scorer, records := open(t)
	visitor := with(records[0], gbdtlr.Record{"site": 7})
	must(scorer.ScoreCandidates(visitor, []gbdtlr.Record{{"site": "a"}, {"site": nil}}))
	_, err := scorer.ScoreCandidates(visitor, []gbdtlr.Record{{"site": "a"}, {}})
	if !errors.Is(err, gbdtlr.ErrInput) || !strings.Contains(err.Error(), "'site' holds") {
		t.Error("took a number for text:", err)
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
	unsound := []string{"failing", "foreign", "truncated", "future", "altered", "other_processor", "mislabelled"}
	for _, name := range append(unsound, "absent") {
		if scorer.Reload(model(name)) == nil || scorer.ForceReload(model(name)) == nil {
			t.Error("accepted", name)
		}
	}
	if !matches(must(scorer.ScoreBatch(records)), lines("old.expected.jsonl"), suffix) {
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
		scorer := must(gbdtlr.Open(model("old"), gbdtlr.Options{Optional: texts(test["optional"])}))
		defer scorer.Close()
		if err := scorer.Reload(model(test["from"].(string))); err != nil {
			t.Fatal(err)
		}
		before, next, causes := scorer.ModelID(), model(test["to"].(string)), texts(test["causes"])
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

// The files take turns at one path, which is emptied while each is in service.
func reloadUnderLoad(t *testing.T, files ...string) {
	scorer, records := open(t)
	expected := map[string][]gbdtlr.Record{"old": lines("old.expected.jsonl"), "new": lines("new.expected.jsonl")}
	var done atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer done.Store(true)
	for range 4 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			for !done.Load() {
				scores := must(scorer.ScoreBatch(records))
				if !matches(scores, expected["old"], ".onnx") && !matches(scores, expected["new"], ".onnx") {
					t.Error("an answer is from neither version")
					return
				}
			}
		}()
	}
	path := filepath.Join(t.TempDir(), "model")
	for turn := range 3 * len(files) {
		name := files[turn%len(files)]
		err := errors.Join(
			os.WriteFile(path, must(os.ReadFile(file(name))), 0o600), scorer.Reload(path), os.Truncate(path, 0))
		if err != nil || !matches(must(scorer.ScoreBatch(records)), expected[name[:3]], name[3:]) {
			t.Fatal(name, "is not in service:", err)
		}
	}
}

func TestAnswersEachCallFromOneVersionWhileItsPathIsOverwrittenAndReloaded(t *testing.T) {
	reloadUnderLoad(t, "new"+suffix, "old"+suffix)
}

func TestReloadsFromOneKindOfFileToTheOther(t *testing.T) {
	reloadUnderLoad(t, "new.so", "old.onnx", "old.so", "new.onnx")
}

func TestAThousandReloadsLeaveNothingBehind(t *testing.T) {
	scorer, records := open(t)
	heldAfter := func(reloads int) (descriptors, mappings, pages int) {
		for turn := range reloads {
			if scorer.Reload(model([]string{"new", "old"}[turn%2])) != nil || scorer.Reload(model("failing")) == nil {
				t.Fatal("wrong outcome of reload", turn)
			}
			must(scorer.Score(records[0]))
		}
		debug.FreeOSMemory()
		read := func(name string) string { return string(must(os.ReadFile("/proc/self/" + name))) }
		pages = must(strconv.Atoi(strings.Fields(read("statm"))[1]))
		return len(must(os.ReadDir("/proc/self/fd"))), strings.Count(read("maps"), "\n"), pages
	}
	descriptors, mappings, pages := heldAfter(100)
	// Go starts threads and grows its heap as it likes. A leak would be a mapping or more each time.
	if d, m, p := heldAfter(1000); d > descriptors || m > mappings+100 || p > pages+4000 {
		t.Error("grew from", descriptors, mappings, pages, "to", d, m, p)
	}
}
