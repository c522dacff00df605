package gbdtlr;

import static gbdtlr.Version.require;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;

/** What follows the code in a native file: JSON, its length, a SHA-256 of all that, and a mark. */
final class Seal {
  private static final byte[] ELF = "\177ELF".getBytes(US_ASCII);
  private static final byte[] MARK = "GBDTLRSO".getBytes(US_ASCII);
  private static final int DIGEST_BYTES = 32;

  private Seal() {}

  static boolean isLibrary(byte[] content) {
    return holds(content, 0, ELF);
  }

  /** The JSON of a file that is whole. */
  static String metadata(byte[] content) {
    int markAt = content.length - MARK.length;
    int digestAt = markAt - DIGEST_BYTES;
    int lengthAt = digestAt - Long.BYTES;
    require(
        lengthAt >= 0 && holds(content, markAt, MARK),
        "it has no gbdtlr metadata: it was cut short or stripped, or is not from gbdtlr-export");
    long length = ByteBuffer.wrap(content).order(ByteOrder.LITTLE_ENDIAN).getLong(lengthAt);
    require(
        holds(content, digestAt, sha256(content, digestAt)) && length >= 0 && length <= lengthAt,
        "its checksum does not match: it was altered or damaged");
    return new String(content, lengthAt - (int) length, (int) length, UTF_8);
  }

  private static boolean holds(byte[] content, int at, byte[] part) {
    int end = at + part.length;
    return end <= content.length && Arrays.equals(content, at, end, part, 0, part.length);
  }

  private static byte[] sha256(byte[] content, int length) {
    try {
      var digest = MessageDigest.getInstance("SHA-256");
      digest.update(content, 0, length);
      return digest.digest();
    } catch (NoSuchAlgorithmException error) {
      throw new IllegalStateException(error);
    }
  }
}
