package gbdtlr;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Prints each call's nanoseconds. Arguments: model, records, records a call, calls. */
final class Latency {
  private Latency() {}

  public static void main(String[] arguments) throws Exception {
    var records =
        Files.readAllLines(Path.of(arguments[1])).stream().map(Json::parseRecord).toList();
    int size = Integer.parseInt(arguments[2]);
    long[] times = new long[Integer.parseInt(arguments[3])];
    try (Scorer scorer = Scorer.open(Path.of(arguments[0]))) {
      for (int call = 0; call < times.length; call++) {
        int first = call * size % (records.size() - size);
        long start = System.nanoTime();
        scorer.scoreBatch(records.subList(first, first + size));
        times[call] = System.nanoTime() - start;
      }
    }
    Arrays.stream(times).forEach(System.out::println);
  }
}
