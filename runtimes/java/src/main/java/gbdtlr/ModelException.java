package gbdtlr;

/** A file cannot serve as a model, or would break the callers of the one in service. */
public final class ModelException extends Exception {
  private static final long serialVersionUID = 1;

  ModelException(String message, Throwable cause) {
    super(message, cause);
  }
}
