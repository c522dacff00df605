package gbdtlr;

import java.io.IOException;
import java.nio.DoubleBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** One loaded model file, of either kind. */
interface Version extends AutoCloseable {
  /** What both kinds of file say of their model. A dense one has null for {@code sparse}. */
  record Description(
      String modelId,
      String link,
      int outputs,
      List<Object> classes,
      List<Column> columns,
      SparseRows sparse) {
    /** The fields' names. Interned, they match a caller's literals without being compared. */
    String[] names() {
      return columns.stream().map(column -> column.name().intern()).toArray(String[]::new);
    }

    /** Adds a score for each of so many rows, taking the numbers from the buffers. */
    void addScores(List<Score> scores, int rows, DoubleBuffer prediction, DoubleBuffer raw) {
      for (int row = 0; row < rows; row++) {
        scores.add(new Score(modelId, rowOf(prediction, row), rowOf(raw, row)));
      }
    }

    private double[] rowOf(DoubleBuffer numbers, int row) {
      if (outputs == 1) {
        return new double[] {numbers.get(row)};
      }
      double[] own = new double[outputs];
      numbers.get(row * outputs, own);
      return own;
    }
  }

  Description description();

  /** Scores a request of at least one row. */
  List<Score> score(Request request);

  @Override
  void close();

  static Version load(Path path, int threads) throws ModelException {
    try {
      byte[] content = Files.readAllBytes(path);
      return Seal.isLibrary(content) ? new NativeVersion(content) : loadOnnx(content, threads);
    } catch (IOException | LinkageError error) {
      throw new ModelException("Cannot use " + path + " as a model: " + error, error);
    } catch (RuntimeException error) {
      throw new ModelException("Cannot use " + path + " as a model: " + error.getMessage(), error);
    }
  }

  private static Version loadOnnx(byte[] content, int threads) {
    try {
      Class.forName("ai.onnxruntime.OrtSession", false, Version.class.getClassLoader());
    } catch (ClassNotFoundException error) {
      throw new IllegalStateException(
          "it is no native library, and an ONNX file needs ONNX Runtime;"
              + " put com.microsoft.onnxruntime:onnxruntime on the class path");
    }
    return OnnxVersion.load(content, threads);
  }

  static void require(boolean condition, String fault) {
    if (!condition) {
      throw new IllegalStateException(fault);
    }
  }
}
