package gbdtlr;

import static gbdtlr.Suite.assertScores;
import static gbdtlr.Suite.file;
import static gbdtlr.Suite.lines;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import com.sun.jna.Native;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.io.TempDir;

/** What is particular to a native library. */
@EnabledIfEnvironmentVariable(named = "GBDTLR_SUITE", matches = ".+")
class NativeTest {
  private final List<Map<String, Object>> records = lines("old.jsonl");
  private final List<Map<String, Object>> old = lines("old.expected.jsonl");
  private final List<Map<String, Object>> fresh = lines("new.expected.jsonl");

  /** How many mappings and descriptors of libraries this process has. */
  private record Held(long mappings, long descriptors) {
    static Held now() throws IOException {
      var maps = Files.readAllLines(Path.of("/proc/self/maps"));
      long descriptors = 0;
      for (File link : new File("/proc/self/fd").listFiles()) {
        try {
          descriptors += isLibrary(Files.readSymbolicLink(link.toPath()).toString()) ? 1 : 0;
        } catch (NoSuchFileException closed) {
          // The JVM's own threads open and close files at any time.
        }
      }
      return new Held(maps.stream().filter(Held::isLibrary).count(), descriptors);
    }

    private static boolean isLibrary(String name) {
      return name.contains("memfd:gbdtlr");
    }
  }

  NativeTest() throws IOException {}

  @Test
  void refusesAnUnsoundLibraryWithTheCauseAndHoldsOnToNothing() throws Exception {
    var causes =
        Map.of(
            "truncated", "cut short",
            "foreign", "no gbdtlr metadata",
            "altered", "was altered",
            "future", "upgrade",
            "other_processor", "built for the target",
            "mislabelled", "different models",
            "failing", "self-test");
    try (var scorer = Scorer.open(file("old.so"))) {
      Held before = Held.now();
      causes.forEach(
          (name, cause) -> {
            var error =
                assertThrows(ModelException.class, () -> scorer.forceReload(file(name + ".so")));
            assertTrue(error.getMessage().contains(cause), error.getMessage());
          });
      assertEquals(before, Held.now());
      assertScores(old, scorer.scoreBatch(records));
    }
  }

  @Test
  void refusesALibraryThatIsCutOrAlteredAnywhereAheadOfTheLoader(@TempDir Path folder)
      throws IOException {
    byte[] whole = Files.readAllBytes(file("old.so"));
    for (int place : List.of(4, 20, 47, 48, 4096, whole.length / 2, -60, -48, -41, -40, -9, -1)) {
      int at = Math.floorMod(place, whole.length);
      byte[] altered = whole.clone();
      altered[at] ^= 0x80;
      for (byte[] content : List.of(Arrays.copyOf(whole, at), altered)) {
        Path path = Files.write(folder.resolve("model.so"), content);
        String message = assertThrows(ModelException.class, () -> Scorer.open(path)).getMessage();
        assertTrue(message.matches(".*(cut short|checksum).*"), message);
      }
    }
  }

  @Test
  void doesNotGrowThroughAThousandReloads() throws Exception {
    var classes = ManagementFactory.getClassLoadingMXBean();
    var memory = ManagementFactory.getMemoryMXBean();
    try (var scorer = Scorer.open(file("old.so"))) {
      reloadAndCollect(scorer, 100);
      Held before = Held.now();
      int classCount = classes.getLoadedClassCount();
      long bytes = memory.getHeapMemoryUsage().getUsed();
      reloadAndCollect(scorer, 1000);
      assertTrue(before.mappings() > 0);
      assertEquals(before, Held.now());
      assertEquals(0, classes.getLoadedClassCount() - classCount, 100, "more classes");
      assertTrue(memory.getHeapMemoryUsage().getUsed() - bytes < 1 << 20, "more heap");
    }
    assertEquals(new Held(0, 0), Held.now());
  }

  @Test
  void needsOnnxRuntimeOnlyForAnOnnxFile() throws Exception {
    assertEquals(records.size(), scoreWithoutOnnxRuntime("old.so", 0).lines().count());
    String message = scoreWithoutOnnxRuntime("old.onnx", 2);
    assertTrue(message.contains("needs ONNX Runtime"), message);
  }

  private void reloadAndCollect(Scorer scorer, int count) throws ModelException {
    for (int reload = 1; reload <= count; reload++) {
      scorer.reload(file(reload % 2 == 0 ? "old.so" : "new.so"));
      assertScores(reload % 2 == 0 ? old : fresh, scorer.scoreBatch(records));
    }
    System.gc();
  }

  private static String scoreWithoutOnnxRuntime(String name, int status) throws Exception {
    var classPath = new ArrayList<String>();
    for (Class<?> part : List.of(Scorer.class, Native.class, Gson.class)) {
      var location = part.getProtectionDomain().getCodeSource().getLocation();
      classPath.add(Path.of(location.toURI()).toString());
    }
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String classes = String.join(File.pathSeparator, classPath);
    Process process =
        new ProcessBuilder(java, "-cp", classes, "gbdtlr.ScoreCommand", file(name).toString())
            .redirectInput(file("old.jsonl").toFile())
            .start();
    String output = new String(process.getInputStream().readAllBytes());
    String errors = new String(process.getErrorStream().readAllBytes());
    assertEquals(status, process.waitFor(), errors);
    return status == 0 ? output : errors;
  }
}
