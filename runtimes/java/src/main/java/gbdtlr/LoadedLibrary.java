package gbdtlr;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.Map;

/**
 * A shared library, loaded from a copy in memory. Its own path will not do: dlopen gives the old
 * library for a path that it has seen, and overwriting a file kills a process that has it mapped.
 */
final class LoadedLibrary implements AutoCloseable {
  private static final int MFD_CLOEXEC = 1;
  private static final int RTLD_NOW_AND_LOCAL = 2;
  private static final NativeLibrary LIBC = NativeLibrary.getProcess();

  // Open for as long as the library is loaded, so that no other copy gets its path.
  private final int descriptor;
  private NativeLibrary library;
  private ScoreFunction scoreFunction;

  LoadedLibrary(byte[] content) throws IOException {
    descriptor = LIBC.getFunction("memfd_create").invokeInt(new Object[] {"gbdtlr", MFD_CLOEXEC});
    if (descriptor < 0) {
      throw new IOException("memfd_create failed with errno " + Native.getLastError());
    }
    String path = "/proc/self/fd/" + descriptor;
    try {
      try (var copy = new FileOutputStream(path)) {
        copy.write(content);
      }
      library =
          NativeLibrary.getInstance(path, Map.of(Library.OPTION_OPEN_FLAGS, RTLD_NOW_AND_LOCAL));
      scoreFunction = ScoreFunction.of(library);
    } catch (Throwable error) {
      close();
      throw error;
    }
  }

  /** Calls a function of gbdtlr.h, other than the one that scores. */
  <T> T call(Class<T> result, String name, Object... arguments) {
    return result.cast(library.getFunction(name).invoke(result, arguments));
  }

  ScoreFunction scoreFunction() {
    return scoreFunction;
  }

  @Override
  public void close() {
    if (scoreFunction != null) {
      scoreFunction.close();
    }
    if (library != null) {
      library.close();
    }
    LIBC.getFunction("close").invokeInt(new Object[] {descriptor});
  }
}
