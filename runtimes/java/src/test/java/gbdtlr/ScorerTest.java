package gbdtlr;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

/** Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE. */
@EnabledIfEnvironmentVariable(named = "GBDTLR_SUITE", matches = ".+")
class ScorerTest {
  private final Scorer scorer = Scorer.open(file("old.onnx"));
  private final List<Map<String, Object>> records = lines("old.jsonl");
  private final List<Map<String, Object>> old = lines("old.expected.jsonl");
  private final List<Map<String, Object>> fresh = lines("new.expected.jsonl");

  ScorerTest() throws IOException, ModelException {}

  @AfterEach
  void close() {
    scorer.close();
  }

  @Test
  void describesTheModelAndScoresBatches() {
    assertEquals(old.get(0).get("model_id"), scorer.modelId());
    assertEquals("site", scorer.columns().get(1).name());
    assertEquals(List.of(0L, 1L), scorer.classes());
    assertScores(old, scorer.scoreBatch(records));
    assertEquals(List.of(), scorer.scoreBatch(List.of()));
  }

  @Test
  void candidatesTakeTheVisitorsFieldsUnlessTheyHaveTheirOwn() {
    var candidates = new ArrayList<Map<String, Object>>();
    for (var record : records) {
      candidates.add(with(Map.of(), record.get("price"), record.get("site"), record.get("user")));
    }
    List<Score> scores = scorer.scoreCandidates(records.get(0), candidates);
    for (int row = 0; row < records.size(); row++) {
      var whole = new HashMap<>(records.get(0));
      whole.putAll(candidates.get(row));
      assertArrayEquals(scorer.score(whole).raw(), scores.get(row).raw(), 1e-12);
    }
  }

  @Test
  void aValuesTypeDoesNotChangeItsScore() {
    for (var record : records) {
      assertArrayEquals(
          scorer.score(with(record, 2.5, "é", 3L)).raw(),
          scorer.score(with(record, 2.5f, new StringBuilder("é"), new BigDecimal("3.0"))).raw());
      assertArrayEquals(
          scorer.score(with(record, null, null, null)).raw(),
          scorer.score(with(record, Double.NaN, Double.NaN, Float.NaN)).raw());
    }
    for (Object rounded : List.of(0x1p53, 0x1p24f)) {
      var record = with(records.get(0), 1, "é", rounded);
      assertThrows(IllegalArgumentException.class, () -> scorer.score(record));
    }
  }

  @Test
  void keepsTheOldModelWhenANewOneIsRefused() {
    for (String name : List.of("failing", "foreign", "truncated", "future", "absent")) {
      assertThrows(ModelException.class, () -> scorer.reload(file(name + ".onnx")));
      assertThrows(ModelException.class, () -> scorer.forceReload(file(name + ".onnx")));
    }
    assertScores(old, scorer.scoreBatch(records));
    scorer.close();
    assertThrows(IllegalStateException.class, () -> scorer.score(records.get(0)));
  }

  @Test
  void refusesAVersionThatWouldBreakCallersUnlessForced() throws IOException, ModelException {
    for (var test : lines("reloads.jsonl")) {
      try (var serving = Scorer.open(file("old.onnx"), Set.copyOf(texts(test, "optional")), 1)) {
        serving.reload(file((String) test.get("from")));
        String before = serving.modelId();
        Path next = file((String) test.get("to"));
        if (texts(test, "causes").isEmpty()) {
          serving.reload(next);
        } else {
          var message = assertThrows(ModelException.class, () -> serving.reload(next)).getMessage();
          texts(test, "causes").forEach(cause -> assertTrue(message.contains(cause), message));
          assertEquals(before, serving.score(records.get(0)).modelId());
          serving.forceReload(next);
        }
        assertEquals(test.get("model_id"), serving.modelId());
      }
    }
  }

  @Test
  void answersEachCallFromOneVersionWhileReloading() throws ModelException {
    var done = new AtomicBoolean();
    Runnable call =
        () -> {
          while (!done.get()) {
            List<Score> scores = scorer.scoreBatch(records);
            boolean isOld = scores.get(0).modelId().equals(old.get(0).get("model_id"));
            assertScores(isOld ? old : fresh, scores);
          }
        };
    var callers = new ArrayList<CompletableFuture<Void>>();
    while (callers.size() < 4) {
      callers.add(CompletableFuture.runAsync(call, task -> new Thread(task).start()));
    }
    try {
      for (String name : List.of("new", "old", "new", "old", "new")) {
        scorer.reload(file(name + ".onnx"));
      }
    } finally {
      done.set(true);
    }
    callers.forEach(CompletableFuture::join);
    assertScores(fresh, scorer.scoreBatch(records));
  }

  private static void assertScores(List<Map<String, Object>> expected, List<Score> scores) {
    assertEquals(expected.size(), scores.size());
    for (int row = 0; row < scores.size(); row++) {
      var prediction = (Number) ((List<?>) expected.get(row).get("prediction")).get(0);
      assertEquals(expected.get(row).get("model_id"), scores.get(row).modelId());
      assertEquals(prediction.doubleValue(), scores.get(row).prediction()[0], 1e-7);
    }
  }

  private static Map<String, Object> with(
      Map<String, Object> record, Object price, Object site, Object user) {
    var changed = new HashMap<>(record);
    changed.put("price", price);
    changed.put("site", site);
    changed.put("user", user);
    return changed;
  }

  private static List<String> texts(Map<String, Object> record, String name) {
    return ((List<?>) record.get(name)).stream().map(String.class::cast).toList();
  }

  private static Path file(String name) {
    return Path.of(System.getenv("GBDTLR_SUITE"), name);
  }

  private static List<Map<String, Object>> lines(String name) throws IOException {
    return Files.readAllLines(file(name)).stream().map(Json::parseRecord).toList();
  }
}
