package gbdtlr;

import java.util.Map;
import java.util.regex.Pattern;

/** Describes the records of a sparse file, which may leave out any field. */
record SparseRows(int width, boolean named, boolean absentIsMissing) {
  private static final Pattern NUMBERED = Pattern.compile("x(0|[1-9][0-9]{0,8})");
  private static final Double ZERO = 0.0;

  /** The value of an entry that a row does not have. */
  Double leftOut() {
    return absentIsMissing ? null : ZERO;
  }

  /** The value of a column that both give. Hashed features that collide add up. */
  Object joined(String name, Object visitors, Object candidates) {
    if (named) {
      return candidates;
    }
    var column = new Column(name, "numeric", null, null);
    return column.asNumber(visitors) + column.asNumber(candidates);
  }

  /** Refuses a misnamed field, which would else go unnoticed, since none is required. */
  void checkNames(Map<?, ?> record) {
    if (named) {
      return;
    }
    for (Object key : record.keySet()) {
      if (!(key instanceof String name)
          || !NUMBERED.matcher(name).matches()
          || Integer.parseInt(name, 1, name.length(), 10) >= width) {
        throw new IllegalArgumentException(
            "Field '%s' is no column of the sparse rows, which have x0 to x%s."
                .formatted(key, width - 1));
      }
    }
  }
}
