// What follows the code in a native file: JSON, its length, a SHA-256 of all that, and a mark.
import { createHash } from "node:crypto";

import { ModelError } from "./errors.js";

const MARK = "GBDTLRSO";
const DIGEST_BYTES = 32;
const LENGTH_BYTES = 8;

export function isLibrary(bytes) {
  return bytes.toString("latin1", 0, 4) === "\x7fELF";
}

/** The description in a file that is whole. */
export function readSeal(bytes) {
  const markAt = bytes.length - MARK.length;
  const digestAt = markAt - DIGEST_BYTES;
  const lengthAt = digestAt - LENGTH_BYTES;
  if (lengthAt < 0 || bytes.toString("latin1", markAt) !== MARK) {
    throw new ModelError(
      "it has no gbdtlr metadata: it was cut short or stripped, or is not from gbdtlr-export",
    );
  }
  const digest = createHash("sha256").update(bytes.subarray(0, digestAt)).digest();
  const start = lengthAt - Number(bytes.readBigUInt64LE(lengthAt));
  if (!digest.equals(bytes.subarray(digestAt, markAt)) || start < 0) {
    throw new ModelError("its checksum does not match: it was altered or damaged");
  }
  return JSON.parse(bytes.toString("utf8", start, lengthAt));
}
