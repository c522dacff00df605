package gbdtlr;

import static gbdtlr.Suite.assertScores;
import static gbdtlr.Suite.lines;
import static gbdtlr.Suite.model;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

@EnabledIfEnvironmentVariable(named = "GBDTLR_SUITE", matches = ".+")
class SparseRowsTest {
  @Test
  void scoresBatchesAndCandidates() throws IOException, ModelException {
    for (String library : List.of("lightgbm", "xgboost")) {
      try (var scorer = Scorer.open(model(library))) {
        var records = lines(library + ".jsonl");
        var expected = lines(library + ".expected.jsonl");
        assertScores(expected, scorer.scoreBatch(records));
        List<Map<String, Object>> empty = List.of(Map.of(), Map.of());
        assertScores(
            List.of(expected.get(0), expected.get(0)),
            scorer.scoreCandidates(records.get(0), empty));
        assertThrows(
            IllegalArgumentException.class,
            () -> scorer.scoreCandidates(Map.of("site", 1), records));
      }
    }
  }

  @Test
  void aVisitorsAndACandidatesEntriesAddUp() throws IOException, ModelException {
    for (String library : List.of("lightgbm", "xgboost")) {
      try (var scorer = Scorer.open(model(library))) {
        var visitor = lines(library + "_visitor.jsonl").get(0);
        assertScores(
            lines(library + "_visitor.expected.jsonl"),
            scorer.scoreCandidates(visitor, lines(library + ".jsonl")));
      }
    }
  }

  @Test
  void aVersionMayUseOtherColumnsButNotReadRowsInAnotherWay() throws ModelException {
    try (var scorer = Scorer.open(model("stump"))) {
      scorer.reload(model("lightgbm"));
      for (String other : List.of("xgboost", "old")) {
        var error = assertThrows(ModelException.class, () -> scorer.reload(model(other)));
        assertTrue(error.getMessage().contains("the form of the rows changed"));
      }
    }
  }
}
