package gbdtlr;

import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One call's records. A field's value is the candidate's own, or else the visitor's, or else what
 * a sparse row leaves out, or else null if the field is optional.
 */
record Request(
    Map<String, ?> visitor,
    List<? extends Map<String, ?>> candidates,
    Set<String> optional,
    SparseRows sparse) {
  private static final Object ABSENT = new Object();
  // Going through a few maps side by side lets the processor wait for their memory at once.
  private static final int TILE_ROWS = 8;

  int rows() {
    return candidates.size();
  }

  Request part(int first, int end) {
    return new Request(visitor, candidates.subList(first, end), optional, sparse);
  }

  /** For each of these fields, a value for each row, or a single one for all rows. */
  Object[][] read(String[] names) {
    Map<?, ?>[] records = candidates.toArray(new Map<?, ?>[0]);
    if (sparse != null) {
      sparse.checkNames(visitor);
      candidates.forEach(sparse::checkNames);
    }
    Object[][] fields = new Object[names.length][];
    int[] own = new int[names.length];
    int ownCount = 0;
    for (int position = 0; position < names.length; position++) {
      Object shared = visitor.isEmpty() ? ABSENT : field(visitor, names[position]);
      fields[position] = shared == ABSENT ? new Object[records.length] : new Object[] {shared};
      if (shared == ABSENT) {
        own[ownCount++] = position;
      }
    }
    long unread = 0;
    for (int first = 0; first < records.length; first += TILE_ROWS) {
      int end = Math.min(records.length, first + TILE_ROWS);
      for (int row = first; row < end; row++) {
        unread += records[row].size();
      }
      for (int at = 0; at < ownCount; at++) {
        unread -= fill(fields[own[at]], records, first, end, names[own[at]], ABSENT);
      }
    }
    // As a rule the candidates have no more entries, and so cannot override the visitor.
    for (int position = 0; unread != 0 && position < names.length; position++) {
      if (ownCount < names.length && visitor.containsKey(names[position])) {
        Object[] values = new Object[records.length];
        int found = fill(values, records, 0, records.length, names[position], fields[position][0]);
        fields[position] = found == 0 ? fields[position] : values;
        unread -= found;
      }
    }
    return fields;
  }

  /** Returns how many of the records in this range have the field. */
  private int fill(
      Object[] values, Map<?, ?>[] records, int first, int end, String name, Object shared) {
    int found = 0;
    for (int row = first; row < end; row++) {
      Object value = field(records[row], name);
      if (value != ABSENT) {
        found++;
        value = shared == ABSENT || sparse == null ? value : sparse.joined(name, shared, value);
      } else if (shared != ABSENT) {
        value = shared;
      } else if (sparse != null) {
        value = sparse.leftOut();
      } else if (optional.contains(name)) {
        value = null;
      } else {
        throw new IllegalArgumentException(
            "Field '%s' is absent. Give null for a missing value, or make it optional."
                .formatted(name));
      }
      values[row] = value;
    }
    return found;
  }

  @SuppressWarnings("unchecked") // nothing is stored in the map
  private static Object field(Map<?, ?> record, String name) {
    return ((Map<String, Object>) record).getOrDefault(name, ABSENT);
  }
}
