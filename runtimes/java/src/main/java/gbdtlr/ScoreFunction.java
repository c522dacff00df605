package gbdtlr;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * A library's gbdtlr_score_columns, through JNA's direct mapping. That is ten times as fast as
 * JNA's other calls, but ties a class to one library, so each gets a hidden copy of {@link Direct}.
 */
abstract class ScoreFunction implements AutoCloseable {
  // JNA keeps every class that it has mapped for good, so the copies are used again.
  private static final Queue<ScoreFunction> UNBOUND = new ConcurrentLinkedQueue<>();

  static final class Direct extends ScoreFunction {
    @Override
    native int gbdtlr_score_columns(
        long workspace, long columns, long fieldCount, long rows, long prediction, long raw);
  }

  static ScoreFunction of(NativeLibrary library) {
    ScoreFunction function = Objects.requireNonNullElseGet(UNBOUND.poll(), ScoreFunction::newCopy);
    Native.register(function.getClass(), library);
    return function;
  }

  /** Addresses go in as longs, which JNA passes fastest. */
  abstract int gbdtlr_score_columns(
      long workspace, long columns, long fieldCount, long rows, long prediction, long raw);

  @Override
  public void close() {
    Native.unregister(getClass());
    UNBOUND.add(this);
  }

  private static ScoreFunction newCopy() {
    try (var code = Direct.class.getResourceAsStream("ScoreFunction$Direct.class")) {
      var copy = MethodHandles.lookup().defineHiddenClass(code.readAllBytes(), true).lookupClass();
      return (ScoreFunction) copy.getDeclaredConstructor().newInstance();
    } catch (IOException | ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }
}
