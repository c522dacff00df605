package gbdtlr;

import static gbdtlr.Version.require;

import com.sun.jna.Pointer;
import java.io.IOException;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ConcurrentLinkedDeque;

/** A model that is a native library. */
final class NativeVersion implements Version {
  private static final int ABI = 1;
  private static final String TARGET =
      System.getProperty("os.name").toLowerCase(Locale.ROOT)
          + "-"
          + System.getProperty("os.arch").replace("amd64", "x86_64");

  private record Build(int abi, String target) {}

  private final Description description;
  private final LoadedLibrary library;
  private final Deque<Workspace> idle = new ConcurrentLinkedDeque<>();

  NativeVersion(byte[] content) throws IOException {
    String metadata = Seal.metadata(content);
    Build build = Json.GSON.fromJson(metadata, Build.class);
    require(build.abi() == ABI, "it has ABI " + build.abi() + "; upgrade this library");
    require(
        TARGET.equals(build.target()),
        "it was built for the target " + build.target() + ", but this machine is " + TARGET);
    description = Json.GSON.fromJson(metadata, Description.class);
    library = new LoadedLibrary(content);
    try {
      require(
          library.call(Integer.class, "gbdtlr_abi") == ABI
              && loadedId().equals(description.modelId()),
          "its code and its metadata are of different models");
      idle.push(new Workspace(library, description));
      idle.peek().selfTest();
    } catch (Throwable error) {
      close();
      throw error;
    }
  }

  @Override
  public Description description() {
    return description;
  }

  @Override
  public List<Score> score(Request request) {
    Workspace workspace = idle.poll();
    if (workspace == null) {
      workspace = new Workspace(library, description);
    }
    try {
      return workspace.score(request);
    } finally {
      idle.push(workspace);
    }
  }

  @Override
  public void close() {
    idle.forEach(Workspace::close);
    library.close();
  }

  private String loadedId() {
    return library.call(Pointer.class, "gbdtlr_describe").getPointer(0).getString(0);
  }
}
