package gbdtlr;

import static gbdtlr.Version.require;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import gbdtlr.Version.Description;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.util.ArrayList;
import java.util.List;

/** The native memory of one call at a time: the library's scratch space, arguments and results. */
final class Workspace implements AutoCloseable {
  private static final int BAD_VALUE = 1;
  // Longer requests go in parts, so that one large batch does not hold its memory for good.
  private static final int MOST_ROWS = 512;

  private final LoadedLibrary library;
  private final Description description;
  private final Memory scratch;
  private final Memory prediction;
  private final Memory raw;
  private final DoubleBuffer predictions;
  private final DoubleBuffer raws;
  private final NativeColumns columns;

  Workspace(LoadedLibrary library, Description description) {
    this.library = library;
    this.description = description;
    scratch = new Memory(library.call(Long.class, "gbdtlr_workspace_size"));
    prediction = new Memory((long) Double.BYTES * MOST_ROWS * description.outputs());
    raw = new Memory(prediction.size());
    predictions = bytesOf(prediction).asDoubleBuffer();
    raws = bytesOf(raw).asDoubleBuffer();
    columns = new NativeColumns(description);
    long outputs = description.outputs();
    check(library.call(Integer.class, "gbdtlr_init", scratch, scratch.size(), outputs));
  }

  static long address(Memory memory) {
    return Pointer.nativeValue(memory);
  }

  static ByteBuffer bytesOf(Memory memory) {
    return memory.getByteBuffer(0, memory.size()).order(ByteOrder.nativeOrder());
  }

  void selfTest() {
    int status = library.call(Integer.class, "gbdtlr_self_test", scratch);
    require(status == 0, "it fails its self-test: " + message());
  }

  List<Score> score(Request request) {
    var scores = new ArrayList<Score>(request.rows());
    ScoreFunction function = library.scoreFunction();
    int fields = description.columns().size();
    for (int first = 0; first < request.rows(); first += MOST_ROWS) {
      int rows = Math.min(MOST_ROWS, request.rows() - first);
      long given = columns.write(request.part(first, first + rows));
      check(
          function.gbdtlr_score_columns(
              address(scratch), given, fields, rows, address(prediction), address(raw)));
      description.addScores(scores, rows, predictions, raws);
    }
    return scores;
  }

  @Override
  public void close() {
    List.of(scratch, prediction, raw).forEach(Memory::close);
    columns.close();
  }

  private void check(int status) {
    if (status != 0) {
      throw status == BAD_VALUE
          ? new IllegalArgumentException(message())
          : new IllegalStateException(message());
    }
  }

  private String message() {
    return library.call(Pointer.class, "gbdtlr_message", scratch).getString(0, "UTF-8");
  }
}
