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
  private final Column[] columns;
  private final Memory scratch;
  private final Memory positions;
  private final Memory prediction;
  private final Memory raw;
  private final ByteBuffer positionBytes;
  private final DoubleBuffer predictions;
  private final DoubleBuffer raws;
  private final Values values;

  Workspace(LoadedLibrary library, Description description) {
    this.library = library;
    this.description = description;
    columns = description.columns().toArray(Column[]::new);
    scratch = new Memory(library.call(Long.class, "gbdtlr_workspace_size"));
    positions = new Memory((long) Long.BYTES * Math.max(1, columns.length));
    prediction = new Memory((long) Double.BYTES * MOST_ROWS * description.outputs());
    raw = new Memory(prediction.size());
    positionBytes = bytesOf(positions);
    predictions = bytesOf(prediction).asDoubleBuffer();
    raws = bytesOf(raw).asDoubleBuffer();
    values = new Values(columns);
    check(library.call(Integer.class, "gbdtlr_init", scratch, scratch.size()));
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
    int width = request.varying.length;
    for (int place = 0; place < width; place++) {
      positionBytes.putLong(place * Long.BYTES, request.varying[place]);
    }
    var scores = new ArrayList<Score>(request.rows);
    for (int first = 0; first < request.rows; first += MOST_ROWS) {
      int rows = Math.min(MOST_ROWS, request.rows - first);
      values.write(request, first, rows);
      check(
          library.scoreFunction().gbdtlr_score_candidates(
              address(scratch),
              values.visitor,
              columns.length,
              values.candidates,
              address(positions),
              width,
              rows,
              address(prediction),
              address(raw)));
      description.addScores(scores, rows, predictions, raws);
    }
    return scores;
  }

  @Override
  public void close() {
    List.of(scratch, positions, prediction, raw).forEach(Memory::close);
    values.close();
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
