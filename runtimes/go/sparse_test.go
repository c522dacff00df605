package gbdtlr_test

import (
	"errors"
	"strings"
	"testing"

	"gbdtlr"
)

func TestScoresBatchesAndCandidatesOfSparseRows(t *testing.T) {
	scorer, _ := open(t)
	for _, library := range []string{"lightgbm", "xgboost"} {
		if err := scorer.ForceReload(model(library)); err != nil {
			t.Fatal(err)
		}
		records, expected := lines(library+".jsonl"), lines(library+".expected.jsonl")
		if !matches(must(scorer.ScoreBatch(records)), expected, suffix) {
			t.Error("a batch's scores differ from Python's:", library)
		}
		scores := must(scorer.ScoreCandidates(records[0], []gbdtlr.Record{{}, {}}))
		if !matches(scores, []gbdtlr.Record{expected[0], expected[0]}, suffix) {
			t.Error("candidates' scores differ from Python's:", library)
		}
		if _, err := scorer.ScoreCandidates(gbdtlr.Record{"site": 1}, records); !errors.Is(err, gbdtlr.ErrInput) {
			t.Error("took a visitor's field that is no column:", err)
		}
	}
}

func TestAVisitorsAndACandidatesEntriesAddUp(t *testing.T) {
	scorer, _ := open(t)
	for _, library := range []string{"lightgbm", "xgboost"} {
		if err := scorer.ForceReload(model(library)); err != nil {
			t.Fatal(err)
		}
		visitor, records := lines(library + "_visitor.jsonl")[0], lines(library+".jsonl")
		expected := lines(library + "_visitor.expected.jsonl")
		if !matches(must(scorer.ScoreCandidates(visitor, records)), expected, suffix) {
			t.Error("candidates' scores differ from Python's:", library)
		}
		for row := range records {
			if !matches(must(scorer.ScoreCandidates(visitor, records[row:row+1])), expected[row:row+1], suffix) {
				t.Fatal("a lone candidate's score differs from Python's:", library, row)
			}
		}
	}
}

func TestASparseVersionMayUseOtherColumnsButNotReadRowsInAnotherWay(t *testing.T) {
	scorer, _ := open(t)
	if err := errors.Join(scorer.ForceReload(model("stump")), scorer.Reload(model("lightgbm"))); err != nil {
		t.Fatal(err)
	}
	for _, other := range []string{"xgboost", "old"} {
		err := scorer.Reload(model(other))
		if !errors.Is(err, gbdtlr.ErrBreaking) || !strings.Contains(err.Error(), "the form of the rows changed") {
			t.Error("wrong outcome for", other, err)
		}
	}
}
