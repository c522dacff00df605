package gbdtlr;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * `make test-runtimes` writes the models, names their folder in GBDTLR_SUITE, and runs the tests
 * once for each GBDTLR_SUFFIX.
 */
final class Suite {
  private Suite() {}

  static Path file(String name) {
    return Path.of(System.getenv("GBDTLR_SUITE"), name);
  }

  static Path model(String name) {
    return file(name + System.getenv().getOrDefault("GBDTLR_SUFFIX", ".onnx"));
  }

  static List<Map<String, Object>> lines(String name) throws IOException {
    return Files.readAllLines(file(name)).stream().map(Json::parseRecord).toList();
  }

  static void assertScores(List<Map<String, Object>> expected, List<Score> scores) {
    assertEquals(expected.size(), scores.size());
    for (int row = 0; row < scores.size(); row++) {
      var prediction = (Number) ((List<?>) expected.get(row).get("prediction")).get(0);
      assertEquals(expected.get(row).get("model_id"), scores.get(row).modelId());
      assertEquals(prediction.doubleValue(), scores.get(row).prediction()[0], 1e-7);
    }
  }
}
