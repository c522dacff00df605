package gbdtlr;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;

/**
 * A field that the model reads, with the Python package's rules for its values.
 *
 * @param kind "numeric", "string" or "integer"
 * @param input the tensor that carries it; null for a native file
 * @param missing what stands for a missing string or id in that tensor; null for a native file
 */
public record Column(String name, String kind, String input, String missing) {
  private static final BigDecimal SMALLEST_ID = BigDecimal.valueOf(Long.MIN_VALUE);
  private static final BigDecimal END_OF_IDS = BigDecimal.valueOf(2).pow(64);

  /** The number; NaN if it is missing. */
  double asNumber(Object value) {
    if (value == null || isEmptyText(value)) {
      return Double.NaN;
    } else if (value instanceof Number number) {
      return number.doubleValue();
    } else if (value instanceof Boolean flag) {
      return flag ? 1 : 0;
    }
    throw mismatch(value, "a number");
  }

  static boolean isMissingId(Object value) {
    return isMissing(value) || isEmptyText(value);
  }

  /** The id in a value that is not missing. */
  long asId(Object value) {
    if (value instanceof Long || value instanceof Integer) {
      return ((Number) value).longValue();
    } else if (value instanceof Boolean flag) {
      return flag ? 1 : 0;
    } else if (value instanceof Double || value instanceof Float) {
      double number = ((Number) value).doubleValue();
      double limit = value instanceof Double ? 0x1p53 : 0x1p24;
      if (number == Math.rint(number) && Math.abs(number) < limit) {
        return (long) number;
      }
    } else if (value instanceof Number) {
      var exact = new BigDecimal(value.toString());
      boolean fits = exact.compareTo(SMALLEST_ID) >= 0 && exact.compareTo(END_OF_IDS) < 0;
      if (fits && exact.stripTrailingZeros().scale() <= 0) {
        return exact.longValue(); // an unsigned id is known by its 64 bits
      }
    }
    throw mismatch(value, "a whole-number id of up to 64 bits (a double keeps only 53)");
  }

  /** The text; null if it is missing. */
  String asText(Object value) {
    if (value instanceof String text) {
      return text;
    } else if (isMissing(value)) {
      return null;
    } else if (value instanceof CharSequence text) {
      return text.toString();
    }
    throw mismatch(value, "a string");
  }

  /** The text in UTF-8. Text with a lone surrogate has none, and gets a byte of no category. */
  static byte[] utf8(String text) {
    for (int at = 0; at < text.length(); ) {
      int point = text.codePointAt(at);
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        return new byte[] {(byte) 0xff};
      }
      at += Character.charCount(point);
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static boolean isMissing(Object value) {
    return value == null || value instanceof Number number && Double.isNaN(number.doubleValue());
  }

  private static boolean isEmptyText(Object value) {
    // Ruling out a class is quick, and ruling out an interface is not.
    return !(value instanceof Number) && value instanceof CharSequence text && text.isEmpty();
  }

  private IllegalArgumentException mismatch(Object value, String expected) {
    return new IllegalArgumentException(
        "Field '%s' holds %.40s (%s), but the model expects %s."
            .formatted(name, value, value.getClass().getSimpleName(), expected));
  }
}
