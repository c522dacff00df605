package gbdtlr;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;

/**
 * A field that the model reads, with the Python package's rules for its values.
 *
 * @param kind "numeric", "string" or "integer"
 * @param input the tensor that carries it
 * @param missing what stands for a missing string or id in that tensor
 */
public record Column(String name, String kind, String input, String missing) {
  private static final BigDecimal SMALLEST_ID = BigDecimal.valueOf(Long.MIN_VALUE);
  private static final BigDecimal END_OF_IDS = BigDecimal.valueOf(2).pow(64);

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

  long asId(Object value) {
    if (isMissing(value) || isEmptyText(value)) {
      return Long.parseLong(missing);
    } else if (value instanceof Long || value instanceof Integer) {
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

  String asText(Object value) {
    if (isMissing(value)) {
      return missing;
    } else if (value instanceof CharSequence text) {
      return escaped(text.toString());
    }
    throw mismatch(value, "a string");
  }

  /** JNI does not write NUL or surrogates as UTF-8, so the graph knows a second spelling. */
  private static String escaped(String text) {
    for (int at = 0; at < text.length(); at++) {
      if (text.charAt(at) == 0 || Character.isSurrogate(text.charAt(at))) {
        return "\033" + HexFormat.of().formatHex(text.getBytes(StandardCharsets.UTF_8));
      }
    }
    return text;
  }

  private static boolean isMissing(Object value) {
    return value == null || value instanceof Number number && Double.isNaN(number.doubleValue());
  }

  private static boolean isEmptyText(Object value) {
    return value instanceof CharSequence text && text.isEmpty();
  }

  private IllegalArgumentException mismatch(Object value, String expected) {
    return new IllegalArgumentException(
        "Field '%s' holds %.40s (%s), but the model expects %s."
            .formatted(name, value, value.getClass().getSimpleName(), expected));
  }
}
