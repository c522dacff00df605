package gbdtlr;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** Prints each call's nanoseconds. Arguments: MODEL RECORDS.jsonl ROWS CALLS [VISITOR_FIELD ...] */
final class Latency {
  private Latency() {}

  public static void main(String[] arguments) throws Exception {
    List<String> lines = Files.readAllLines(Path.of(arguments[1]));
    int rows = Integer.parseInt(arguments[2]);
    long[] times = new long[Integer.parseInt(arguments[3])];
    Set<String> shared =
        rows == 1 ? Set.of() : Set.copyOf(List.of(arguments).subList(4, arguments.length));
    var visitors = new ArrayList<Map<String, Object>>();
    var requests = new ArrayList<List<Map<String, Object>>>();
    for (int first = 0; first + rows <= lines.size(); first += rows) {
      visitors.add(fields(lines.get(first), shared::contains));
      requests.add(
          lines.subList(first, first + rows).stream()
              .map(line -> fields(line, name -> !shared.contains(name)))
              .toList());
    }
    System.gc(); // or the records would lie scattered among the parser's garbage
    double total = 0;
    try (Scorer scorer = Scorer.open(Path.of(arguments[0]))) {
      for (int call = 0; call < times.length; call++) {
        var visitor = visitors.get(call % requests.size());
        var candidates = requests.get(call % requests.size());
        var record = candidates.get(0);
        long start = System.nanoTime();
        Score score =
            rows == 1 ? scorer.score(record) : scorer.scoreCandidates(visitor, candidates).get(0);
        times[call] = System.nanoTime() - start;
        total += score.raw()[0];
      }
    }
    Version.require(!Double.isNaN(total), "A score is NaN.");
    System.out.println(String.join("\n", Arrays.stream(times).mapToObj(Long::toString).toList()));
  }

  /** A record as a service has it: a HashMap, whose keys are literals or interned by a parser. */
  private static Map<String, Object> fields(String line, Predicate<String> isWanted) {
    var fields = new HashMap<String, Object>();
    for (var field : Json.parseRecord(line).entrySet()) {
      if (isWanted.test(field.getKey())) {
        fields.put(field.getKey().intern(), field.getValue());
      }
    }
    return fields;
  }
}
