package gbdtlr;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.IOException;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/** One loaded model file. */
final class Version implements AutoCloseable {
  private static final int FORMAT = 1;
  private static final double TOLERANCE = 1e-7;
  private static final Set<String> OUTPUTS = Set.of("prediction", "raw");
  private static final OrtEnvironment RUNTIME = OrtEnvironment.getEnvironment();

  /** The file's gbdtlr metadata entry. */
  record Description(
      int format,
      String modelId,
      String dtype,
      String link,
      int outputs,
      List<Object> classes,
      List<Column> columns,
      SelfTest selfTest) {}

  record SelfTest(List<List<Object>> rows, double[][] prediction, double[][] raw) {}

  final Description description;
  private final OrtSession session;
  private final Set<String> optional;
  private final Map<String, List<Column>> inputs = new LinkedHashMap<>();

  static Version load(Path path, Set<String> optional, int threads) throws ModelException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(threads);
      OrtSession session = RUNTIME.createSession(Files.readAllBytes(path), options);
      try {
        return new Version(session, optional);
      } catch (OrtException | RuntimeException error) {
        session.close();
        throw error;
      }
    } catch (IOException error) {
      throw new ModelException("Cannot use " + path + " as a model: " + error, error);
    } catch (OrtException | RuntimeException error) {
      throw new ModelException("Cannot use " + path + " as a model: " + error.getMessage(), error);
    }
  }

  private Version(OrtSession session, Set<String> optional) throws OrtException {
    this.session = session;
    this.optional = optional;
    String text = session.getMetadata().getCustomMetadata().get("gbdtlr");
    require(text != null, "it has no gbdtlr metadata; export it with gbdtlr-export");
    description = Json.GSON.fromJson(text, Description.class);
    require(
        description.format() == FORMAT,
        "its metadata has format " + description.format() + "; upgrade this library");
    for (Column column : description.columns()) {
      inputs.computeIfAbsent(column.input(), name -> new ArrayList<>()).add(column);
    }
    require(passesSelfTest(), "it fails its self-test");
  }

  /** Scores records, taking from {@code shared} the fields that they lack. */
  List<Score> score(Map<String, ?> shared, List<? extends Map<String, ?>> records)
      throws OrtException {
    var scores = new ArrayList<Score>(records.size());
    if (records.isEmpty()) {
      return scores;
    }
    var feed = new HashMap<String, OnnxTensor>();
    try {
      for (var input : inputs.entrySet()) {
        feed.put(input.getKey(), tensor(input.getValue(), shared, records));
      }
      try (var result = session.run(feed, OUTPUTS)) {
        DoubleBuffer prediction = numbers(result, "prediction");
        DoubleBuffer raw = numbers(result, "raw");
        int width = raw.remaining() / records.size();
        for (int row = 0; row < records.size(); row++) {
          var score = new Score(description.modelId(), new double[width], new double[width]);
          prediction.get(score.prediction());
          raw.get(score.raw());
          scores.add(score);
        }
        return scores;
      }
    } finally {
      OnnxValue.close(feed);
    }
  }

  @Override
  public void close() {
    try {
      session.close();
    } catch (OrtException error) {
      throw new IllegalStateException(error);
    }
  }

  private OnnxTensor tensor(
      List<Column> columns, Map<String, ?> shared, List<? extends Map<String, ?>> records)
      throws OrtException {
    long[] shape = {records.size(), columns.size()};
    int size = Math.multiplyExact(records.size(), columns.size());
    String kind = columns.get(0).kind();
    if (kind.equals("string")) {
      var cells = new ArrayList<String>(size);
      forEachCell(columns, shared, records, (column, value) -> cells.add(column.asText(value)));
      return OnnxTensor.createTensor(RUNTIME, cells.toArray(String[]::new), shape);
    } else if (kind.equals("integer")) {
      var cells = LongBuffer.allocate(size);
      forEachCell(columns, shared, records, (column, value) -> cells.put(column.asId(value)));
      return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
    } else if (description.dtype().equals("float32")) {
      var cells = FloatBuffer.allocate(size);
      forEachCell(
          columns, shared, records, (column, value) -> cells.put((float) column.asNumber(value)));
      return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
    }
    var cells = DoubleBuffer.allocate(size);
    forEachCell(columns, shared, records, (column, value) -> cells.put(column.asNumber(value)));
    return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
  }

  private void forEachCell(
      List<Column> columns,
      Map<String, ?> shared,
      List<? extends Map<String, ?>> records,
      BiConsumer<Column, Object> use) {
    for (Map<String, ?> record : records) {
      for (Column column : columns) {
        String name = column.name();
        Object value = record.get(name);
        if (value == null && !record.containsKey(name)) {
          value = shared.get(name);
          if (value == null && !shared.containsKey(name) && !optional.contains(name)) {
            throw new IllegalArgumentException(
                "Field '%s' is absent. Give null for a missing value, or make it optional."
                    .formatted(name));
          }
        }
        use.accept(column, value);
      }
    }
  }

  private boolean passesSelfTest() throws OrtException {
    SelfTest test = description.selfTest();
    var records = new ArrayList<Map<String, Object>>();
    for (List<Object> row : test.rows()) {
      var record = new HashMap<String, Object>();
      for (Column column : description.columns()) {
        Object value = row.get(record.size());
        boolean isId = value != null && column.kind().equals("integer");
        record.put(column.name(), isId ? Long.valueOf((String) value) : value);
      }
      records.add(record);
    }
    List<Score> scores = score(Map.of(), records);
    boolean passes = scores.size() == test.raw().length;
    for (int row = 0; passes && row < scores.size(); row++) {
      Score score = scores.get(row);
      passes =
          isNear(score.prediction(), test.prediction()[row])
              && isNear(score.raw(), test.raw()[row]);
    }
    return passes;
  }

  private static boolean isNear(double[] found, double[] expected) {
    boolean near = found.length == expected.length;
    for (int at = 0; near && at < found.length; at++) {
      near = Math.abs(found[at] - expected[at]) <= TOLERANCE * Math.max(1, Math.abs(expected[at]));
    }
    return near;
  }

  private static DoubleBuffer numbers(OrtSession.Result result, String output) {
    return ((OnnxTensor) result.get(output).orElseThrow()).getDoubleBuffer();
  }

  private static void require(boolean condition, String fault) {
    if (!condition) {
      throw new IllegalStateException(fault);
    }
  }
}
