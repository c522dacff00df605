package gbdtlr;

import static gbdtlr.Suite.assertScores;
import static gbdtlr.Suite.file;
import static gbdtlr.Suite.lines;
import static gbdtlr.Suite.model;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.io.TempDir;

/** What holds for both kinds of file. */
@EnabledIfEnvironmentVariable(named = "GBDTLR_SUITE", matches = ".+")
class ScorerTest {
  private final Scorer scorer = Scorer.open(model("old"));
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
  void aLongRequestScoresAsItsRowsDoWhicheverFieldsEachCandidateHas() throws ModelException {
    var visitor = new HashMap<>(records.get(1));
    visitor.keySet().removeAll(Set.of("price", "count"));
    var candidates = new ArrayList<Map<String, Object>>();
    for (int row = 0; row < 1300; row++) {
      var own = new HashMap<>(records.get(row % records.size()));
      own.remove("code");
      own.remove("unused");
      own.put("ignored", row);
      if (row % 3 != 0) {
        own.remove("count");
      }
      if (row <= 600 || row % 2 != 0) {
        own.remove("site");
      } else if (row % 100 == 0) {
        own.put("site", "é".repeat(20_000));
      }
      if (row < 1299) {
        own.remove("user");
      }
      candidates.add(own);
    }
    try (var serving = Scorer.open(model("new"), Set.of("count"), 1)) {
      List<Score> scores = serving.scoreCandidates(visitor, candidates);
      assertEquals(candidates.size(), scores.size());
      for (int row = 0; row < scores.size(); row++) {
        var whole = new HashMap<>(visitor);
        whole.put("count", null);
        whole.putAll(candidates.get(row));
        assertArrayEquals(serving.score(whole).raw(), scores.get(row).raw(), 1e-12, "row " + row);
      }
      assertScores(
          fresh.subList(2, 3), serving.scoreCandidates(records.get(2), List.of(Map.of())));
    }
  }

  @Test
  void textWithALoneSurrogateIsUnseen() {
    List<Double> unseen = withSite("no such site");
    assertNotEquals(unseen, withSite("é"));
    for (String site : List.of("\ud800", "é\udc00", "\udce9")) {
      assertEquals(unseen, withSite(site));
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
      assertThrows(ModelException.class, () -> scorer.reload(model(name)));
      assertThrows(ModelException.class, () -> scorer.forceReload(model(name)));
    }
    assertScores(old, scorer.scoreBatch(records));
    scorer.close();
    assertThrows(IllegalStateException.class, () -> scorer.score(records.get(0)));
  }

  @Test
  void refusesAVersionThatWouldBreakCallersUnlessForced() throws IOException, ModelException {
    for (var test : lines("reloads.jsonl")) {
      try (var serving = Scorer.open(model("old"), Set.copyOf(texts(test, "optional")), 1)) {
        serving.reload(model((String) test.get("from")));
        String before = serving.modelId();
        Path next = model((String) test.get("to"));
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
  void answersEachCallFromOneVersionWhileReloadingBetweenKindsOfFileToo() throws ModelException {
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
      for (String name : List.of("new.so", "old.onnx", "new.onnx", "old.so")) {
        scorer.reload(file(name));
      }
      for (int round = 0; round < 20; round++) {
        scorer.reload(model(round % 2 == 0 ? "old" : "new"));
      }
    } finally {
      done.set(true);
    }
    callers.forEach(CompletableFuture::join);
    assertScores(fresh, scorer.scoreBatch(records));
  }

  @Test
  void reloadsAPathThatWasOverwritten(@TempDir Path folder) throws IOException, ModelException {
    Path path = Files.copy(model("old"), folder.resolve("model"));
    try (var serving = Scorer.open(path)) {
      Files.write(path, Files.readAllBytes(model("new")));
      assertScores(old, serving.scoreBatch(records));
      serving.reload(path);
      assertScores(fresh, serving.scoreBatch(records));
    }
  }

  @Test
  void noCallWaitsForAReloadThatWaitsForACall() throws Exception {
    duringACall(
        () -> {
          scorer.reload(model("new"));
          return null;
        },
        () -> scorer.score(records.get(0)).modelId().equals(fresh.get(0).get("model_id")));
  }

  @Test
  void closeRefusesNewCallsAndWaitsForTheRest() throws Exception {
    duringACall(
        () -> {
          scorer.close();
          return null;
        },
        () -> {
          try {
            return scorer.scoreBatch(records).isEmpty();
          } catch (IllegalStateException closed) {
            return true;
          }
        });
  }

  /** Starts a change while a call is held, and lets the call go once new calls show the change. */
  private void duringACall(Callable<Void> change, BooleanSupplier showsChange) throws Exception {
    var entered = new CompletableFuture<Void>();
    var resume = new CompletableFuture<Void>();
    var held =
        new AbstractList<Map<String, Object>>() {
          @Override
          public Map<String, Object> get(int row) {
            entered.complete(null);
            resume.join();
            return records.get(row);
          }

          @Override
          public int size() {
            return records.size();
          }
        };
    var call = started(() -> scorer.scoreBatch(held));
    entered.join();
    var changing = started(change);
    try {
      while (!changing.isDone() && !showsChange.getAsBoolean()) {
        Thread.yield();
      }
      assertFalse(changing.isDone());
    } finally {
      resume.complete(null);
    }
    assertScores(old, call.get());
    changing.get();
  }

  private static <T> FutureTask<T> started(Callable<T> work) {
    var task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }

  private List<Double> withSite(String site) {
    return records.stream()
        .map(record -> with(record, record.get("price"), site, record.get("user")))
        .map(record -> scorer.score(record).raw()[0])
        .toList();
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
}
