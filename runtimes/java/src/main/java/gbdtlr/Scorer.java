package gbdtlr;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Phaser;

/**
 * Scores raw records with a native library or an ONNX file that gbdtlr-export wrote. It is safe for
 * concurrent use. A native library is code, and runs with the rights of this process.
 *
 * <p>A record maps field names to numbers, booleans or strings. Null and NaN are missing, and so
 * is "" unless it is one of the field's categories. Fields that the model does not have are
 * ignored. A value of the wrong type, or an absent field that is not optional, is an {@link
 * IllegalArgumentException}. For a sparse file, a record holds just a sparse row's entries,
 * and a visitor's and a candidate's in one numbered column add up.
 */
public final class Scorer implements AutoCloseable {
  private final Set<String> optional;
  private final int threads;
  // Null once closed. The monitor gives reloads their turns, and no call takes it.
  private volatile Served served;

  /** A version and its users: the scorer and each call. Once all have left, none can register. */
  private record Served(Version version, Phaser users) {
    Served(Version version) {
      this(version, new Phaser(1));
    }

    /** Frees the version once the calls in progress have ended. */
    void retire() {
      users.awaitAdvance(users.arriveAndDeregister());
      version.close();
    }
  }

  private Scorer(Path path, Set<String> optional, int threads) throws ModelException {
    this.optional = Set.copyOf(optional);
    this.threads = threads;
    served = new Served(Version.load(path, threads));
  }

  /** Loads a file of either kind, and refuses one that is damaged or fails its self-test. */
  public static Scorer open(Path path) throws ModelException {
    return open(path, Set.of(), 1);
  }

  /**
   * Like {@link #open(Path)}, with options.
   *
   * @param optional the fields that a record may leave out; they are then missing
   * @param threads the number of threads for a single call to ONNX Runtime
   */
  public static Scorer open(Path path, Set<String> optional, int threads) throws ModelException {
    var scorer = new Scorer(path, optional, threads);
    for (String name : optional) {
      if (scorer.columns().stream().noneMatch(column -> column.name().equals(name))) {
        scorer.close();
        throw new IllegalArgumentException(
            "The model has no field '" + name + "' to make optional.");
      }
    }
    return scorer;
  }

  /** Identifies the model in service, as {@code Model.id} does in Python. */
  public String modelId() {
    return description().modelId();
  }

  /** The fields that the model reads. */
  public List<Column> columns() {
    return List.copyOf(description().columns());
  }

  /** The class labels; none for a regression. A lone prediction is the second's probability. */
  public List<Object> classes() {
    List<Object> classes = description().classes();
    return classes == null ? List.of() : List.copyOf(classes);
  }

  /** Scores one record. */
  public Score score(Map<String, ?> record) {
    return scoreBatch(List.of(record)).get(0);
  }

  /** Scores records together, which is much faster than one by one. */
  public List<Score> scoreBatch(List<? extends Map<String, ?>> records) {
    return scoreCandidates(Map.of(), records);
  }

  /** Scores each candidate, taking from the visitor the fields that it lacks. */
  public List<Score> scoreCandidates(
      Map<String, ?> visitor, List<? extends Map<String, ?>> candidates) {
    Served serving = current();
    while (serving.users().register() < 0) {
      serving = current();
    }
    try {
      Version version = serving.version();
      return candidates.isEmpty()
          ? new ArrayList<>()
          : version.score(
              new Request(visitor, candidates, optional, version.description().sparse()));
    } finally {
      serving.users().arriveAndDeregister();
    }
  }

  /**
   * Switches to another file. It refuses one that is unsound, or that would break the callers of
   * the model in service, which then stays. No call waits for it; it returns once the old model's
   * calls have ended.
   */
  public synchronized void reload(Path path) throws ModelException {
    Served previous = current();
    Version next = Version.load(path, threads);
    List<String> changes =
        Changes.breaking(previous.version().description(), next.description(), optional);
    if (!changes.isEmpty()) {
      next.close();
      throw new ModelException(
          "Cannot switch to %s: it would break callers: %s. Once they are ready, use forceReload."
              .formatted(path, String.join("; ", changes)),
          null);
    }
    replace(previous, new Served(next));
  }

  /** Reloads for callers that are ready for new fields or outputs. Refuses only an unsound file. */
  public synchronized void forceReload(Path path) throws ModelException {
    replace(current(), new Served(Version.load(path, threads)));
  }

  /** Frees the model once the calls in progress have ended. */
  @Override
  public synchronized void close() {
    if (served != null) {
      replace(served, null);
    }
  }

  private void replace(Served previous, Served next) {
    served = next;
    previous.retire();
  }

  private Version.Description description() {
    return current().version().description();
  }

  private Served current() {
    Served current = served;
    if (current == null) {
      throw new IllegalStateException("The scorer is closed.");
    }
    return current;
  }
}
