package gbdtlr;

import com.sun.jna.Memory;
import gbdtlr.Version.Description;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.Arrays;

/**
 * A request as an array of gbdtlr_column, followed by what they point to. All is put together on
 * the heap and copied out in one go, which is faster than many small writes to native memory.
 */
final class NativeColumns implements AutoCloseable {
  private static final long FLOAT64 = 2;
  private static final long INT64 = 4;
  private static final long LARGE_TEXT = 7;
  private static final long IS_CONSTANT = 1L << 32;
  // The words of a gbdtlr_column, after that of its type. The last two stay 0.
  private static final int VALUES = 1;
  private static final int OFFSETS = 2;
  private static final int VALIDITY = 3;
  private static final int COLUMN_WORDS = 6;

  private final String[] names;
  private final Column[] columns;
  private long[] words = {};
  private int wordCount;
  private byte[] text = new byte[256];
  private int textLength;
  private Memory memory;
  private ByteBuffer memoryBytes;
  private LongBuffer memoryWords;

  NativeColumns(Description description) {
    names = description.names();
    columns = description.columns().toArray(Column[]::new);
  }

  /** Returns the address of the columns, which is good until the next call. */
  long write(Request request) {
    int rows = request.rows();
    int most = Math.multiplyExact(columns.length, COLUMN_WORDS + rows + 1 + validityWords(rows));
    if (words.length < most) {
      words = new long[most];
    }
    wordCount = COLUMN_WORDS * columns.length;
    textLength = 0;
    Object[][] fields = request.read(names);
    for (int position = 0; position < fields.length; position++) {
      putColumn(position, fields[position]);
    }
    return copyOut();
  }

  @Override
  public void close() {
    if (memory != null) {
      memory.close();
    }
  }

  /** Writes a column, with places among the words for its pointers. */
  private void putColumn(int position, Object[] values) {
    int count = values.length;
    Column column = columns[position];
    int validity = wordCount;
    int start = validity + validityWords(count);
    wordCount = start + count + 1;
    Arrays.fill(words, validity, start, -1L);
    long type =
        switch (column.kind()) {
          case "numeric" -> putNumbers(column, values, start);
          case "integer" -> putIds(column, values, start, validity);
          default -> putTexts(column, values, start, validity);
        };
    int at = COLUMN_WORDS * position;
    words[at] = count == 1 ? type | IS_CONSTANT : type;
    words[at + OFFSETS] = start;
    words[at + VALIDITY] = validity;
  }

  private long putNumbers(Column column, Object[] values, int start) {
    for (int row = 0; row < values.length; row++) {
      words[start + row] = Double.doubleToRawLongBits(column.asNumber(values[row]));
    }
    return FLOAT64;
  }

  private long putIds(Column column, Object[] values, int start, int validity) {
    for (int row = 0; row < values.length; row++) {
      if (Column.isMissingId(values[row])) {
        markMissing(validity, row);
      } else {
        words[start + row] = column.asId(values[row]);
      }
    }
    return INT64;
  }

  private long putTexts(Column column, Object[] values, int start, int validity) {
    int end = textLength;
    words[start] = end;
    for (int row = 0; row < values.length; row++) {
      String own = column.asText(values[row]);
      if (own == null) {
        markMissing(validity, row);
      } else {
        end = append(own, end);
      }
      words[start + row + 1] = end;
    }
    textLength = end;
    return LARGE_TEXT;
  }

  private void markMissing(int validity, int row) {
    words[validity + row / Long.SIZE] &= ~(1L << row);
  }

  /** Puts a string into the text, and returns where it ends. */
  private int append(String own, int start) {
    int length = own.length();
    byte[] bytes = roomFor(start, length);
    int bits = 0;
    for (int at = 0; at < length; at++) {
      char letter = own.charAt(at);
      bytes[start + at] = (byte) letter;
      bits |= letter;
    }
    if (bits < 0x80) {
      return start + length;
    }
    byte[] utf8 = Column.utf8(own);
    System.arraycopy(utf8, 0, roomFor(start, utf8.length), start, utf8.length);
    return start + utf8.length;
  }

  private byte[] roomFor(int start, int length) {
    if (length > text.length - start) {
      text = Arrays.copyOf(text, Math.max(Math.addExact(start, length), 2 * text.length));
    }
    return text;
  }

  /** Copies the words and then the text to native memory, turning places into addresses. */
  private long copyOut() {
    int textStart = Math.multiplyExact(Long.BYTES, wordCount);
    if (memory == null || memory.size() < (long) textStart + textLength) {
      var larger = new Memory(Math.toIntExact((long) Long.BYTES * words.length + text.length));
      close();
      memory = larger;
      memoryBytes = Workspace.bytesOf(memory);
      memoryWords = memoryBytes.asLongBuffer();
    }
    long address = Workspace.address(memory);
    for (int at = 0; at < COLUMN_WORDS * columns.length; at += COLUMN_WORDS) {
      long start = address + Long.BYTES * words[at + OFFSETS];
      words[at + VALUES] = (int) words[at] == LARGE_TEXT ? address + textStart : start;
      words[at + OFFSETS] = start;
      words[at + VALIDITY] = address + Long.BYTES * words[at + VALIDITY];
    }
    memoryWords.put(0, words, 0, wordCount);
    memoryBytes.put(textStart, text, 0, textLength);
    return address;
  }

  private static int validityWords(int rows) {
    return (rows + Long.SIZE - 1) / Long.SIZE;
  }
}
