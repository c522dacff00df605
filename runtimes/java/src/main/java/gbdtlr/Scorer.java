package gbdtlr;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Scores raw records with a native library or an ONNX file that gbdtlr-export wrote. It is safe for
 * concurrent use. A native library is code, and runs with the rights of this process.
 *
 * <p>A record maps field names to numbers, booleans or strings. Null and NaN are missing, and so
 * is "" unless it is one of the field's categories. Fields that the model does not have are
 * ignored. A value of the wrong type, or an absent field that is not optional, is an {@link
 * IllegalArgumentException}.
 */
public final class Scorer implements AutoCloseable {
  private final Set<String> optional;
  private final int threads;
  // Keeps a version from being freed under a call. The monitor gives reloads their turns.
  private final ReadWriteLock inUse = new ReentrantReadWriteLock();
  private volatile Version version;

  private Scorer(Path path, Set<String> optional, int threads) throws ModelException {
    this.optional = Set.copyOf(optional);
    this.threads = threads;
    version = Version.load(path, threads);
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
    return current().description().modelId();
  }

  /** The fields that the model reads. */
  public List<Column> columns() {
    return List.copyOf(current().description().columns());
  }

  /** The class labels; none for a regression. A lone prediction is the second's probability. */
  public List<Object> classes() {
    List<Object> classes = current().description().classes();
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
    inUse.readLock().lock();
    try {
      Version serving = current();
      return candidates.isEmpty()
          ? new ArrayList<>()
          : serving.score(new Request(visitor, candidates, optional));
    } finally {
      inUse.readLock().unlock();
    }
  }

  /**
   * Switches to another file. It refuses one that is unsound, or that would break the callers of
   * the model in service, which then stays.
   */
  public synchronized void reload(Path path) throws ModelException {
    Version previous = current();
    Version next = Version.load(path, threads);
    List<String> changes = Changes.breaking(previous.description(), next.description(), optional);
    if (!changes.isEmpty()) {
      next.close();
      throw new ModelException(
          "Cannot switch to %s: it would break callers: %s. Once they are ready, use forceReload."
              .formatted(path, String.join("; ", changes)),
          null);
    }
    replace(previous, next);
  }

  /** Reloads for callers that are ready for new fields or outputs. Refuses only an unsound file. */
  public synchronized void forceReload(Path path) throws ModelException {
    replace(current(), Version.load(path, threads));
  }

  /** Frees the model once the calls in progress have ended. */
  @Override
  public synchronized void close() {
    if (version != null) {
      replace(version, null);
    }
  }

  private void replace(Version previous, Version next) {
    inUse.writeLock().lock();
    version = next;
    inUse.writeLock().unlock();
    previous.close();
  }

  private Version current() {
    Version current = version;
    if (current == null) {
      throw new IllegalStateException("The scorer is closed.");
    }
    return current;
  }
}
