package gbdtlr;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One call's values, taken out of their maps: a candidate's own, or else the visitor's, or else
 * null for an optional field. Fields are known by their positions among the model's columns.
 */
final class Request {
  private static final Object ABSENT = new Object();

  final int rows;

  /** The fields that only the visitor gives. */
  final int[] shared;

  /** The other fields. */
  final int[] varying;

  /** The visitor's values, by position. */
  final Object[] visitor;

  /** The values of the varying fields, row by row. */
  final Object[] cells;

  private final String[] names;
  // Where each field is among the varying ones, or -1.
  private final int[] places;

  /** Reads records for a model whose fields have these names. */
  static Request of(
      String[] names,
      Set<String> optional,
      Map<String, ?> visitor,
      List<? extends Map<String, ?>> candidates) {
    var request = new Request(names, visitor, candidates.size(), List.of());
    while (!request.fill(candidates, optional)) {
      request = new Request(names, visitor, candidates.size(), candidates);
    }
    return request;
  }

  /** Shares each field of the visitor that none of {@code overriding} has. */
  private Request(
      String[] names, Map<String, ?> given, int rows, List<? extends Map<String, ?>> overriding) {
    this.names = names;
    this.rows = rows;
    visitor = new Object[names.length];
    int[] same = new int[names.length];
    int[] others = new int[names.length];
    places = new int[names.length];
    int width = 0;
    for (int position = 0; position < names.length; position++) {
      visitor[position] = given.isEmpty() ? ABSENT : field(given, names[position]);
      if (visitor[position] == ABSENT || anyHas(overriding, names[position])) {
        places[position] = width;
        others[width++] = position;
      } else {
        places[position] = -1;
        same[position - width] = position;
      }
    }
    shared = Arrays.copyOf(same, names.length - width);
    varying = Arrays.copyOf(others, width);
    cells = new Object[Math.multiplyExact(rows, width)];
  }

  Object value(int row, int position) {
    int place = places[position];
    return place < 0 ? visitor[position] : cells[row * varying.length + place];
  }

  /** Fills the cells, or returns false on finding that a candidate has a shared field. */
  private boolean fill(List<? extends Map<String, ?>> candidates, Set<String> optional) {
    int cell = 0;
    for (Map<String, ?> candidate : candidates) {
      int found = 0;
      for (int position : varying) {
        Object value = field(candidate, names[position]);
        if (value == ABSENT) {
          value = fallback(position, optional);
        } else {
          found++;
        }
        cells[cell++] = value;
      }
      // As a rule all of a candidate's entries are found by now, which saves these look-ups.
      if (shared.length > 0 && found != candidate.size()) {
        for (int position : shared) {
          if (candidate.containsKey(names[position])) {
            return false;
          }
        }
      }
    }
    return true;
  }

  private Object fallback(int position, Set<String> optional) {
    if (visitor[position] != ABSENT) {
      return visitor[position];
    } else if (optional.contains(names[position])) {
      return null;
    }
    throw new IllegalArgumentException(
        "Field '%s' is absent. Give null for a missing value, or make it optional."
            .formatted(names[position]));
  }

  private static boolean anyHas(List<? extends Map<String, ?>> records, String name) {
    return !records.isEmpty() && records.stream().anyMatch(record -> record.containsKey(name));
  }

  @SuppressWarnings("unchecked") // nothing is stored in the map
  private static Object field(Map<String, ?> record, String name) {
    return ((Map<String, Object>) record).getOrDefault(name, ABSENT);
  }
}
