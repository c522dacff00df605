package gbdtlr;

import gbdtlr.Version.Description;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/** Compares what two versions take and give. */
final class Changes {
  private Changes() {}

  /** What would make the old version's callers fail, or misread their scores. */
  static List<String> breaking(Description old, Description next, Set<String> optional) {
    var changes = new ArrayList<String>();
    var oldKinds = new HashMap<String, String>();
    old.columns().forEach(column -> oldKinds.put(column.name(), column.kind()));
    for (Column column : next.columns()) {
      String field = "field '" + column.name() + "'";
      if (oldKinds.containsKey(column.name())) {
        compare(changes, field, oldKinds.get(column.name()), column.kind());
      } else if (next.sparse() == null && !optional.contains(column.name())) {
        changes.add(field + " is new and not optional");
      }
    }
    compare(changes, "the form of the rows", formOfRows(old), formOfRows(next));
    compare(changes, "the classes", labels(old), labels(next));
    compare(changes, "the number of outputs", old.outputs(), next.outputs());
    compare(changes, "the link", old.link(), next.link());
    return changes;
  }

  private static void compare(List<String> changes, String what, Object from, Object to) {
    if (!Objects.equals(from, to)) {
      changes.add(what + " changed from " + from + " to " + to);
    }
  }

  private static Object formOfRows(Description description) {
    return Objects.requireNonNullElse(description.sparse(), "dense");
  }

  /** The classes, such that the labels 1 and 1.0 are equal. */
  private static List<Object> labels(Description description) {
    var labels = new ArrayList<>(Objects.requireNonNullElse(description.classes(), List.of()));
    labels.replaceAll(
        label -> label instanceof Double n && n == n.longValue() ? n.longValue() : label);
    return labels;
  }
}
