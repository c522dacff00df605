package gbdtlr;

import com.sun.jna.Memory;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.Arrays;

/**
 * A request as arrays of gbdtlr_value, followed by their text. They are put together on the heap
 * and copied out in one go, which is faster than many small writes to native memory.
 */
final class Values implements AutoCloseable {
  private static final long MISSING = 1;
  private static final long FLOAT64 = 2;
  private static final long INT64 = 4;
  private static final long TEXT = 6;

  /** The addresses of what was last written; 0 for no visitor. */
  long visitor;

  long candidates;

  private final Column[] columns;
  private final Column.Kind[] kinds;
  // Two for each value: its type and length, then its content.
  private long[] words = {};
  private byte[] text = new byte[256];
  private int textEnd;
  private Memory memory;
  private ByteBuffer memoryBytes;
  private LongBuffer memoryWords;

  Values(Column[] columns) {
    this.columns = columns;
    kinds = Arrays.stream(columns).map(Column.Kind::of).toArray(Column.Kind[]::new);
  }

  /** Writes the visitor and so many rows of a request. */
  void write(Request request, int first, int rows) {
    int[] varying = request.varying;
    int visitorWords = request.shared.length == 0 ? 0 : 2 * columns.length;
    int count = Math.addExact(visitorWords, Math.multiplyExact(2 * rows, varying.length));
    if (words.length < count) {
      words = new long[count];
    }
    textEnd = 0;
    Arrays.fill(words, 0, visitorWords, 0);
    for (int position : request.shared) {
      put(2 * position, position, request.visitor[position]);
    }
    Object[] cells = request.cells;
    for (int at = visitorWords, cell = first * varying.length; at < count; ) {
      for (int position : varying) {
        put(at, position, cells[cell++]);
        at += 2;
      }
    }
    long address = copyOut(count);
    visitor = visitorWords == 0 ? 0 : address;
    candidates = address + (long) Long.BYTES * visitorWords;
  }

  @Override
  public void close() {
    if (memory != null) {
      memory.close();
    }
  }

  private void put(int at, int position, Object value) {
    Column column = columns[position];
    Column.Kind kind = kinds[position];
    if (kind == Column.Kind.NUMERIC) {
      words[at] = FLOAT64;
      words[at + 1] = Double.doubleToRawLongBits(column.asNumber(value));
    } else if (kind == Column.Kind.STRING) {
      String own = column.asText(value);
      words[at + 1] = textEnd;
      words[at] = own == null ? MISSING : TEXT | (long) append(own) << 32;
    } else if (Column.isMissingId(value)) {
      words[at] = MISSING;
    } else {
      words[at] = INT64;
      words[at + 1] = column.asId(value);
    }
  }

  /** Adds a string to the text, and returns its length in bytes. */
  private int append(String own) {
    int length = own.length();
    byte[] bytes = roomFor(length);
    int start = textEnd;
    int bits = 0;
    for (int at = 0; at < length; at++) {
      char letter = own.charAt(at);
      bytes[start + at] = (byte) letter;
      bits |= letter;
    }
    if (bits >= 0x80) {
      byte[] utf8 = Column.utf8(own);
      length = utf8.length;
      System.arraycopy(utf8, 0, roomFor(length), start, length);
    }
    textEnd = start + length;
    return length;
  }

  private byte[] roomFor(int length) {
    if (length > text.length - textEnd) {
      text = Arrays.copyOf(text, Math.max(Math.addExact(textEnd, length), 2 * text.length));
    }
    return text;
  }

  /** Copies words and text to native memory, turning offsets into addresses. */
  private long copyOut(int count) {
    int textStart = Math.multiplyExact(Long.BYTES, count);
    if (memory == null || memory.size() < (long) textStart + textEnd) {
      var larger = new Memory(Math.toIntExact((long) Long.BYTES * words.length + text.length));
      close();
      memory = larger;
      memoryBytes = Workspace.bytesOf(memory);
      memoryWords = memoryBytes.asLongBuffer();
    }
    long address = Workspace.address(memory);
    for (int at = 0; at < count; at += 2) {
      words[at + 1] += (int) words[at] == TEXT ? address + textStart : 0;
    }
    memoryWords.put(0, words, 0, count);
    memoryBytes.put(textStart, text, 0, textEnd);
    return address;
  }
}
