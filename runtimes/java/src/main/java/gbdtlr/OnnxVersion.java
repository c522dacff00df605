package gbdtlr;

import static gbdtlr.Version.require;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/** A model that is an ONNX graph. No other class uses ONNX Runtime. */
final class OnnxVersion implements Version {
  private static final int FORMAT = 1;
  private static final double TOLERANCE = 1e-7;
  private static final Set<String> OUTPUTS = Set.of("prediction", "raw");
  private static final OrtEnvironment RUNTIME = OrtEnvironment.getEnvironment();

  /** What the gbdtlr metadata entry has beside the description. */
  private record Graph(int format, String dtype, SelfTest selfTest) {}

  private record SelfTest(List<List<Object>> rows, double[][] prediction, double[][] raw) {}

  private final Description description;
  private final String[] names;
  private final String dtype;
  private final OrtSession session;
  // The positions of the fields that each input carries.
  private final Map<String, List<Integer>> inputs = new LinkedHashMap<>();

  static Version load(byte[] content, int threads) {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(threads);
      OrtSession session = RUNTIME.createSession(content, options);
      try {
        return new OnnxVersion(session);
      } catch (OrtException | RuntimeException error) {
        session.close();
        throw error;
      }
    } catch (OrtException error) {
      throw new IllegalStateException(error.getMessage(), error);
    }
  }

  private OnnxVersion(OrtSession session) throws OrtException {
    this.session = session;
    String metadata = session.getMetadata().getCustomMetadata().get("gbdtlr");
    require(metadata != null, "it has no gbdtlr metadata; export it with gbdtlr-export");
    Graph graph = Json.GSON.fromJson(metadata, Graph.class);
    require(
        graph.format() == FORMAT,
        "its metadata has format " + graph.format() + "; upgrade this library");
    description = Json.GSON.fromJson(metadata, Description.class);
    names = description.names();
    dtype = graph.dtype();
    for (int position = 0; position < names.length; position++) {
      String input = description.columns().get(position).input();
      inputs.computeIfAbsent(input, name -> new ArrayList<>()).add(position);
    }
    require(passes(graph.selfTest()), "it fails its self-test");
  }

  @Override
  public Description description() {
    return description;
  }

  @Override
  public List<Score> score(Request request) {
    int rows = request.rows();
    Object[][] fields = request.read(names);
    var feed = new HashMap<String, OnnxTensor>();
    try {
      for (var input : inputs.entrySet()) {
        feed.put(input.getKey(), tensor(input.getValue(), fields, rows));
      }
      try (var result = session.run(feed, OUTPUTS)) {
        var scores = new ArrayList<Score>(rows);
        description.addScores(scores, rows, numbers(result, "prediction"), numbers(result, "raw"));
        return scores;
      }
    } catch (OrtException error) {
      throw new IllegalStateException(error.getMessage(), error);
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

  private OnnxTensor tensor(List<Integer> positions, Object[][] fields, int rows)
      throws OrtException {
    long[] shape = {rows, positions.size()};
    int size = Math.multiplyExact(rows, positions.size());
    String kind = description.columns().get(positions.get(0)).kind();
    if (kind.equals("string")) {
      var cells = new ArrayList<String>(size);
      forEachCell(positions, fields, rows, (column, value) -> cells.add(text(column, value)));
      return OnnxTensor.createTensor(RUNTIME, cells.toArray(String[]::new), shape);
    } else if (kind.equals("integer")) {
      var cells = LongBuffer.allocate(size);
      forEachCell(positions, fields, rows, (column, value) -> cells.put(id(column, value)));
      return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
    } else if (dtype.equals("float32")) {
      var cells = FloatBuffer.allocate(size);
      forEachCell(
          positions, fields, rows, (column, value) -> cells.put((float) column.asNumber(value)));
      return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
    }
    var cells = DoubleBuffer.allocate(size);
    forEachCell(positions, fields, rows, (column, value) -> cells.put(column.asNumber(value)));
    return OnnxTensor.createTensor(RUNTIME, cells.flip(), shape);
  }

  private void forEachCell(
      List<Integer> positions, Object[][] fields, int rows, BiConsumer<Column, Object> use) {
    for (int row = 0; row < rows; row++) {
      for (int position : positions) {
        Object[] values = fields[position];
        use.accept(description.columns().get(position), values[values.length == 1 ? 0 : row]);
      }
    }
  }

  private static long id(Column column, Object value) {
    return Column.isMissingId(value) ? Long.parseLong(column.missing()) : column.asId(value);
  }

  /** JNI does not write NUL or surrogates as UTF-8, so the graph knows a second spelling. */
  private static String text(Column column, Object value) {
    String text = column.asText(value);
    if (text == null) {
      return column.missing();
    }
    for (int at = 0; at < text.length(); at++) {
      if (text.charAt(at) == 0 || Character.isSurrogate(text.charAt(at))) {
        return "\033" + HexFormat.of().formatHex(Column.utf8(text));
      }
    }
    return text;
  }

  private boolean passes(SelfTest test) {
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
    List<Score> scores = score(new Request(Map.of(), records, Set.of(), null));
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
}
