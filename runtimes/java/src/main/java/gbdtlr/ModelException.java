package gbdtlr;

/** A file cannot serve as a model. */
public final class ModelException extends Exception {
  private static final long serialVersionUID = 1;

  ModelException(String message, Throwable cause) {
    super(message, cause);
  }
}
